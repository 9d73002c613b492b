import numpy as np
import pytest

from skewless.pipelines.aggregation.windows.pick_sweeps import greatest, top_rows
from skewless.pipelines.aggregation.windows.sweep import Spans


@pytest.mark.parametrize("queries", [1, 7, 8192, 30_000])
def test_the_greatest_score_holds_over_spans_of_any_length(queries):
    rng = np.random.default_rng(queries)
    seen_at, gone_at = rng.integers(queries + 1, size=(2, 60))
    scores = rng.integers(1000, size=60)
    expected = np.full(queries, -1)
    for start, stop, score in zip(seen_at, gone_at, scores, strict=True):
        expected[start:stop] = np.maximum(expected[start:stop], score)

    assert greatest(Spans(seen_at, gone_at, queries), scores, -1).tolist() == expected.tolist()


@pytest.mark.parametrize("rows", [63, 64, 4096, 300_000])
def test_the_newest_rows_are_found_across_wide_gaps(rows):
    rng = np.random.default_rng(rows)
    counting = np.sort(rng.choice(rows, 5, replace=False))
    gone_at = np.zeros(rows, np.int64)
    gone_at[counting] = 1

    assert top_rows(Spans(np.zeros(rows, np.int64), gone_at, 1), 9).rows.tolist() == counting[::-1].tolist()
