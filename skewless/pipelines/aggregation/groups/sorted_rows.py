"""A group's keys, and a source's rows arranged by them."""

from skewless.pipelines.aggregation.groups.interface import SortedRows
from skewless.pipelines.aggregation.windows import Timeline, by_key_and_time
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import SourceRows


def sort_rows(rows: SourceRows, codes: Ints, count: int) -> SortedRows:
    """`codes` numbers each row's key. Rows of -1 are left out."""
    return rows_in_order(rows, *by_key_and_time(codes, count, rows.time_ms))


def rows_in_order(rows: SourceRows, order: Ints, key_offsets: Ints) -> SortedRows:
    time_ms = rows.time_ms.take(order)
    arrival_ms = time_ms if rows.arrival_ms is rows.time_ms else rows.arrival_ms.take(order)
    commit = None if rows.commit is None else rows.commit.take(order)
    return SortedRows(rows, order, Timeline(key_offsets, time_ms, arrival_ms, commit))
