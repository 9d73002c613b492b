"""Helps operators read operands that have either one row or the batch's length, without copying the one row.

A constant, or a column of the request, has one row that stands for every candidate.
"""

import numpy as np

from skewless.pipelines.columns import Column
from skewless.pipelines.jit import Bools, Ints, index, inline


def row_count(*columns: Column) -> int:
    """Returns the length of an operator's result on these operands."""
    for column in columns:
        if len(column.valid) != 1:
            return len(column.valid)
    return 1


@inline
def row_in(valid: Bools, row: int) -> int:
    """Returns the operand's row for batch row `row`, which is 0 if it has one row. `valid` is its flags."""
    return row * (len(valid) > 1)


@inline
def bounds_in(valid: Bools, offsets: Ints, row: int) -> tuple[int, int]:
    """Returns where the operand's bytes or elements for batch row `row` start and stop."""
    at = row_in(valid, row)
    return offsets[index(at)], offsets[index(at + 1)]


def rows_of(column: Column, count: int) -> Ints:
    """Returns `row_in` for each of `count` batch rows."""
    return np.arange(count) if len(column) == count else np.zeros(count, np.int64)


def broadcast_lists(lists: Column, other: Column) -> Column:
    """Returns `lists` at the length of the result, with null wherever `other` is null."""
    count = row_count(lists, other)
    return lists.broadcast(count).null_unless(np.broadcast_to(other.valid, count))
