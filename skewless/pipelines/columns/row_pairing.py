"""Pairs the rows of two sides by a key that may repeat."""

from collections.abc import Sequence

import numpy as np

from skewless.pipelines.columns.column import Column
from skewless.pipelines.columns.grouping import group_rows, match_codes
from skewless.pipelines.jit import Ints


def matching_rows(keys: Sequence[Column], others: Sequence[Column]) -> Ints:
    """For each row of `keys`, an equal row of `others` that no earlier one has taken, or -1.

    So a key's nth row meets its nth. A null meets nothing.
    """
    codes, other_codes, count = match_codes(keys, others)
    order, offsets = group_rows(codes, count)
    other_order, other_offsets = group_rows(other_codes, count)
    places = np.arange(len(order)) + (other_offsets - offsets)[codes[order]]
    has_partner = places < other_offsets[codes[order] + 1]
    partners = np.full(len(codes), -1)
    partners[order[has_partner]] = other_order[places[has_partner]]
    return partners


def matched_pairs(keys: Sequence[Column], others: Sequence[Column]) -> tuple[Ints, Ints]:
    """The rows of `keys` that have a partner, in order, and those partners."""
    partners = matching_rows(keys, others)
    rows = np.flatnonzero(partners >= 0)
    return rows, partners[rows]


def unmatched_rows(values: Column, known: Column) -> Ints:
    """The rows of `values` that are left, in order, once each of `known` has taken away one equal to it."""
    return np.flatnonzero(matching_rows([values], [known]) < 0)
