"""Reads one level of stored features for the partitions of a job, from the files or from the archive.

1. Each partition stores the keys and times that it needs, and reports a sample of them.
2. The driver has each source read, over just the times that those requests can see.
3. A source that every task has room for is broadcast, and each partition reads it for itself. In memory that
   is every source.
4. All other sources share one shuffle by key. The samples of both sides show which keys are hot.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from skewless.feature_defs.plan import Plan
from skewless.offline.engines import (
    WORK_PER_BYTE_READ,
    Emitted,
    Engine,
    HotKeys,
    Partitioned,
    RowSample,
    Span,
    TaskInput,
    add_up,
    new_tag,
    raise_if_overflowed,
    received_answers,
    slice_limit,
    work_bytes,
)
from skewless.offline.lookup.archive import last_commit, scan_archive, scan_as_arrived
from skewless.offline.lookup.history import History
from skewless.offline.lookup.key_routes import AnswerSize, Capped, Found, KeyRoute, columns_read, visible_span
from skewless.offline.lookup.misses import JoinSide, why_no_match
from skewless.offline.lookup.point_in_time import Computed, KeyTimes, LookupCounts, SceneRows
from skewless.offline.lookup.scans import SourceScan
from skewless.offline.lookup.state_reader import StateReader
from skewless.pipelines.aggregation.groups import GroupValues, group_engine, read_as_of
from skewless.pipelines.columns import Column, key_columns
from skewless.pipelines.specs import Group, GroupRead, Scene, Source, SourceRows

_WORK_PER_ANSWERED_BYTE = 2 * WORK_PER_BYTE_READ
"""A partition reads the values that it asked for, and derives more from them."""

_Values = dict[int, GroupValues]
"""The values of some of a level's reads, by their number."""


class _Demand(NamedTuple):
    """What the driver knows of the keys of one read: samples of them, their times and their latest pin."""

    samples: list[RowSample]
    span: Span
    last_pin: int

    @staticmethod
    def of(own: KeyTimes) -> "_Demand":
        last_pin = 0 if own.pins is None else int(own.pins.max(initial=0))
        return _Demand([RowSample.of(own.keys, own.time_ms)], Span.of(own.time_ms), last_pin)

    def merged(self, other: "_Demand") -> "_Demand":
        return _Demand(
            self.samples + other.samples, self.span.merged(other.span), max(self.last_pin, other.last_pin)
        )


class StoredFeatures(ABC):
    """A `FeatureReader` that works on any engine. `span` has the times of all of the job's requests."""

    is_pinned = True

    def __init__(self, engine: Engine, span: Span) -> None:
        self._engine, self._span = engine, span
        self._answered_bytes = 0.0

    def read(
        self, reads: Sequence[GroupRead], keys: Partitioned[list[KeyTimes]]
    ) -> Partitioned[list[GroupValues]]:
        keys, reported = keys.map(lambda level: (level, dict(enumerate(map(_Demand.of, level))))).persist()
        demands = add_up(reported)
        groups = [replace(r.group, features={n: r.group.features[n] for n in r.features}) for r in reads]
        values, to_shuffle = [], []
        for numbers in _grouped(range(len(reads)), lambda number: groups[number].source.name):
            own = {number: groups[number] for number in numbers}
            source, last_pin = groups[numbers[0]].source, max(demands[number].last_pin for number in numbers)
            span = Span.covering(self._to_scan(demands[number].span, group) for number, group in own.items())
            if (shared := self._broadcast(source, list(own.values()), span, last_pin)) is not None:
                values.append(keys.map(partial(_read_locally, {n: reads[n] for n in numbers}, shared)))
            else:
                sampled = {name for group in own.values() for name in group.key}
                to_shuffle.append(
                    (own, [self._scan(leaf, span, last_pin, sampled) for leaf in source.leaves])
                )
        if to_shuffle:
            values.append(self._shuffle(keys, demands, to_shuffle))
        return Partitioned.together(values, _in_order)

    def warnings(self, scene: Scene, computed: Partitioned[Computed], counts: LookupCounts) -> list[str]:
        """Warns of each group that no key found a row in, and of values past their cap.

        `counts` are totals.
        """
        missed = [read for read in scene.reads if counts.hit_rates.get(read.group.name) == 0]
        rows = computed.map(lambda found: found.rows)
        return [
            *(
                f"group {read.group.name!r} has a hit rate of 0: {self.why_missed(read, rows)}"
                for read in missed
            ),
            *(
                f"feature {name!r} is past its `cap`, and so null, in {n:,} rows"
                for name, n in sorted(counts.capped.items())
            ),
        ]

    def why_missed(self, read: GroupRead, rows: Partitioned[SceneRows]) -> str:
        """Returns the likely cause that the group has nothing for any of these rows."""
        group, span = read.group, self._to_scan(self._span, read.group)
        scans = [self._evidence(leaf, span) for leaf in group.source.leaves]
        if span != Span() and not any(scan.count for scan in scans):
            return f"source {group.source.name!r} has no rows at these times"
        sides = [scan.within(span, repeats=True).map(partial(JoinSide.of, group.key)) for scan in scans]
        asked = rows.map(lambda own: JoinSide.at(*own.keys_for(read)[:2]))
        return why_no_match(group.source.name, sides, asked, is_table=group.source.kind != "events")

    def _to_scan(self, requests: Span, group: Group) -> Span:
        """Returns the span to scan the group's source over, for requests at these times."""
        return visible_span(requests, group)

    @abstractmethod
    def _scan(self, leaf: Source, span: Span, last_pin: int, sampled: Collection[str]) -> SourceScan: ...

    @abstractmethod
    def _evidence(self, leaf: Source, span: Span) -> SourceScan:
        """Returns the rows by which to explain a miss."""

    def _broadcast(
        self, source: Source, groups: Sequence[Group], span: Span, last_pin: int
    ) -> Callable[[], SourceRows] | None:
        """Returns what gives any task the source's rows, or None if they have to be shuffled."""
        if not self._engine.in_memory:
            return None
        leaves = [self._scan(leaf, span, last_pin, ()).rows.only() for leaf in source.leaves]
        return self._engine.broadcast(SourceRows.concat(source, leaves))

    def _shuffle(
        self,
        keys: Partitioned[list[KeyTimes]],
        demands: Mapping[int, _Demand],
        sources: Sequence[tuple[Mapping[int, Group], list[SourceScan]]],
    ) -> Partitioned[_Values]:
        engine, tag = self._engine, new_tag()
        routes = self._routes(demands, sources)
        every = list(chain(*routes))
        partitions, homes = every[0].partitions, keys.partitions
        met = rows = [
            scan.within(scan.span).shuffle(partial(_send_rows, own), partitions)
            for (_, scans), own in zip(sources, routes, strict=True)
            for scan in scans
        ]
        if carrying := [route for route in every if route.carries_state]:
            met = [
                *met,
                engine.step(rows, lambda inputs: chain(*(r.carry(inputs) for r in carrying)), partitions),
            ]
        met = [
            *met,
            keys.shuffle(lambda n, level: chain(*(r.send_keys(n, level) for r in every)), partitions),
        ]
        if any(route.varying_reads for route in every):
            sizes = engine.step(met, lambda inputs: chain(*(r.measure(inputs) for r in every)), 1)
            self._answered_bytes += sum(note.size for note in sizes.notes(AnswerSize))
            engine.sizing.check(homes, _WORK_PER_ANSWERED_BYTE * self._answered_bytes / homes)
        answers = engine.step(met, lambda inputs: chain(*(r.answer(inputs, tag) for r in every)), homes)
        raise_if_overflowed(answers, partitions)
        capped = add_up([{}, *({note.read: note.counts} for note in answers.notes(Capped))])
        groups = {number: group for route in every for number, group in route.groups.items()}
        return Partitioned(engine, [answers], partial(_receive, tag, groups, capped))

    def _routes(
        self, demands: Mapping[int, _Demand], sources: Sequence[tuple[Mapping[int, Group], list[SourceScan]]]
    ) -> list[list[KeyRoute]]:
        """Returns, for each source, a route for each of the keys that it is read by."""
        loads = [
            (place, own, _key_loads(own, demands), _row_loads(own, scans))
            for place, (groups, scans) in enumerate(sources)
            for own in _by_key(groups)
        ]
        total = sum(sample.weights.sum() for *_, of_keys, of_rows in loads for sample in (*of_keys, *of_rows))
        partitions, slices = self._engine.partitions_for(total), 0
        routes: list[list[KeyRoute]] = [[] for _ in sources]
        for place, own, of_keys, of_rows in loads:
            # Every slice of a pinned key gets the earlier rows, so only its lookups are worth cutting by.
            hot = HotKeys.among(
                of_keys if self.is_pinned else of_keys + of_rows, slice_limit(total, partitions)
            )
            routes[place].append(
                KeyRoute(own, self.is_pinned, hot, partitions, slices, self._engine.sizing.limit_bytes)
            )
            slices += len(hot)
        return routes


class FileFeatures(StoredFeatures):
    """Reads features as a backfill does: from the sources' files, by each row's declared arrival."""

    is_pinned = False

    def __init__(self, history: History, span: Span = Span()) -> None:  # noqa: B008
        super().__init__(history.engine, span)
        self._history, self._room_bytes = history, float(history.engine.sizing.limit_bytes)

    def _to_scan(self, requests: Span, group: Group) -> Span:
        """The snapshot in force has every row, so the files of earlier ones need not be read."""
        return requests if group.source.declared_kind == "snapshots" else visible_span(requests, group)

    def _scan(self, leaf: Source, span: Span, last_pin: int, sampled: Collection[str]) -> SourceScan:
        return self._history.scan(leaf, span, sampled)

    def _evidence(self, leaf: Source, span: Span) -> SourceScan:
        return self._history.peek(leaf, span)

    def _broadcast(
        self, source: Source, groups: Sequence[Group], span: Span, last_pin: int
    ) -> Callable[[], SourceRows] | None:
        if self._engine.in_memory or not self._has_room_for(source, span):
            return super()._broadcast(source, groups, span, last_pin)
        rows = self._history.rows(source, span)
        for group in groups:
            group_engine(group).check(rows)  # Here a message can still name the file and line.
        return self._engine.broadcast(rows)

    def _has_room_for(self, source: Source, span: Span) -> bool:
        """Whether the source is a small table that fits in every task beside those broadcast so far."""
        history = self._history
        if source.declared_kind != "table":
            return False
        rows = sum(history.open(leaf, span).rows for leaf in source.leaves)
        size = rows * max(work_bytes(leaf.types.values()) for leaf in source.leaves)
        if rows >= self._engine.broadcast_rows or size > self._room_bytes:
            return False
        self._room_bytes -= size
        return True


class ArchiveFeatures(StoredFeatures):
    """Reads features as the store had them: from the archive, up to each row's pin."""

    def __init__(self, engine: Engine, reader: StateReader, span: Span = Span()) -> None:  # noqa: B008
        super().__init__(engine, span)
        self._reader = reader

    def _scan(self, leaf: Source, span: Span, last_pin: int, sampled: Collection[str]) -> SourceScan:
        return scan_archive(self._engine, self._reader, leaf, span, last_pin, sampled)

    def _evidence(self, leaf: Source, span: Span) -> SourceScan:
        return self._scan(leaf, span, last_commit(self._reader), ())


class ArrivedFeatures(StoredFeatures):
    """Reads features that the plan which `served` did not have, as the store would have had them."""

    def __init__(self, history: History, reader: StateReader, served: Plan, span: Span) -> None:
        super().__init__(history.engine, span)
        self._history, self._reader, self._served = history, reader, served

    def _scan(self, leaf: Source, span: Span, last_pin: int, sampled: Collection[str]) -> SourceScan:
        return scan_as_arrived(self._history, self._reader, self._served, leaf, span, sampled)

    def _evidence(self, leaf: Source, span: Span) -> SourceScan:
        return self._scan(leaf, span, 0, ())


def _read_locally(
    reads: Mapping[int, GroupRead], shared: Callable[[], SourceRows], level: list[KeyTimes]
) -> _Values:
    rows = shared()
    return {
        number: read_as_of(read.group, read.features, rows, *level[number]) for number, read in reads.items()
    }


def _send_rows(routes: Sequence[KeyRoute], _: int, rows: SourceRows) -> Emitted:
    return chain(*(route.send_rows(rows) for route in routes))


def _receive(
    tag: str, groups: Mapping[int, Group], capped: Mapping[int, dict[str, int]], inputs: TaskInput
) -> _Values:
    """Capped values were counted where they were computed, so the first partition reports them for all."""
    values = {}
    for number, group in groups.items():
        nothing = Found(
            {name: Column.nulls(f.type, 0) for name, f in group.features.items()}, np.zeros(0, np.bool_)
        )
        found = received_answers(inputs, f"{tag}/{number}", nothing)
        values[number] = GroupValues(*found, {} if inputs.number else capped.get(number, {}))
    return values


def _in_order(*parts: _Values) -> list[GroupValues]:
    merged = {number: values for part in parts for number, values in part.items()}
    return [merged[number] for number in range(len(merged))]


def _grouped(numbers: Collection[int], by: Callable[[int], object]) -> list[list[int]]:
    found = defaultdict(list)
    for number in numbers:
        found[by(number)].append(number)
    return list(found.values())


def _by_key(groups: Mapping[int, Group]) -> list[dict[int, Group]]:
    return [
        {n: groups[n] for n in numbers} for numbers in _grouped(groups, lambda number: groups[number].key)
    ]


def _key_loads(groups: Mapping[int, Group], demands: Mapping[int, _Demand]) -> list[RowSample]:
    """Returns the samples of the keys, weighted by the bytes of work that each stands for."""
    return [
        sample._replace(weights=sample.weights * work_bytes(spec.type for spec in group.features.values()))
        for number, group in groups.items()
        for sample in demands[number].samples
    ]


def _row_loads(groups: Mapping[int, Group], scans: Sequence[SourceScan]) -> list[RowSample]:
    """As `_key_loads`, for the source's rows."""
    first, read = groups[min(groups)], {name for group in groups.values() for name in columns_read(group)}
    row_bytes = work_bytes(first.source.types[name] for name in read)
    return [
        RowSample(key_columns(first.key, columns, len(time_ms)), time_ms, weights * row_bytes)
        for scan in scans
        for columns, time_ms, weights in scan.samples
    ]
