"""One result for each category that a query sees, gathered into a map or a list."""

import numpy as np

from skewless.pipelines.column import NO_INTS, Column, all_true, offsets_of
from skewless.pipelines.datatypes import map_of
from skewless.pipelines.grouping import group_rows
from skewless.pipelines.ordering import ranked
from skewless.pipelines.windows.spans import Spans


class Categories:
    """`spans` has a query for each pair of one of the given `queries` and a category. No category is null."""

    def __init__(self, spans: Spans, categories: Column) -> None:
        ranks, distinct = ranked(categories)
        self.spans, self.queries, rows = spans.split(ranks, len(distinct))
        self._order, self._offsets = group_rows(self.queries, spans.queries)
        self._keys = categories.take(rows[self._order])
        self.counts = self._offsets[1:] - self._offsets[:-1]

    def as_map(self, results: Column) -> Column:
        type, children = map_of(self._keys.type, results.type), (self._keys, results.take(self._order))
        return Column(type, all_true(len(self.counts)), NO_INTS, self._offsets, children)

    def as_list(self, results: Column) -> Column:
        """For categories that are positions. One that has no result is null."""
        positions = self._keys.values
        offsets = offsets_of(np.where(self.counts, np.append(0, positions + 1)[self._offsets[1:]], 0))
        pairs = np.full(offsets[-1], -1)
        pairs[offsets[:-1].repeat(self.counts) + positions] = self._order
        return Column.lists(offsets, results.take(pairs))
