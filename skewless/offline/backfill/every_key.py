"""A backfill whose rows are all of a group's keys at one time, as for batch scoring."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from skewless.errors import InputError, suggest
from skewless.feature_defs.plan import Plan
from skewless.offline.backfill.job import add_features
from skewless.offline.backfill.requests import NumberedRequests
from skewless.offline.engines import (
    FOREVER_MS,
    Compute,
    Emitted,
    Partitioned,
    Span,
    TaskInput,
    hash_partitions,
    scatter,
    take_rows,
)
from skewless.offline.index import Dependency, IndexedHistory, feature_dependencies, span_read
from skewless.offline.lookup import (
    FileFeatures,
    History,
    KeyTimes,
    RequestRows,
    needed_bytes,
    scene_row_bytes,
)
from skewless.offline.output import Destination, JobResult, JobSummary, Sink
from skewless.pipelines.columns import (
    TIMESTAMP,
    Column,
    first_rows,
    group_codes,
    hash_text,
    key_columns,
    pack,
    sort_order,
    to_table,
)
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import (
    DAY_MS,
    REQUEST_TIME,
    Group,
    GroupRead,
    Scene,
    SourceRows,
    by_position,
    sources_read,
)

_TAG = "keys"
_ORDER_BITS = 32


class _SeenKeys(NamedTuple):
    """Distinct keys, each with the first time at which a request could see one of its rows."""

    columns: list[Column]
    since_ms: Ints

    @staticmethod
    def distinct(columns: list[Column], seen_ms: Ints) -> _SeenKeys:
        """Leaves out the keys that have a null, as no request can look those up."""
        codes, count = group_codes(columns)
        since_ms = np.full(count + 1, FOREVER_MS)
        np.minimum.at(since_ms, codes, seen_ms)
        return _SeenKeys(take_rows(columns, first_rows(codes, count)), since_ms[:count])


@dataclass(frozen=True)
class EveryKey:
    """A `Job` that computes `scene` for each key of `group`: at `at_ms`, or else at the start of each day.

    `names` are the scene's names for the key's columns. Rows are in the order of a hash of their key, which
    is the same on every engine.
    """

    group: Group
    scene: Scene
    names: tuple[str, ...]
    at_ms: int | None

    @staticmethod
    def of(plan: Plan, group: str, at_ms: int | None, scene: str | None = None) -> EveryKey:
        """Returns the job for the group's own features, or for those of a scene that needs only its key."""
        if not isinstance(group, str) or group not in plan.groups:
            raise InputError(f"unknown group {group!r}{suggest(str(group), plan.groups)}")
        spec = plan.groups[group]
        if scene is None:
            return EveryKey(spec, _scene_of(spec), spec.key, at_ms)
        key = {name: spec.source.types[column] for name, column in zip(spec.bindings, spec.key, strict=True)}
        if others := [name for name, type in plan.scene(scene).columns.items() if key.get(name) != type]:
            raise InputError(
                f"scene {scene!r} needs {', '.join(others)}, which the key of group {group!r} does not give; "
                "leave the scene out, or define one that has only that key"
            )
        return EveryKey(spec, plan.scene(scene), spec.bindings, at_ms)

    def __call__(self, history: History, sink: Sink, span: Span) -> JobResult:
        times_ms = np.arange(span.first_ms, span.last_ms, DAY_MS) if self.at_ms is None else [self.at_ms]
        asked = self._keys(history, np.array(times_ms))
        if self.group.source.kind == "table":  # A key may have been deleted, or have outlived its `ttl`.
            read = _scene_of(self.group).reads[0]
            found = FileFeatures(history, span).read([read], asked.map(lambda own: [own]))
            asked = asked.combine(found, lambda own, values: take_rows(own, np.flatnonzero(values[0].hits)))
        cuts = (np.arange(1, asked.partitions) << _ORDER_BITS) // asked.partitions
        result = add_features(self.scene, asked.map(self._requests), cuts, history, sink, span)
        return replace(result, ties=self.names)

    def dependencies(self, history: IndexedHistory, span: Span, _: bool) -> dict[str, Dependency]:
        """The `DayInputs` of the job."""
        starts = Span(span.first_ms, span.last_ms // DAY_MS * DAY_MS)
        keys: dict[str, Dependency] = {
            f"keys from {leaf.name}": partial(history.record, leaf, [self._keys_span(starts)], starts.last_ms)
            for leaf in self.group.source.leaves
        }
        return keys | feature_dependencies(history, self.scene, starts, starts.last_ms)

    def _keys_span(self, requests: Span) -> Span:
        """Returns the times of the rows that give the keys for requests at these times."""
        if self.group.source.kind == "events":
            return Span(last_ms=requests.last_ms - 1)
        return span_read(requests, self.group)

    def _keys(self, history: History, times_ms: Ints) -> Partitioned[KeyTimes]:
        group, engine = self.group, history.engine
        scans = [
            history.scan(leaf, self._keys_span(Span.of(times_ms)), group.key) for leaf in group.source.leaves
        ]
        own = [scan.rows.map(partial(_keys_in, group)) for scan in scans]
        count = sum(keys.map(lambda found: len(found.since_ms)).total() for keys in own)
        partitions = engine.partitions_for(count * len(times_ms) * scene_row_bytes(self.scene))

        def send(_: int, keys: _SeenKeys) -> Emitted:
            return scatter(keys, hash_partitions(keys.columns, partitions), _TAG)

        def receive(inputs: TaskInput) -> KeyTimes:
            keys = _SeenKeys.distinct(*inputs.rows(_TAG, _keys_in(group, SourceRows.empty(group.source))))
            times, rows = np.divmod(np.flatnonzero(keys.since_ms <= times_ms[:, None]), len(keys.since_ms))
            return KeyTimes(take_rows(keys.columns, rows), times_ms[times])

        return Partitioned(engine, [keys.shuffle(send, partitions) for keys in own], receive)

    def _requests(self, asked: KeyTimes) -> NumberedRequests:
        numbers = hash_text(pack(asked.keys)) & ((1 << _ORDER_BITS) - 1)
        order = sort_order([Column.ints(numbers), *asked.keys])
        keys, time_ms, _ = take_rows(asked, order)
        columns = dict(zip(self.names, keys, strict=False))  # A group with no key has one that is unnamed.
        table = to_table({**columns, REQUEST_TIME: Column.ints(time_ms, type=TIMESTAMP)})
        own = {name: columns[name] for name in self.scene.columns}
        return NumberedRequests(RequestRows(table, own, time_ms, by_position), numbers[order])


def write_every_key(
    history: History, compute: Compute, job: EveryKey, destination: Destination
) -> JobSummary:
    """Writes the job's rows, on the engine that `compute` picks."""
    plan, sources = history.plan, [job.group.source, *sources_read(job.scene, with_labels=False)]
    return destination.write(
        history,
        compute,
        job,
        about={"job": "backfill", "group": job.group.name},
        scene=job.scene,
        estimate=lambda enough: needed_bytes(plan, sources, enough=enough, pins=history.pins),
        inputs=job.dependencies,
    )


def _scene_of(group: Group) -> Scene:
    """Returns a scene that has the group's key as its request, and serves all of its features."""
    read = GroupRead(replace(group, bindings=group.key), tuple(group.features), "request")
    return Scene(
        group.name, {name: group.source.types[name] for name in group.key}, {}, (), read.types, (read,)
    )


def _keys_in(group: Group, rows: SourceRows) -> _SeenKeys:
    # An event counts only for requests after it, and a table's row also for those at its own time.
    seen_ms = np.maximum(rows.time_ms + (group.source.kind == "events"), rows.arrival_ms)
    return _SeenKeys.distinct(key_columns(group.key, rows.columns, len(rows)), seen_ms)
