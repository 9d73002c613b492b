"""One request and one feature: every input and event behind the value, on each side."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from skewless.consistency.causes import Blame
from skewless.consistency.check.diagnosis import Diagnosis
from skewless.consistency.differences import differing, json_value
from skewless.errors import InputError, suggest
from skewless.feature_defs.expressions import to_text
from skewless.feature_defs.plan import Plan, definition_text
from skewless.offline.lookup import History, LoggedWins, StateReader, rebuild
from skewless.pipelines.columns import STRING
from skewless.pipelines.intake import typed_value
from skewless.pipelines.jit import Bools
from skewless.pipelines.specs import Aggregation, Scene, direct_inputs, reads_by_feature, upstream_of

Explanation = dict[str, Any]


def explain(
    plan: Plan,
    scene: str,
    state: Path | str,
    history: History,
    *,
    request_id: str,
    feature: str,
    candidate: Mapping[str, str] | None = None,
    max_events: int = 20,
) -> list[Explanation]:
    """One explanation for each winner of the request that has the `candidate` values."""
    known = direct_inputs(plan.scene(scene)).keys() | plan.scene(scene).features.keys()
    if feature not in known:
        raise InputError(f"scene {scene!r} has no feature {feature!r}{suggest(feature, known)}")
    reader, found = StateReader(state), []
    history.allow_for(reader.plans())
    for logs in reader.logs(scene):
        wins = LoggedWins.of(logs)
        wins = wins.take(np.flatnonzero(_selected(wins, request_id, candidate or {})))
        if len(wins):
            diagnosis = Diagnosis(plan, logs, rebuild(reader, wins), reader, history)
            if feature not in diagnosis.served.columns:
                raise InputError(f"request {request_id!r} was served before {feature!r} was defined")
            blame = diagnosis.blame(np.arange(len(wins)))
            found += [_Row(diagnosis, blame, row, max_events).explained(feature) for row in range(len(wins))]
    if not found:
        which = " with these values" if candidate else ""
        raise InputError(f"the logs of scene {scene!r} have no winner of request {request_id!r}{which}")
    return found


def _selected(wins: LoggedWins, request_id: str, candidate: Mapping[str, str]) -> Bools:
    columns = wins.logs.scene.columns
    wanted = typed_value(request_id, STRING, "the request id").broadcast(len(wins))
    selected = wins.digest.valid & ~differing(wins.request_id, wanted)
    for name, text in candidate.items():
        if name not in columns:
            raise InputError(f"the scene has no column {name!r}{suggest(name, columns)}")
        selected &= ~differing(wins.column(name), typed_value(text, columns[name], name).broadcast(len(wins)))
    return selected


class _Row:
    def __init__(self, diagnosis: Diagnosis, blame: Mapping[str, Blame], row: int, max_events: int) -> None:
        self._diagnosis, self._blame, self._row, self._max_events = diagnosis, blame, row, max_events
        self._inputs = direct_inputs(diagnosis.logs.scene)

    def explained(self, feature: str) -> Explanation:
        """`values` has the feature, and all that it rests on under the definitions that served."""
        diagnosis, row = self._diagnosis, self._row
        names = [feature, *sorted(upstream_of(self._inputs, feature))]
        return diagnosis.describe(row) | {
            "plan": diagnosis.logs.plan.fingerprint,
            "pin": int(diagnosis.winners.pin[row]),
            "verified": bool(diagnosis.winners.verified[row]),
            "feature": feature,
            "values": {name: self._value(name) for name in names},
        }

    def _value(self, name: str) -> dict[str, Any]:
        diagnosis, row = self._diagnosis, self._row
        roots = [root for root, rows in self._blame.get(name, {}).items() if rows[row]]
        value = {
            "definition": _definition(diagnosis.logs.scene, name),
            "inputs": self._inputs.get(name, []),
            "served": json_value(diagnosis.served.columns[name], row),
            "causes": [root._asdict() for root in roots],
        }
        if name in diagnosis.recomputed.columns:
            value["recomputed"] = json_value(diagnosis.recomputed.columns[name], row)
        for root in roots:
            if root == ("definition_changed", name):
                value["changes"] = list(diagnosis.changes_of(diagnosis.subject_of(root)))
        if events := diagnosis.events(name, row):
            counts = {
                "online": events.online,
                "offline": events.offline,
                "either": events.online | events.offline,
            }
            value["event_counts"] = {side: int(counted.sum()) for side, counted in counts.items()}
            value["events"] = events.all(self._max_events)
        return value


def _definition(scene: Scene, name: str) -> str | None:
    if name in scene.derived:
        return to_text(scene.derived[name])
    if (read := reads_by_feature(scene).get(name)) is None:
        return None
    spec = read.group.features[name]
    window = f", {definition_text.window_text(spec.window)}" if isinstance(spec, Aggregation) else ""
    return f"{definition_text.stored_text(spec)} in {read.group.source.name}{window}"
