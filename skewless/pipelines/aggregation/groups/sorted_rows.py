"""Sorts a source's rows by key and time, as a group's engine needs them, without copying their columns."""

from dataclasses import dataclass

from skewless.pipelines.aggregation.windows import Timeline, by_key_and_time
from skewless.pipelines.columns import Column
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import SourceRows


@dataclass(frozen=True)
class SortedRows:
    """A sorted view of `rows`. `order` lists the rows that it includes, and `timeline` has their times."""

    rows: SourceRows
    order: Ints
    timeline: Timeline

    def column(self, name: str) -> Column:
        """Returns one column in sorted order."""
        return self.rows.columns[name].take(self.order)


def sort_rows(rows: SourceRows, codes: Ints, count: int) -> SortedRows:
    """Sorts rows by key and time. `codes` numbers each row's key, and rows of code -1 are left out."""
    return rows_in_order(rows, *by_key_and_time(codes, count, rows.time_ms))


def rows_in_order(rows: SourceRows, order: Ints, key_offsets: Ints) -> SortedRows:
    """Builds the sorted view from an `order` that is already known."""
    time_ms = rows.time_ms.take(order)
    arrival_ms = time_ms if rows.arrival_ms is rows.time_ms else rows.arrival_ms.take(order)
    commit = None if rows.commit is None else rows.commit.take(order)
    return SortedRows(rows, order, Timeline(key_offsets, time_ms, arrival_ms, commit))
