"""Matches the rows of two sides one to one, by a key that may repeat.

The nth row with a key on one side matches the nth row with that key on the other. A null matches nothing.

>>> matching_rows([Column.ints(np.array([7, 7, 9]))], [Column.ints(np.array([9, 7]))]).tolist()
[1, -1, 0]
"""

from collections.abc import Sequence

import numpy as np

from skewless.pipelines.columns.column import Column
from skewless.pipelines.columns.grouping import group_rows, match_codes
from skewless.pipelines.jit import Ints


def matching_rows(keys: Sequence[Column], others: Sequence[Column]) -> Ints:
    """Returns, for each row of `keys`, the row of `others` that it matches, or -1."""
    codes, other_codes, count = match_codes(keys, others)
    order, offsets = group_rows(codes, count)
    other_order, other_offsets = group_rows(other_codes, count)
    places = np.arange(len(order)) + (other_offsets - offsets)[codes[order]]
    has_match = places < other_offsets[codes[order] + 1]
    matches = np.full(len(codes), -1)
    matches[order[has_match]] = other_order[places[has_match]]
    return matches


def matched_pairs(keys: Sequence[Column], others: Sequence[Column]) -> tuple[Ints, Ints]:
    """Returns the rows of `keys` that have a match, in order, and the rows of `others` that they match."""
    matches = matching_rows(keys, others)
    rows = np.flatnonzero(matches >= 0)
    return rows, matches[rows]


def unmatched_rows(values: Column, known: Column) -> Ints:
    """Returns the rows of `values` that match no row of `known`, in order."""
    return np.flatnonzero(matching_rows([values], [known]) < 0)
