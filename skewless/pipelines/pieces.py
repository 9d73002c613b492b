"""Computes columns a run of rows at a time, so that intermediates stay in the cache and all cores work."""

from collections.abc import Callable, Mapping

import numpy as np

from skewless.pipelines.column import Column
from skewless.pipelines.threads import PIECE_ROWS, each

Compute = Callable[[Mapping[str, Column], int], dict[str, Column]]


def in_pieces(compute: Compute, columns: Mapping[str, Column], length: int) -> dict[str, Column]:
    """`compute(columns, length)`, where a row's results depend on that row alone.

    Each column, given or computed, has one row or all of them.
    """

    def between(start: int, stop: int) -> dict[str, Column]:
        rows = {name: c if len(c) == 1 else c.slice(start, stop) for name, c in columns.items()}
        return compute(rows, stop - start)

    results = between(0, 2)  # Two rows show each result's type, and whether it has one row for all.
    varying = {name: column for name, column in results.items() if len(column) > 1}
    fixed = {name: _unfilled(column, length) for name, column in varying.items() if column.type.is_fixed}

    def fill(start: int) -> dict[str, Column]:
        stop = min(start + PIECE_ROWS, length)
        piece = between(start, stop)
        for name, column in fixed.items():
            column.values[start:stop], column.valid[start:stop] = piece[name].values, piece[name].valid
        return {name: piece[name] for name in varying if name not in fixed}

    rest = each(fill, range(0, length, PIECE_ROWS), length)
    return results | fixed | {name: Column.concat([p.pop(name) for p in rest]) for name in list(rest[0])}


def _unfilled(like: Column, length: int) -> Column:
    return Column(like.type, np.empty(length, np.bool_), np.empty(length, like.values.dtype))
