"""Finds, from real logs, the cheapest stage at which each group stays exact."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from skewless.consistency.check.online_side import Evidence, served_in_memory
from skewless.consistency.differences import differing
from skewless.errors import InputError
from skewless.feature_defs.plan import Plan, unchanged_features
from skewless.offline.engines import Span, take_rows
from skewless.offline.lookup import History, SceneLogs, StateReader, features_at
from skewless.offline.samples import build_samples
from skewless.pipelines.columns import Column, from_table
from skewless.pipelines.formats.encoding import encode_column, encode_section
from skewless.pipelines.specs import (
    GroupRead,
    Scene,
    Source,
    SourceRows,
    Stage,
    reads_by_feature,
    varying_by_candidate,
)

Archived = Callable[[Source], SourceRows]


@dataclass(frozen=True)
class FeatureAdvice:
    """Describes one stored feature. `bytes` is what it would log at each stage that is open to it.

    `changed` is the share of impressions at which its value was no longer that of the request. `inexact`
    counts the winners for which the archive is not proved to give it.
    """

    changed: float | None
    bytes: dict[Stage, int]
    inexact: int
    cheapest: Stage


@dataclass(frozen=True)
class GroupAdvice:
    """Advises a stage for a whole group. At `impression`, a sample job reads its `archived_rows`.

    `bytes_saved_by_replay` is what it would save besides, if it went there although it changes fast.
    """

    stage: Stage
    advised: Stage
    bytes_saved: int
    bytes_saved_by_replay: int
    archived_rows: int
    place: str
    features: dict[str, FeatureAdvice]


@dataclass(frozen=True)
class Advice:
    scene: str
    requests: int
    winners: int
    impressions: int
    log_bytes: int
    groups: dict[str, GroupAdvice]

    @property
    def bytes_saved(self) -> int:
        return sum(group.bytes_saved for group in self.groups.values())

    @property
    def config(self) -> str:
        """The keys to set, as YAML. Empty if every group is where it should be."""
        moves = {
            name: {"stage": one.advised} for name, one in self.groups.items() if one.advised != one.stage
        }
        return yaml.safe_dump({"groups": moves}, sort_keys=False, allow_unicode=True) if moves else ""


def advise(
    plan: Plan,
    scene: str,
    state: Path | str,
    history: History,
    *,
    replay_fast: bool = False,
    days: range | None = None,
) -> Advice:
    """Measures on the logs of the latest plan that served the scene's stored features as they now are.

    A logged aggregate that changes before its impression stays logged, unless `replay_fast`. With `days`,
    which count from 1970, only their requests are measured.
    """
    present, reader = plan.scene(scene), StateReader(state)
    span = Span.of_days(days)
    logs = _latest_logs(present, reader, span)
    archived = _once_each(reader.archived)
    evidence = _StageTrials(logs, reader, archived)
    impressions, changed = _changed_shares(plan, present, state, history, archived, span)
    groups = {}
    for read in present.reads:
        may_change = replay_fast or read.stage == "impression" or read.group.source.kind == "table"
        features = {}
        for name, (sizes, inexact) in evidence.measure(read).items():
            may_wait = not inexact and (may_change or changed.get(name) == 0)
            cheapest = _cheapest(sizes, may_wait, read.stage)
            features[name] = FeatureAdvice(changed.get(name), sizes, inexact, cheapest)
        about, rows = plan.about["group"][read.group.name], len(archived(read.group.source))
        groups[read.group.name] = _group_advice(read.stage, features, rows, about.place)
    requests = len(logs.requests.call)
    return Advice(scene, requests, evidence.winners, impressions, reader.log_bytes(scene), groups)


def _group_advice(stage: Stage, features: dict[str, FeatureAdvice], rows: int, place: str) -> GroupAdvice:
    totals: Counter[Stage] = Counter()
    for feature in features.values():
        totals.update(feature.bytes)
    advised = _cheapest(totals, all(one.cheapest == "impression" for one in features.values()), stage)
    left = 0 if any(one.inexact for one in features.values()) else totals[advised]
    return GroupAdvice(stage, advised, totals[stage] - totals[advised], left, rows, place, features)


def _latest_logs(scene: Scene, reader: StateReader, span: Span) -> SceneLogs:
    names = reads_by_feature(scene)
    for logs in (own.within(span) for own in reversed(reader.logs(scene.name))):
        former_names = unchanged_features(scene, logs.scene)
        if logs.wins.digest.valid.any() and all(former_names.get(name) == name for name in names):
            return logs
    raise InputError(
        f"{reader.place} has no winners of scene {scene.name!r} that were served its present stored "
        "features; run replay, or serve and report wins"
    )


def _once_each(read: Archived) -> Archived:
    known: dict[str, SourceRows] = {}
    return lambda source: (
        known[source.name] if source.name in known else known.setdefault(source.name, read(source))
    )


def _cheapest(sizes: Mapping[Stage, int], may_wait: bool, present: Stage) -> Stage:
    exact = [stage for stage in sizes if stage != "impression" or may_wait]
    return min(exact, key=lambda stage: (sizes[stage], stage != present))


class _StageTrials:
    """Compares what was served with what each other stage would have logged or rebuilt."""

    def __init__(self, logs: SceneLogs, reader: StateReader, archived: Archived) -> None:
        self._logs, self._archived = logs, archived
        self._winners, self._served = served_in_memory(reader, logs)
        self._per_candidate = varying_by_candidate(logs.scene)
        self.winners = len(self._winners.call)

    def measure(self, read: GroupRead) -> dict[str, tuple[dict[Stage, int], int]]:
        """Returns each feature's bytes at each stage, and the winners in which a replay is not exact."""
        scene, winners, served = self._logs.scene, self._winners, self._served
        replayed = features_at(
            Scene(read.group.name, {}, {}, (), {}, (read,)),
            {name: served.columns[name] for name in read.group.bindings},
            winners.time_ms,
            self._archived,
            pins=winners.pin,
        ).columns
        known, unlogged = winners.digest.valid, scene.stored_at("impression")
        measures = {}
        for name in read.features:
            sizes: dict[Stage, int] = {"impression": 0, "rank_win": _logged_bytes(served.columns[name])}
            if name not in self._per_candidate:
                sizes["request"] = _logged_bytes(self._per_request[name])
            shown_by = [Evidence.STORE, Evidence.AUDIT] if name in scene.features else [Evidence.STORE]
            unproved = ~winners.verified & ~np.isin(served.evidence, shown_by) & (name in unlogged)
            inexact = known & (unproved | differing(replayed[name], served.columns[name]))
            measures[name] = sizes, int(inexact.sum())
        return measures

    @functools.cached_property
    def _per_request(self) -> Mapping[str, Column]:
        scene, requests = self._logs.scene, self._logs.requests
        blanks = {name: Column.nulls(type, len(requests.call)) for name, type in scene.candidate.items()}
        columns = {**blanks, **requests.columns}
        return features_at(scene, columns, requests.time_ms, self._archived, pins=requests.pin).columns


def _logged_bytes(column: Column) -> int:
    return len(encode_section(encode_column(column)))


def _changed_shares(
    plan: Plan, scene: Scene, state: Path | str, history: History, archived: Archived, span: Span
) -> tuple[int, dict[str, float]]:
    """Returns how many impressions joined, and how often a join at their own time would be wrong."""
    if scene.impressions is None:
        return 0, {}
    built = build_samples(plan, scene.name, history, state=state, until_ms=np.iinfo(np.int64).max, labels=[])
    shown = from_table(built.table)
    shown = take_rows(shown, rows := np.flatnonzero(span.holds(shown["request_time"].values)))
    if not (count := len(rows)):
        return 0, {}
    given = {name: shown[name] for name in scene.columns}
    before, after = (
        features_at(scene, given, shown[time].values, archived).columns
        for time in ("request_time", "impression_time")
    )
    names = reads_by_feature(scene)
    return count, {name: float(differing(before[name], after[name]).mean()) for name in names}
