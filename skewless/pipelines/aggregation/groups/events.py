"""The engine for a group of windowed aggregates over a source of events."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from skewless.pipelines.aggregation.aggregates import AGGREGATES, FamilyRows, StateColumns, WindowView
from skewless.pipelines.aggregation.groups.interface import GroupValues
from skewless.pipelines.aggregation.groups.sorted_rows import SortedRows
from skewless.pipelines.aggregation.state import (
    Layers,
    StateCodec,
    Summary,
    SummaryRows,
    compact,
    extent_of,
    summaries_of,
)
from skewless.pipelines.aggregation.windows import (
    EVENT_LAG_MS,
    NEVER,
    Categories,
    Queries,
    Spans,
    Timeline,
    WindowEdges,
)
from skewless.pipelines.columns import FLOAT64, NO_INTS, Column, append_to_rows
from skewless.pipelines.execution import evaluate
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Aggregation, Group, SourceRows, names_in


class _WantedFeatures(NamedTuple):
    """The features to compute from one summary, grouped by the number of their extent."""

    summary: Summary
    features: dict[int, dict[str, Aggregation]]


class EventGroup:
    """Implements `GroupEngine` for events. A key's state holds a list of rows for each of the summaries."""

    def __init__(self, group: Group) -> None:
        self._group = group
        self._specs = {name: spec for name, spec in group.features.items() if isinstance(spec, Aggregation)}
        self._extents = list(dict.fromkeys(map(extent_of, self._specs.values())))
        self._summaries = summaries_of(group, group.features)
        self._edges_of_summaries = [WindowEdges(summary.extents, EVENT_LAG_MS) for summary in self._summaries]
        self._wanted_of_rows = cache(lambda names: self._wanted(summaries_of(group, names), names))
        self._wanted_of_states = cache(partial(self._wanted, self._summaries))
        self._edges = cache(lambda numbers: WindowEdges([self._extents[n] for n in numbers], EVENT_LAG_MS))
        self._time_dependent = {name for name, spec in self._specs.items() if _changes_with_time(spec)}

    def check(self, rows: SourceRows) -> None:
        """Accepts any rows, since events cannot contradict each other."""

    def read_rows(
        self, sorted_rows: SortedRows, queries: Queries, names: Sequence[str], earlier: Column | None = None
    ) -> GroupValues:
        if earlier is not None:
            return self._read(
                self._wanted_of_states(tuple(names)), self._stored_and_new(earlier, sorted_rows), queries
            )
        wanted = self._wanted_of_rows(tuple(names))
        return self._read(
            wanted, self._summary_rows(sorted_rows, [summary for summary, _ in wanted]), queries
        )

    def merge(self, states: Column, sorted_rows: SortedRows, now_ms: int) -> Column:
        keep_layers = Layers.of(states).have_room_for(sorted_rows.timeline)
        merged = self._compacted_states(
            self._stored_and_new(states.null_unless(~keep_layers), sorted_rows), now_ms
        )
        return (
            append_to_rows(states.null_unless(keep_layers), np.arange(len(states)), merged)
            if keep_layers.any()
            else merged
        )

    def combine(self, states: Column, now_ms: int) -> Column:
        return self._compacted_states(
            map(SummaryRows.as_one_key, self._codec.decode(states), self._summaries), now_ms
        )

    def _stored_and_new(self, states: Column, sorted_rows: SortedRows) -> Iterator[SummaryRows]:
        """Returns each summary's stored rows, with the new events merged in by time."""
        new = self._summary_rows(sorted_rows, self._summaries)
        return map(SummaryRows.followed_by, self._codec.decode(states), new, self._summaries)

    def _compacted_states(self, entries: Iterable[SummaryRows], now_ms: int) -> Column:
        return self._codec.encode(
            [compact(*pair, now_ms) for pair in zip(self._summaries, entries, strict=True)]
        )

    def read_states(self, states: Column, time_ms: int | Ints, names: Sequence[str]) -> GroupValues:
        queries, wanted = Queries.one_per_key(len(states), time_ms), self._wanted_of_states(tuple(names))
        entries, until_ms = list(self._codec.decode(states)), np.full(len(states), NEVER)
        reading = self._read(wanted, entries, queries)
        if not self._time_dependent.isdisjoint(names):
            until_ms = np.where(reading.hits, queries.time_ms + 1, NEVER)
        for (_, served), part, edges in zip(wanted, entries, self._edges_of_summaries, strict=True):
            if served:
                part.timeline.lower_to_next_change(queries, edges, until_ms)
        return GroupValues(reading.features, reading.hits, reading.capped, until_ms=until_ms)

    def _wanted(self, summaries: Mapping[Summary, list[str]], names: Sequence[str]) -> list[_WantedFeatures]:
        wanted = [_WantedFeatures(summary, {}) for summary in summaries]
        for summary, features in wanted:
            for name in filter(names.__contains__, summaries[summary]):
                spec = self._specs[name]
                features.setdefault(self._extents.index(extent_of(spec)), {})[name] = spec
        return wanted

    @cached_property
    def _codec(self) -> StateCodec:
        timeline = Timeline(np.zeros(1, np.int64), NO_INTS, NO_INTS)
        no_rows = SortedRows(SourceRows.empty(self._group.source), NO_INTS, timeline)
        return StateCodec(self._summaries, self._summary_rows(no_rows, self._summaries))

    def _summary_rows(self, sorted_rows: SortedRows, summaries: Collection[Summary]) -> Iterator[SummaryRows]:
        """Evaluates the summaries' expressions on the events, and returns each summary's rows."""
        exprs = {expr for s in summaries for expr in (*s.of, s.where, s.by) if expr is not None}
        columns = {name: sorted_rows.column(name) for name in names_in(*exprs)}
        values = {
            expr: _without_negative_zero(evaluate(expr, columns, len(sorted_rows.order))) for expr in exprs
        }
        needs_ids = any(summary.family.is_ordered for summary in summaries)
        ids = tuple(sorted_rows.column(name) for name in self._group.source.id if needs_ids)
        return (SummaryRows.of_events(summary, sorted_rows.timeline, values, ids) for summary in summaries)

    def _read(
        self, wanted: Iterable[_WantedFeatures], parts: Iterable[SummaryRows], queries: Queries
    ) -> GroupValues:
        """Runs the window sweep: finds the spans for each summary and window, and finishes its features."""
        reading = GroupValues({}, np.zeros(len(queries.time_ms), np.bool_))
        timeline = None
        spans: dict[int, Spans] = {}  # Reused by the next summary if it has the same timeline.
        for (summary, features), entries in zip(wanted, parts, strict=True):
            entries, _ = entries.flattened(summary)
            if entries.timeline is not timeline:
                timeline, spans = entries.timeline, {}
            if lacking := tuple(number for number in features if number not in spans):
                spans.update(zip(lacking, timeline.spans(queries, self._edges(lacking)), strict=True))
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
    """Replaces -0.0 with 0.0, so that `min` and `count_distinct` treat the two as one value."""
    if column.type == FLOAT64:
        return Column(FLOAT64, column.valid, column.values + 0.0)
    children = tuple(map(_without_negative_zero, column.children))
    return Column(column.type, column.valid, column.values, column.offsets, children) if children else column


def _changes_with_time(spec: Aggregation) -> bool:
    """Returns whether the feature changes every millisecond, as an age does."""
    return AGGREGATES[spec.function].changes_with_time or bool(spec.aligned and spec.of is None)


class _WindowFinisher:
    """Computes the features that share one summary and one window, applying `by` and the caps."""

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
        """Returns the feature, and the number of queries in which a cap made all or part of it null."""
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
