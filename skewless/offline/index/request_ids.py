"""Finds where else some requests occur, by the hashes of their ids, without reading the rows again."""

from collections.abc import Callable, Iterable

import numpy as np

from skewless.offline.engines import concat_rows, take_rows
from skewless.offline.index.cache import Arrays
from skewless.pipelines.columns import NO_INTS
from skewless.pipelines.jit import Bools, Ints

IdTable = tuple[Ints, Callable[[], Arrays]]
"""Sorted hashes of request ids, and a function that loads further columns for them."""


def is_among(ids: Ints, ordered: Ints) -> Bools:
    """Marks the ids that are in a sorted array."""
    if not len(ordered):
        return np.zeros(len(ids), np.bool_)
    return ordered.take(ordered.searchsorted(ids), mode="clip") == ids


class IdSearch:
    """Searches tables that have so many `columns` besides the ids.

    It keeps its last answer, so that after a search for a week, one for each of its days reads nothing.
    """

    def __init__(self, tables: Callable[[], Iterable[IdTable]], columns: int) -> None:
        self._tables, self._nothing = tables, [NO_INTS] * (1 + columns)
        self._asked, self._found = NO_INTS, self._nothing

    def rows_of(self, wanted: Ints) -> list[Ints]:
        """Returns the ids and the columns of every row whose id is among the `wanted`, which are sorted."""
        if not is_among(wanted, self._asked).all():
            found = [
                take_rows([ids, *columns()], rows)
                for ids, columns in self._tables()
                if len(rows := np.flatnonzero(is_among(ids, wanted)))
            ]
            self._asked, self._found = wanted, concat_rows([self._nothing, *found])
        return take_rows(self._found, np.flatnonzero(is_among(self._found[0], wanted)))
