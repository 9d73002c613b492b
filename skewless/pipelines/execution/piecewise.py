"""Computes a long batch in pieces of rows, so that intermediates stay in the cache and all cores work."""

from collections.abc import Callable, Mapping
from operator import itemgetter

import numpy as np

from skewless.pipelines.columns import Column
from skewless.pipelines.resources import PIECE_ROWS, parallel_map, unfilled

Compute = Callable[[Mapping[str, Column], int], dict[str, Column]]


class ColumnBuilder:
    """Builds columns of `length` rows from runs that threads add in any order.

    A run of a fixed-width type is copied in at once, so that the next piece of work can reuse its memory.
    """

    def __init__(self, length: int) -> None:
        self._length = length
        self._whole: dict[str, Column] = {}
        self._runs: dict[str, list[tuple[int, Column]]] = {}

    def put(self, start: int, columns: Mapping[str, Column]) -> None:
        """Adds a run of each column, starting at row `start`."""
        for name, run in columns.items():
            if not run.type.is_fixed or len(run) == self._length:
                self._runs.setdefault(name, []).append((start, run))
                continue
            if (whole := self._whole.get(name)) is None:
                arrays = unfilled(self._length, np.bool_), unfilled(self._length, run.values.dtype)
                whole = self._whole.setdefault(name, Column(run.type, *arrays))
            whole.values[start : start + len(run)] = run.values
            whole.valid[start : start + len(run)] = run.valid

    def pop(self, name: str) -> Column:
        """Returns a finished column, and forgets it."""
        if name not in self._runs:
            return self._whole.pop(name)
        return Column.concat([run for _, run in sorted(self._runs.pop(name), key=itemgetter(0))])


def in_pieces(compute: Compute, columns: Mapping[str, Column], length: int) -> dict[str, Column]:
    """Returns `compute(columns, length)`, computed in pieces on several threads.

    A row's results must depend on that row alone. Each input and result has either one row or `length` rows.
    """

    def between(start: int, stop: int) -> dict[str, Column]:
        rows = {name: c if len(c) == 1 else c.slice(start, stop) for name, c in columns.items()}
        return compute(rows, stop - start)

    results = between(0, 2)  # Two rows show each result's type, and whether it has one row for all.
    varying, builder = [name for name, column in results.items() if len(column) > 1], ColumnBuilder(length)

    def fill(start: int) -> None:
        piece = between(start, min(start + PIECE_ROWS, length))
        builder.put(start, {name: piece[name] for name in varying})

    parallel_map(fill, range(0, length, PIECE_ROWS), length)
    return results | {name: builder.pop(name) for name in varying}
