"""The driver's side of a round's questions about stored features: what to read, and where to send it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from skewless.offline.engines import (
    WORK_PER_BYTE_READ,
    Emitted,
    HotKeys,
    Round,
    Sample,
    Shuffle,
    Span,
    encode,
    raise_if_overflowed,
    rows_table,
    seen_from,
    slice_limit,
    work_bytes,
)
from skewless.offline.lookup.archive import hold_archived, hold_arrived
from skewless.offline.lookup.key_routes import Measured, Route, columns_read
from skewless.offline.lookup.memory_estimates import needed_bytes
from skewless.offline.lookup.questions import Asked, Tables, TableWanted, Topic
from skewless.offline.lookup.scans import Held, Sources
from skewless.offline.lookup.state_reader import StateReader
from skewless.pipelines.aggregation.groups import group_engine
from skewless.pipelines.columns import Column, key_columns
from skewless.pipelines.jit import Floats, Ints
from skewless.pipelines.specs import Scene, Source, SourceRows, fingerprint

_WORK_PER_ANSWERED_BYTE = 2 * WORK_PER_BYTE_READ
"""A part that asked reads its answers, and derives more from them."""


class _Load(NamedTuple):
    """Sampled keys and times, each with the bytes of work that it stands for."""

    keys: Sequence[Column]
    time_ms: Ints
    weights: Floats


class StoredReads:
    """All groups that a round asks about share one shuffle. `reader` answers pinned questions."""

    def __init__(self, sources: Sources, scene: Scene, reader: StateReader | None = None) -> None:
        self._sources, self._engine, self._reader = sources, sources.engine, reader
        self._answered_bytes = 0.0
        read = {read.group.source.name: read.group.source for read in scene.reads}
        self.tables = Tables(_small_tables(sources, read.values()))

    def serve(self, round: Round) -> list[Shuffle]:
        self._share(round.asks.notes(TableWanted))
        if not (asked := round.asks.notes(Asked)):
            return []
        by_source = _grouped(asked, lambda topic: (topic.group.source, topic.is_pinned, topic.served))
        held = [self._hold(notes) for notes in by_source]
        by_route = [
            (number, notes, _loads(notes, held[number]))
            for number, of_source in enumerate(by_source)
            for notes in _grouped(of_source, lambda topic: topic.group.key)
        ]
        total = sum(load.weights.sum() for _, _, loads in by_route for load in loads)
        parts = self._engine.parts_for(total)
        routes: list[list[Route]] = [[] for _ in held]
        dealt = 0
        for number, notes, loads in by_route:
            topics = list({note.topic.name: note.topic for note in notes}.values())
            # Earlier rows of a pinned key go to every slice, so only its questions are worth cutting by.
            cut_by = loads[: len(notes)] if topics[0].is_pinned else loads
            hot = _hot_keys(cut_by, slice_limit(total, parts))
            routes[number].append(Route(topics, hot, parts, dealt, self._engine.sizing.limit_bytes))
            dealt += len(hot)
        return [self._answers(round, held, routes, parts)]

    def _share(self, wanted: Iterable[TableWanted]) -> None:
        for group in (note.group for note in wanted):
            if group.source.name not in self.tables.shared:
                rows = self._sources.whole(group.source)
                group_engine(group).check(rows)  # Here a message can still name lines.
                self.tables.shared[group.source.name] = self._engine.share(encode(rows_table(rows)))

    def _hold(self, notes: Sequence[Asked]) -> list[Held]:
        first = notes[0].topic
        keys = {name for note in notes for name in note.topic.group.key}
        span = Span.covering(seen_from(note.sample.span, note.topic.group) for note in notes)
        if first.is_pinned:
            assert self._reader is not None
            if first.served:
                served, leaves = self._reader.plan(first.served), first.group.source.leaves
                return [
                    hold_arrived(self._sources, self._reader, served, leaf, span, keys) for leaf in leaves
                ]
            through = max(note.last_pin for note in notes)
            return [
                hold_archived(self._engine, self._reader, leaf, span, through, keys)
                for leaf in first.group.source.leaves
            ]
        return [self._sources.hold(leaf, span, keys) for leaf in first.group.source.leaves]

    def _answers(
        self, round: Round, held: list[list[Held]], routes: list[list[Route]], parts: int
    ) -> Shuffle:
        engine, every, reply = self._engine, list(chain(*routes)), round.replier()
        sent = [engine.step([round.asks], lambda part: chain(*(r.send_asks(part) for r in every)), parts)]
        rows = [
            leaf.routed(engine, _sender(own), parts)
            for leaves, own in zip(held, routes, strict=True)
            for leaf in leaves
        ]
        if carrying := [route for route in every if route.carries_state]:
            sent.append(engine.step(rows, lambda part: chain(*(r.carry(part) for r in carrying)), parts))
        met, homes = [*rows, *sent], round.asks.parts
        if any(route.varying_topics for route in every):
            sizes = engine.step(met, lambda part: chain(*(r.measure(part) for r in every)), 1).notes(Measured)
            self._answered_bytes += sum(note.size for note in sizes)
            engine.sizing.check(homes, _WORK_PER_ANSWERED_BYTE * self._answered_bytes / homes)
        answers = engine.step(met, lambda part: chain(*(r.answer(part, reply) for r in every)), homes)
        raise_if_overflowed(answers, parts)
        return answers


def _small_tables(sources: Sources, read: Iterable[Source]) -> frozenset[str]:
    """The tables of few rows, as far as every task has room for them all."""
    room_bytes, small = float(sources.engine.sizing.limit_bytes), set()
    for source in filter(sources.is_small_table, read):
        if (size := needed_bytes(sources.plan, [source])) <= room_bytes:
            room_bytes -= size
            small.add(source.name)
    return frozenset(small)


def _sender(routes: Sequence[Route]) -> Callable[[SourceRows], Emitted]:
    return lambda rows: chain(*(route.send_rows(rows) for route in routes))


def _grouped(notes: Iterable[Asked], by: Callable[[Topic], object]) -> list[list[Asked]]:
    groups, names = defaultdict(list), {}
    for note in notes:
        if note.topic.name not in names:
            names[note.topic.name] = fingerprint(by(note.topic))
        groups[names[note.topic.name]].append(note)
    return list(groups.values())


def _loads(notes: Sequence[Asked], held: Sequence[Held]) -> list[_Load]:
    """Those of one route's questions, and then those of its rows."""

    def load(sample: Sample, names: Sequence[str], row_bytes: int) -> _Load:
        keys = key_columns(names, sample.columns, len(sample.time_ms))
        return _Load(keys, sample.time_ms, sample.weights * row_bytes)

    groups = {note.topic.name: note.topic.group for note in notes}
    costs = {
        name: work_bytes(spec.type for spec in group.features.values()) for name, group in groups.items()
    }
    first, read = notes[0].topic.group, {name for group in groups.values() for name in columns_read(group)}
    row_bytes = work_bytes(first.source.types[name] for name in read)
    return [
        *(load(note.sample, list(note.sample.columns), costs[note.topic.name]) for note in notes),
        *(load(sample, first.key, row_bytes) for leaf in held for sample in leaf.samples),
    ]


def _hot_keys(loads: Sequence[_Load], limit: float) -> HotKeys:
    keys, time_ms, weights = zip(*loads, strict=True)
    columns = [Column.concat(parts) for parts in zip(*keys, strict=True)]
    return HotKeys.among(columns, np.concatenate(time_ms), np.concatenate(weights), limit)
