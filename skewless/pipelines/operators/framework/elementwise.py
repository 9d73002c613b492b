"""Applies an operator on scalars to each element of lists."""

from collections.abc import Callable

import numpy as np

from skewless.pipelines.columns import Column, element_rows, offsets_of, owner_rows
from skewless.pipelines.jit import Ints
from skewless.pipelines.operators.framework.broadcasting import row_count, rows_of


def over_elements(function: Callable[..., Column], handles_null: bool, *columns: Column) -> Column:
    """Applies `function` to the elements of the list operands, position by position.

    A scalar operand is used with every element. Lists of unequal length give null.
    """
    first, *others = lists = [column for column in columns if column.children]
    scalars = [column for column in columns if not column.children]
    if not others and all(len(scalar) == 1 and scalar.valid[0] for scalar in scalars):
        operands = [first.children[0] if column is first else column for column in columns]
        return Column.lists(first.offsets, function(*operands), first.valid)
    valid = np.ones(row_count(*columns), np.bool_)
    for column in lists if handles_null else columns:
        valid &= column.valid
    for other in others:
        valid &= other.lengths == first.lengths
    offsets = offsets_of(first.lengths * valid)
    return Column.lists(offsets, function(*(_per_element(column, offsets) for column in columns)), valid)


def _per_element(column: Column, offsets: Ints) -> Column:
    if not column.children:
        return column if len(column) == 1 else column.take(owner_rows(offsets))
    if np.array_equal(column.offsets, offsets):
        return column.children[0]
    return column.children[0].take(element_rows(column.offsets, rows_of(column, len(offsets) - 1), offsets))
