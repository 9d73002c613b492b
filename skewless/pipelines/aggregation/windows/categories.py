"""Computes an aggregate separately for each category, as `by` asks, and gathers the results into a map."""

import numpy as np

from skewless.pipelines.aggregation.windows.sweep import Spans
from skewless.pipelines.columns import NO_INTS, Column, all_true, group_rows, map_of, offsets_of, ranked


class Categories:
    """Splits each query into one query for every category that it sees. No category may be null.

    Attributes:
        spans: The spans over the split queries. Any aggregate can sweep them.
        queries: The original query of each split one.
        over_cap: A mask of the original queries that see more than `cap` categories. They are not split at
            all, and so cost no memory.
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
        """Gathers the split queries' results into one map from category to result for each query."""
        type, children = map_of(self._keys.type, results.type), (self._keys, results.take(self._order))
        return Column(type, all_true(len(self._counts)), NO_INTS, self._offsets, children)

    def as_list(self, results: Column) -> Column:
        """Gathers the results into lists, for categories that are list positions. Gaps are null."""
        positions = self._keys.values
        offsets = offsets_of(np.where(self._counts, np.append(0, positions + 1)[self._offsets[1:]], 0))
        pairs = np.full(offsets[-1], -1)
        pairs[offsets[:-1].repeat(self._counts) + positions] = self._order
        return Column.lists(offsets, results.take(pairs))
