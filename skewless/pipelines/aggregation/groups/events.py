"""Windowed aggregates of a source of events."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from skewless.pipelines.aggregation.aggregates import AGGREGATES, FamilyRows, StateColumns, WindowView
from skewless.pipelines.aggregation.groups.interface import GroupValues, SortedRows
from skewless.pipelines.aggregation.state import (
    EVENT_LAG_MS,
    HEAD_BYTES,
    Layers,
    Summary,
    SummaryRows,
    as_layers,
    compact,
    extent_of,
    summaries_of,
    validated,
)
from skewless.pipelines.aggregation.windows import (
    NEVER,
    Categories,
    Queries,
    Spans,
    Timeline,
    WindowEdges,
    lifetimes_of,
)
from skewless.pipelines.columns import FLOAT64, NO_INTS, Column, Packer, append_to_rows
from skewless.pipelines.execution import evaluate
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Aggregation, Group, SourceRows, names_in


class _WantedFeatures(NamedTuple):
    """The features that a summary is read for, by the number of their extent."""

    summary: Summary
    features: dict[int, dict[str, Aggregation]]


class EventGroup:
    """A key's state is `layers`, each with a list of entries for every summary."""

    def __init__(self, group: Group) -> None:
        self._group = group
        self._specs = {name: spec for name, spec in group.features.items() if isinstance(spec, Aggregation)}
        self._extents = list(dict.fromkeys(map(extent_of, self._specs.values())))
        self._summaries = summaries_of(group, group.features)
        self._lifetimes = [lifetimes_of(summary.extents) for summary in self._summaries]
        self._wanted_of_rows = cache(lambda names: self._wanted(summaries_of(group, names), names))
        self._wanted_of_states = cache(partial(self._wanted, self._summaries))
        self._reach = cache(lambda numbers: WindowEdges([self._extents[n] for n in numbers], EVENT_LAG_MS))
        self._ageing = {name for name, spec in self._specs.items() if _ages(spec)}

    def check(self, rows: SourceRows) -> None:
        """Events cannot contradict each other."""

    def read_rows(
        self, arranged: SortedRows, queries: Queries, names: Sequence[str], earlier: Column | None = None
    ) -> GroupValues:
        if earlier is not None:
            return self._read(self._wanted_of_states(tuple(names)), self._joined(earlier, arranged), queries)
        wanted = self._wanted_of_rows(tuple(names))
        return self._read(wanted, self._entries(arranged, [summary for summary, _ in wanted]), queries)

    def merge(self, states: Column, arranged: SortedRows, now_ms: int) -> Column:
        stay = Layers.of(states).have_room_for(arranged.timeline)
        merged = self._packed(self._joined(states.null_unless(~stay), arranged), now_ms)
        return (
            append_to_rows(states.null_unless(stay), np.arange(len(states)), merged) if stay.any() else merged
        )

    def combine(self, states: Column, now_ms: int) -> Column:
        return self._packed(map(SummaryRows.as_one_key, self._unpacked(states), self._summaries), now_ms)

    def _joined(self, states: Column, arranged: SortedRows) -> Iterator[SummaryRows]:
        new = self._entries(arranged, self._summaries)
        return map(SummaryRows.followed_by, self._unpacked(states), new, self._summaries)

    def _packed(self, entries: Iterable[SummaryRows], now_ms: int) -> Column:
        return self._layer([compact(*pair, now_ms) for pair in zip(self._summaries, entries, strict=True)])

    def _layer(self, entries: Sequence[SummaryRows]) -> Column:
        latest_ms = np.full(len(entries[0].timeline.key_offsets) - 1, -NEVER)
        for part in entries:
            part.timeline.raise_to_latest(latest_ms)
        packed = self._packer.pack([part.to_lists() for part in entries])
        return as_layers(packed, latest_ms).null_unless(latest_ms > -NEVER)

    def read_states(self, states: Column, time_ms: int | Ints, names: Sequence[str]) -> GroupValues:
        queries, wanted = Queries.one_per_key(len(states), time_ms), self._wanted_of_states(tuple(names))
        entries, until_ms = list(self._unpacked(states)), np.full(len(states), NEVER)
        reading = self._read(wanted, entries, queries)
        if not self._ageing.isdisjoint(names):
            until_ms = np.where(reading.hits, queries.time_ms + 1, NEVER)
        for (_, served), part, lifetimes in zip(wanted, entries, self._lifetimes, strict=True):
            if served:
                part.timeline.lower_to_next_change(queries, EVENT_LAG_MS, lifetimes, until_ms)
        return GroupValues(reading.features, reading.hits, reading.capped, until_ms=until_ms)

    def _wanted(self, summaries: Mapping[Summary, list[str]], names: Sequence[str]) -> list[_WantedFeatures]:
        wanted = [_WantedFeatures(summary, {}) for summary in summaries]
        for summary, features in wanted:
            for name in filter(names.__contains__, summaries[summary]):
                spec = self._specs[name]
                features.setdefault(self._extents.index(extent_of(spec)), {})[name] = spec
        return wanted

    @cached_property
    def _blanks(self) -> list[SummaryRows]:
        nothing = Timeline(np.zeros(1, np.int64), NO_INTS, NO_INTS)
        return list(
            self._entries(SortedRows(SourceRows.empty(self._group.source), NO_INTS, nothing), self._summaries)
        )

    @cached_property
    def _packer(self) -> Packer:
        return Packer([blank.to_lists().type for blank in self._blanks], bytes(HEAD_BYTES))

    def _unpacked(self, states: Column) -> Iterator[SummaryRows]:
        packed, starts = Layers.of(states)
        lists = self._packer.unpack(packed)
        if len(packed) > len(states):
            lists = [Column.lists(rows.offsets[starts], rows.children[0]) for rows in lists]
        entries = map(SummaryRows.from_lists, self._blanks, lists)
        return map(validated, self._summaries, entries)

    def _entries(self, arranged: SortedRows, summaries: Collection[Summary]) -> Iterator[SummaryRows]:
        exprs = {expr for s in summaries for expr in (*s.of, s.where, s.by) if expr is not None}
        columns = {name: arranged.column(name) for name in names_in(*exprs)}
        values = {
            expr: _without_negative_zero(evaluate(expr, columns, len(arranged.order))) for expr in exprs
        }
        needs_ids = any(summary.family.is_ordered for summary in summaries)
        ids = tuple(arranged.column(name) for name in self._group.source.id if needs_ids)
        return (SummaryRows.of_events(summary, arranged.timeline, values, ids) for summary in summaries)

    def _read(
        self, wanted: Iterable[_WantedFeatures], parts: Iterable[SummaryRows], queries: Queries
    ) -> GroupValues:
        reading = GroupValues({}, np.zeros(len(queries.time_ms), np.bool_))
        timeline = None
        spans: dict[int, Spans] = {}  # Summaries that leave out none of a timeline's rows share them.
        for (summary, features), entries in zip(wanted, parts, strict=True):
            entries, _ = entries.flattened(summary)
            if entries.timeline is not timeline:
                timeline, spans = entries.timeline, {}
            if lacking := tuple(number for number in features if number not in spans):
                spans.update(zip(lacking, timeline.spans(queries, self._reach(lacking)), strict=True))
                for number in lacking:
                    np.logical_or(reading.hits, spans[number].counts, out=reading.hits)
            rows = FamilyRows(summary.family, entries.state, timeline.time_ms)
            for number, specs in features.items():
                window = _WindowFinisher(summary, rows, entries.by, spans[number], queries)
                for name, spec in specs.items():
                    reading.features[name], capped = window.finish(spec)
                    if capped:
                        reading.capped[name] = capped
        return reading


def _without_negative_zero(column: Column) -> Column:
    """Else `min` and `count_distinct` would tell apart two values that are equal."""
    if column.type == FLOAT64:
        return Column(FLOAT64, column.valid, column.values + 0.0)
    children = tuple(map(_without_negative_zero, column.children))
    return Column(column.type, column.valid, column.values, column.offsets, children) if children else column


def _ages(spec: Aggregation) -> bool:
    """Whether the feature changes with every millisecond."""
    return AGGREGATES[spec.function].changes_with_time or bool(spec.aligned and spec.of is None)


class _WindowFinisher:
    """Finishes the features of one summary and extent, by category if they have one, within their caps."""

    def __init__(
        self, summary: Summary, rows: FamilyRows, by: StateColumns, spans: Spans, queries: Queries
    ) -> None:
        self._categories = Categories(spans, by[0], summary.cap) if by else None
        self._over_cap: Bools | None = spans.counts > summary.cap if summary.is_per_event else None
        query_time_ms = queries.time_ms
        if self._categories is not None:
            spans, query_time_ms = self._categories.spans, query_time_ms[self._categories.queries]
            self._over_cap = self._categories.over_cap if self._over_cap is None else self._over_cap
        self._view = WindowView(rows, spans, query_time_ms)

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
        if (too_many := self._over_cap) is not None and too_many.any():
            column, capped = column.null_unless(~too_many), too_many if capped is None else capped | too_many
        return column, 0 if capped is None else int(np.count_nonzero(capped))
