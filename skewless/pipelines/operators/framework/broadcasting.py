"""Operands have one row or the batch's length. These read either kind without copying the single row."""

import numpy as np

from skewless.pipelines.columns import Column
from skewless.pipelines.jit import Bools, Ints, index, inline


def row_count(*columns: Column) -> int:
    """The length of a result."""
    for column in columns:
        if len(column.valid) != 1:
            return len(column.valid)
    return 1


@inline
def row_in(valid: Bools, row: int) -> int:
    """Where the operand with these flags keeps `row`."""
    return row * (len(valid) > 1)


@inline
def bounds_in(valid: Bools, offsets: Ints, row: int) -> tuple[int, int]:
    """Where the bytes or elements of `row` start and stop."""
    at = row_in(valid, row)
    return offsets[index(at)], offsets[index(at + 1)]


def rows_of(column: Column, count: int) -> Ints:
    """`row_in` for each of `count` rows."""
    return np.arange(count) if len(column) == count else np.zeros(count, np.int64)


def broadcast_lists(lists: Column, other: Column) -> Column:
    """`lists` at the result's length, and null wherever `other` is."""
    count = row_count(lists, other)
    return lists.broadcast(count).null_unless(np.broadcast_to(other.valid, count))
