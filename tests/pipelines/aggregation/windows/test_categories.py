import numpy as np

from skewless.pipelines.aggregation.windows.categories import Categories
from skewless.pipelines.aggregation.windows.sweep import Spans
from skewless.pipelines.columns.column import Column


def test_queries_past_the_cap_get_no_pairs():
    """Else a hot key would cost its requests times its categories, for results that are all null."""
    seen_at = np.arange(1000)
    spans = Spans(seen_at, np.full(1000, 1000), 1001)

    categories = Categories(spans, Column.ints(seen_at), cap=2)

    assert sorted(categories.queries.tolist()) == [0, 1, 1]
    assert np.flatnonzero(~categories.over_cap).tolist() == [0, 1, 1000]
