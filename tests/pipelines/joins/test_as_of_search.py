import numpy as np
import pytest

from skewless.pipelines.joins.as_of_search import AsOfIndex


@pytest.mark.parametrize("rows", [0, 1, 5, 200])
def test_searches_agree_with_a_scan(rows):
    rng = np.random.default_rng(rows)
    codes, time_ms = rng.integers(-1, 4, rows), rng.integers(-9, 9, rows)
    probe_codes, probe_ms = rng.integers(-1, 4, 300), rng.integers(-11, 11, 300)
    timeline = AsOfIndex(codes, 4, time_ms)

    latest, following = [], []
    for code, time in zip(probe_codes, probe_ms, strict=True):
        own = [row for row in reversed(range(rows)) if codes[row] == code >= 0]
        latest.append(max((row for row in own if time_ms[row] <= time), key=time_ms.item, default=-1))
        following.append(min((row for row in own if time_ms[row] > time), key=time_ms.item, default=-1))

    assert timeline.latest(probe_codes, probe_ms).tolist() == latest
    assert timeline.next(probe_codes, probe_ms).tolist() == following
