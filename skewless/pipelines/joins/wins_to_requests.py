"""Joins each win to the record of its request, by the call number that both carry."""

from collections.abc import Sequence

import numpy as np

from skewless.pipelines.columns import Column, first_rows, match_codes
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins.tie_breaking import order_by, run_codes


def distinct_wins(call: Ints, index: Ints, content: Sequence[Column]) -> Ints:
    """Returns one row for each call and index, in that order.

    If a win was logged twice, the copy whose values sort last is kept, which prefers a value to a null.
    """
    keys = [Column.ints(call), Column.ints(index)]
    order = order_by(keys, content)
    return order[np.diff(run_codes(keys, order), append=-1) != 0]


def requests_of(win_call: Ints, request_call: Ints) -> Ints:
    """Returns, for each win, the row of its request's record, or -1 if that was lost."""
    request_codes, win_codes, count = match_codes([Column.ints(request_call)], [Column.ints(win_call)])
    return np.append(first_rows(request_codes, count), -1)[win_codes]
