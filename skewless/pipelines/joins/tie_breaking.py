"""Sorts rows so that ties are broken by their content, and never by their place in a file."""

from collections.abc import Sequence

import numpy as np

from skewless.pipelines.columns import Column, group_codes, offsets_of, sort_order
from skewless.pipelines.jit import Ints


def order_by(keys: Sequence[Column], content: Sequence[Column]) -> Ints:
    """Returns the order by `keys` and then by `content`. Only tied rows have their content compared."""
    order = sort_order(keys)
    runs = run_codes(keys, order)
    tied = np.flatnonzero(np.bincount(runs)[runs] > 1)
    if len(tied):
        rows = order[tied]
        order[tied] = rows[sort_order([Column.ints(runs[tied]), *(column.take(rows) for column in content)])]
    return order


def run_codes(keys: Sequence[Column], order: Ints) -> Ints:
    """Numbers the runs of equal `keys` among rows in the sorted `order`. A null equals a null."""
    starts_run = np.zeros(len(order), np.bool_)
    for key in keys:
        words = (key.words if key.type.is_fixed else group_codes([key])[0])[order]
        valid = key.valid[order]
        starts_run[1:] |= (valid[1:] != valid[:-1]) | (valid[1:] & (words[1:] != words[:-1]))
    return np.cumsum(starts_run)


def places_in_runs(runs: Ints) -> Ints:
    """Returns, for each row, how many rows of its run come before it."""
    return np.arange(len(runs)) - offsets_of(np.bincount(runs))[runs]
