"""Pairs the rows of two sides by a key that may repeat."""

from collections.abc import Sequence

import numpy as np

from skewless.pipelines.column import Column
from skewless.pipelines.grouping import group_rows, match_codes
from skewless.pipelines.kernel import Ints


def paired(left: Sequence[Column], right: Sequence[Column]) -> tuple[Ints, Ints]:
    """The rows of each pair, in the left's order. A key's nth row meets its nth; a null meets nothing."""
    left_codes, right_codes, count = match_codes(left, right)
    left_rows, left_offsets = group_rows(left_codes, count)
    right_rows, right_offsets = group_rows(right_codes, count)
    codes = left_codes[left_rows]
    places = np.arange(len(left_rows)) - left_offsets[codes] + right_offsets[codes]
    met = np.flatnonzero(places < right_offsets[codes + 1])
    met = met[np.argsort(left_rows[met])]
    return left_rows[met], right_rows[places[met]]
