"""One result for each category that a query sees, gathered into a map or a list."""

import numpy as np

from skewless.pipelines.aggregation.windows.sweep import Spans
from skewless.pipelines.columns import NO_INTS, Column, all_true, group_rows, map_of, offsets_of, ranked


class Categories:
    """`spans` has a query for each pair of one of the given `queries` and a category. No category is null.

    A query that sees more than `cap` categories is `crowded`. It gets no pairs, and so costs no memory.
    """

    def __init__(self, spans: Spans, categories: Column, cap: int) -> None:
        ranks, distinct = ranked(categories)
        if len(distinct) <= cap:
            self.over_cap = np.zeros(spans.queries, np.bool_)
            self.spans, self.queries, rows = spans.split(ranks, len(distinct))
        else:
            self.over_cap = spans.only_newest(ranks, len(distinct)).counts > cap
            kept = np.flatnonzero(~self.over_cap)
            fewer = Spans(kept.searchsorted(spans.seen_at), kept.searchsorted(spans.gone_at), len(kept))
            self.spans, places, rows = fewer.split(ranks, len(distinct))
            self.queries = kept[places]
        self._order, self._offsets = group_rows(self.queries, spans.queries)
        self._keys = categories.take(rows[self._order])
        self._counts = self._offsets[1:] - self._offsets[:-1]

    def as_map(self, results: Column) -> Column:
        type, children = map_of(self._keys.type, results.type), (self._keys, results.take(self._order))
        return Column(type, all_true(len(self._counts)), NO_INTS, self._offsets, children)

    def as_list(self, results: Column) -> Column:
        """For categories that are positions. One that has no result is null."""
        positions = self._keys.values
        offsets = offsets_of(np.where(self._counts, np.append(0, positions + 1)[self._offsets[1:]], 0))
        pairs = np.full(offsets[-1], -1)
        pairs[offsets[:-1].repeat(self._counts) + positions] = self._order
        return Column.lists(offsets, results.take(pairs))
