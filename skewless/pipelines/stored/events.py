"""Windowed aggregates of a source of events."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial

import numpy as np

from skewless.pipelines.aggregates import AGGREGATES
from skewless.pipelines.aggregates.view import View
from skewless.pipelines.column import NO_INTS, Column
from skewless.pipelines.expressions import names_in
from skewless.pipelines.kernel import Bools, Ints
from skewless.pipelines.packing import Packer
from skewless.pipelines.program import evaluate
from skewless.pipelines.source_rows import SourceRows
from skewless.pipelines.specs import Aggregation, Group
from skewless.pipelines.stored.compaction import EVENT_LAG_MS, compacted
from skewless.pipelines.stored.contract import Arranged, Reading
from skewless.pipelines.stored.entries import Entries
from skewless.pipelines.stored.soundness import checked
from skewless.pipelines.stored.summaries import Summary, extent_of, summaries_of
from skewless.pipelines.windows.categories import Categories
from skewless.pipelines.windows.spans import Spans
from skewless.pipelines.windows.timeline import NEVER, Extent, Queries, Timeline, lifetimes_of


class EventGroup:
    """A key's state is a list of entries for each summary."""

    def __init__(self, group: Group) -> None:
        self._group = group
        self._specs = {name: spec for name, spec in group.features.items() if isinstance(spec, Aggregation)}
        self._extents = {name: extent_of(spec) for name, spec in self._specs.items()}
        self._summaries_for = cache(partial(summaries_of, group))
        self._summaries = self._summaries_for(tuple(group.features))
        self._lifetimes = [lifetimes_of(summary.extents) for summary in self._summaries]
        self._needs = cache(self._find_needs)

    def check(self, rows: SourceRows) -> None:
        """Events cannot contradict each other."""

    def read_rows(
        self, arranged: Arranged, queries: Queries, names: Sequence[str], earlier: Column | None = None
    ) -> Reading:
        if earlier is not None:
            wanted, _ = self._needs(tuple(names))
            return self._read(zip(wanted, self._joined(earlier, arranged), strict=True), queries)
        summaries = self._summaries_for(tuple(names))
        return self._read(zip(summaries.items(), self._entries(arranged, summaries), strict=True), queries)

    def merge(self, states: Column, arranged: Arranged, now_ms: int) -> Column:
        return self._packed(self._joined(states, arranged), now_ms)

    def combine(self, states: Column, now_ms: int) -> Column:
        return self._packed(map(Entries.as_one_key, self._unpacked(states), self._summaries), now_ms)

    def _joined(self, states: Column, arranged: Arranged) -> Iterator[Entries]:
        new = self._entries(arranged, self._summaries)
        return map(Entries.followed_by, self._unpacked(states), new, self._summaries)

    def _packed(self, entries: Iterable[Entries], now_ms: int) -> Column:
        lists = [compacted(*pair, now_ms).to_lists() for pair in zip(self._summaries, entries, strict=True)]
        return self._packer.pack(lists).null_unless(
            np.logical_or.reduce([rows.lengths > 0 for rows in lists])
        )

    def read_states(self, states: Column, time_ms: int | Ints, names: Sequence[str]) -> Reading:
        queries, (wanted, ages) = Queries.one_per_key(len(states), time_ms), self._needs(tuple(names))
        entries = list(self._unpacked(states))
        reading = self._read(zip(wanted, entries, strict=True), queries)
        until_ms = np.where(reading.hits & ages, queries.time_ms + 1, NEVER)
        for (_, served), part, lifetimes in zip(wanted, entries, self._lifetimes, strict=True):
            if served:
                part.timeline.lower_to_next_change(queries, EVENT_LAG_MS, lifetimes, until_ms)
        return Reading(reading.features, reading.hits, reading.capped, until_ms=until_ms)

    def _find_needs(self, names: Sequence[str]) -> tuple[list[tuple[Summary, list[str]]], bool]:
        """Which of the features each stored summary serves, and whether any of them ages."""
        wanted = [(summary, [n for n in served if n in names]) for summary, served in self._summaries.items()]
        specs = [self._specs[name] for name in names]
        return wanted, any(AGGREGATES[s.function].ages or bool(s.aligned and s.of is None) for s in specs)

    @cached_property
    def _blanks(self) -> list[Entries]:
        nothing = Timeline(np.zeros(1, np.int64), NO_INTS, NO_INTS)
        return list(
            self._entries(Arranged(SourceRows.empty(self._group.source), NO_INTS, nothing), self._summaries)
        )

    @cached_property
    def _packer(self) -> Packer:
        return Packer([blank.to_lists().type for blank in self._blanks])

    def _unpacked(self, states: Column) -> Iterator[Entries]:
        entries = map(Entries.from_lists, self._blanks, self._packer.unpack(states))
        return map(checked, self._summaries, entries)

    def _entries(self, arranged: Arranged, summaries: Collection[Summary]) -> Iterator[Entries]:
        exprs = {expr for s in summaries for expr in (*s.of, s.where, s.by) if expr is not None}
        columns = {name: arranged.column(name) for name in names_in(*exprs)}
        values = {expr: evaluate(expr, columns, len(arranged.order)) for expr in exprs}
        needs_ids = any(summary.family.is_ordered for summary in summaries)
        ids = tuple(arranged.column(name) for name in self._group.source.id if needs_ids)
        return (Entries.of_events(summary, arranged.timeline, values, ids) for summary in summaries)

    def _read(self, parts: Iterable[tuple[tuple[Summary, list[str]], Entries]], queries: Queries) -> Reading:
        reading = Reading({}, np.zeros(len(queries.time_ms), np.bool_))
        sweep = None
        for (summary, names), entries in parts:
            entries, _ = entries.flattened(summary)
            if names and (sweep is None or sweep.timeline is not entries.timeline):
                sweep = _Sweep(entries.timeline, queries)
            windows: dict[Extent, _Window] = {}
            for name in names:
                assert sweep is not None
                if (window := windows.get(extent := self._extents[name])) is None:
                    spans = sweep.spans(extent)
                    window = windows[extent] = _Window(summary, entries, spans, queries)
                    np.logical_or(reading.hits, spans.counts, out=reading.hits)
                reading.features[name], capped = window.finish(self._specs[name])
                if capped:
                    reading.capped[name] = capped
        return reading


class _Sweep:
    """The spans of one timeline, which summaries share when they leave out none of its rows."""

    def __init__(self, timeline: Timeline, queries: Queries) -> None:
        self.timeline = timeline
        self._queries = queries
        self._seen_at = timeline.seen_at(queries, EVENT_LAG_MS)
        self._spans: dict[Extent, Spans] = {}

    def spans(self, extent: Extent) -> Spans:
        if extent not in self._spans:
            gone_at = self.timeline.gone_at(self._queries, extent)
            self._spans[extent] = Spans(self._seen_at, gone_at, len(self._queries.time_ms))
        return self._spans[extent]


class _Window:
    """Finishes the features of one summary and extent, by category if they have one, within their caps."""

    def __init__(self, summary: Summary, entries: Entries, spans: Spans, queries: Queries) -> None:
        self._categories = Categories(spans, entries.by[0], summary.cap) if entries.by else None
        self._crowded: Bools | None = spans.counts > summary.cap if summary.is_per_event else None
        query_time_ms = queries.time_ms
        if self._categories is not None:
            spans, query_time_ms = self._categories.spans, query_time_ms[self._categories.queries]
            self._crowded = self._categories.crowded if self._crowded is None else self._crowded
        self._view = View(summary.family, entries.state, entries.timeline.time_ms, spans, query_time_ms)

    def finish(self, spec: Aggregation) -> tuple[Column, int]:
        """The feature, and for how many queries a cap made all or part of it null."""
        declared, categories = AGGREGATES[spec.function], self._categories
        column = declared.finish(self._view, spec)
        capped: Bools | None = None
        if declared.caps_distinct:
            capped = self._view.distinct > spec.cap
            column = column.null_unless(~capped)
        if categories is not None:
            column = (
                categories.as_list(column) if declared.lists == "positions" else categories.as_map(column)
            )
            if capped is not None:
                capped = np.bincount(categories.queries[capped], minlength=len(column)) > 0
        if (too_many := self._crowded) is not None and too_many.any():
            column, capped = column.null_unless(~too_many), too_many if capped is None else capped | too_many
        return column, 0 if capped is None else int(np.count_nonzero(capped))
