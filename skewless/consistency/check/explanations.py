"""Explains one served value: every input and event behind it, online and offline."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from skewless.consistency.causes import Blame, Root
from skewless.consistency.check.diagnosis import CheckedRows, Diagnosis
from skewless.consistency.check.run import logs_by_call
from skewless.consistency.differences import differing, json_value
from skewless.errors import InputError, suggest
from skewless.feature_defs.expressions import to_text
from skewless.feature_defs.plan import Plan, definition_text
from skewless.offline.engines import Partitioned
from skewless.offline.lookup import History, LoggedWins, PlanLogs, StateReader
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
    """Returns an explanation for each winner of the request that has the `candidate` values, in memory."""
    known = direct_inputs(plan.scene(scene)).keys() | plan.scene(scene).features.keys()
    if feature not in known:
        raise InputError(f"scene {scene!r} has no feature {feature!r}{suggest(feature, known)}")
    reader, found = StateReader(state), []
    history.allow_for(reader.plans())
    for logs in logs_by_call(history, reader, plan.scene(scene)):
        wins = LoggedWins.of(logs.records.only())
        wins = wins.take(np.flatnonzero(_selected(wins, request_id, candidate or {})))
        if len(wins):
            diagnosis = Diagnosis(plan, logs, Partitioned.of(wins), reader, history)
            rows = diagnosis.rows.only()
            if feature not in rows.sides.online:
                raise InputError(f"request {request_id!r} was served before {feature!r} was defined")
            explainer = _Explainer(diagnosis, logs, rows, diagnosis.blame(diagnosis.rows).only(), max_events)
            found += [explainer.explain(feature, row) for row in range(len(wins))]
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


@dataclass(frozen=True)
class _Explainer:
    diagnosis: Diagnosis
    logs: PlanLogs
    rows: CheckedRows
    blame: Mapping[str, Blame]
    max_events: int

    def explain(self, feature: str, row: int) -> Explanation:
        """`values` has the feature, and all that it rests on under the definitions that served."""
        names = [feature, *sorted(upstream_of(direct_inputs(self.logs.scene), feature))]
        return self.rows.sides.labels.example(
            row,
            plan=self.logs.plan.fingerprint,
            pin=int(self.rows.pins[row]),
            verified=not self.rows.sides.unverified[row],
            feature=feature,
            values={name: self._value(name, row) for name in names},
        )

    def _value(self, name: str, row: int) -> dict[str, Any]:
        sides, subjects = self.rows.sides, self.diagnosis.subjects
        roots = [root for root, rows in self.blame.get(name, {}).items() if rows[row]]
        value = {
            "definition": _definition(self.logs.scene, name),
            "inputs": direct_inputs(self.logs.scene).get(name, []),
            "served": json_value(sides.online[name], row),
            "causes": [root._asdict() for root in roots],
        }
        if name in sides.offline:
            value["recomputed"] = json_value(sides.offline[name], row)
        if (redefined := Root("definition_changed", name)) in roots:
            value["changes"] = list(subjects.changes_of(subjects.of(redefined)))
        if events := self.diagnosis.events(name, self.rows.take(np.array([row]))):
            counts = {
                "online": events.online,
                "offline": events.offline,
                "either": events.online | events.offline,
            }
            value["event_counts"] = {side: int(counted.sum()) for side, counted in counts.items()}
            value["events"] = events.to_json(self.max_events)
        return value


def _definition(scene: Scene, name: str) -> str | None:
    if name in scene.derived:
        return to_text(scene.derived[name])
    if (read := reads_by_feature(scene).get(name)) is None:
        return None
    spec = read.group.features[name]
    window = f", {definition_text.window_text(spec.window)}" if isinstance(spec, Aggregation) else ""
    return f"{definition_text.stored_text(spec)} in {read.group.source.name}{window}"
