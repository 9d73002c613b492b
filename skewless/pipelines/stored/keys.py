"""A group's keys, and a source's rows arranged by them."""

from collections.abc import Mapping, Sequence

import numpy as np

from skewless.pipelines.column import Column
from skewless.pipelines.kernel import Ints
from skewless.pipelines.source_rows import SourceRows
from skewless.pipelines.stored.contract import Arranged
from skewless.pipelines.windows.timeline import Timeline, by_key_and_time


def key_columns(names: Sequence[str], columns: Mapping[str, Column], length: int) -> list[Column]:
    """A global group has no key columns; all of its rows get the same key, 0."""
    return [columns[name].broadcast(length) for name in names] or [Column.ints(np.zeros(length, np.int64))]


def arrange(rows: SourceRows, codes: Ints, count: int) -> Arranged:
    """`codes` numbers each row's key. Rows of -1 are left out."""
    return in_order(rows, *by_key_and_time(codes, count, rows.time_ms))


def in_order(rows: SourceRows, order: Ints, key_offsets: Ints) -> Arranged:
    time_ms = rows.time_ms.take(order)
    arrival_ms = time_ms if rows.arrival_ms is rows.time_ms else rows.arrival_ms.take(order)
    commit = None if rows.commit is None else rows.commit.take(order)
    return Arranged(rows, order, Timeline(key_offsets, time_ms, arrival_ms, commit))
