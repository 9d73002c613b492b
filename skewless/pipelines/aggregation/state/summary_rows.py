"""Turns events into the rows of one summary, and those rows into a list for each key."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from skewless.pipelines.aggregation.aggregates import StateColumns
from skewless.pipelines.aggregation.state.summaries import Summary
from skewless.pipelines.aggregation.windows import Timeline
from skewless.pipelines.columns import Column, owner_rows, stable_order
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Expr


@dataclass(frozen=True)
class SummaryRows:
    """The rows of one summary for some keys, sorted by key and time.

    For an ordered family each row is a whole event, even if its value is a list, and `ids` break ties of
    time. For any other family each row is the state of one value, or of several merged values. `by` holds the
    category column, if the summary has one.
    """

    timeline: Timeline
    state: StateColumns
    by: StateColumns = ()
    ids: StateColumns = ()

    @staticmethod
    def of_events(
        summary: Summary, timeline: Timeline, values: Mapping[Expr, Column], ids: StateColumns
    ) -> SummaryRows:
        """Builds rows from the events that pass the summary's filter.

        `values` holds each of the summary's expressions, evaluated in the timeline's order.
        """
        state = tuple(values[expr] for expr in summary.of)
        by = () if summary.by is None else (values[summary.by],)
        entries = SummaryRows(timeline, state, by, ids if summary.family.is_ordered else ())
        conditions = [column.valid for column in (() if summary.is_sequence else state) + by]
        conditions += [] if summary.where is None else [values[summary.where].is_true]
        if not all(condition.all() for condition in conditions):
            entries = entries.take(np.flatnonzero(np.logical_and.reduce(conditions)))
        if summary.family.is_ordered:
            return entries._with_ties_ordered(summary)
        entries, _ = entries.flattened(summary)
        return replace(entries, state=summary.family.state(entries.state, entries.timeline.time_ms))

    def take(self, rows: Ints, timeline: Timeline | None = None) -> SummaryRows:
        taken = (tuple(column.take(rows) for column in part) for part in (self.state, self.by, self.ids))
        return SummaryRows(self.timeline.take(rows) if timeline is None else timeline, *taken)

    def followed_by(self, later: SummaryRows, summary: Summary) -> SummaryRows:
        """Merges in newly ingested rows of the same keys, keeping the order of time."""
        order, timeline = self.timeline.followed_by(later.timeline)
        parts = zip((self.state, self.by, self.ids), (later.state, later.by, later.ids), strict=True)
        joined = (tuple(map(Column.concat, zip(*part, strict=True))) for part in parts)
        return SummaryRows(timeline, *joined).take(order, timeline)._with_ties_ordered(summary)

    def as_one_key(self, summary: Summary) -> SummaryRows:
        """Returns all the rows as those of a single key."""
        time_ms, arrival_ms = self.timeline.time_ms, self.timeline.arrival_ms
        order = stable_order(time_ms)
        timeline = Timeline(np.array([0, len(order)]), time_ms[order], arrival_ms[order])
        return self.take(order, timeline)._with_ties_ordered(summary)

    def flattened(self, summary: Summary) -> tuple[SummaryRows, Ints | None]:
        """Explodes lists into a row for each element that is not null.

        Returns the new rows, and the original row of each, or None in its place if there were no lists.
        """
        entries, parents = self, None
        if self.by and self.by[0].type.kind == "list":
            elements, parents, _ = _elements(self.by[0])
            entries = replace(replace(self, by=()).take(parents), by=(elements,))
        if summary.lists != "whole" and self.state[0].type.kind == "list":
            elements, rows, positions = _elements(entries.state[0])
            by = (Column.ints(positions),) if summary.lists == "positions" else ()
            entries = replace(entries, state=()).take(rows)
            entries = replace(entries, state=(elements,), by=by or entries.by)
            parents = rows if parents is None else parents[rows]
        return entries, parents

    def to_lists(self) -> Column:
        """Returns one list of rows for each key. An arrival is kept as a delay, which packs smaller."""
        time_ms = self.timeline.time_ms
        times = map(Column.ints, (time_ms, self.timeline.arrival_ms - time_ms))
        return Column.lists(
            self.timeline.key_offsets, Column.struct([*times, *self.state, *self.by, *self.ids])
        )

    def from_lists(self, lists: Column) -> SummaryRows:
        """Reverses `to_lists`, for rows that have the same columns as these."""
        time, delay, *columns = lists.children[0].children
        by_at, ids_at = len(self.state), len(self.state) + len(self.by)
        timeline = Timeline(lists.offsets, time.values, time.values + delay.values)
        return SummaryRows(
            timeline, tuple(columns[:by_at]), tuple(columns[by_at:ids_at]), tuple(columns[ids_at:])
        )

    def _with_ties_ordered(self, summary: Summary) -> SummaryRows:
        if not summary.family.is_ordered:
            return self
        order = self.timeline.tie_order(lambda rows: [column.take(rows) for column in self.ids + self.state])
        return self if order is None else self.take(order)


def _elements(lists: Column) -> tuple[Column, Ints, Ints]:
    """Returns the elements that are not null, the row of each, and its position in that row's list."""
    present = np.flatnonzero(lists.children[0].valid)
    rows = owner_rows(lists.offsets)[present]
    return lists.children[0].take(present), rows, present - lists.offsets[rows]
