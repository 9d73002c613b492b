"""A stored value whose layout is whole, but in which one number is wrong."""

import numpy as np
import pytest

from skewless.errors import StateError
from skewless.pipelines.aggregation.groups.by_source_kind import group_engine
from skewless.pipelines.aggregation.groups.sorted_rows import sort_rows
from skewless.pipelines.columns.packing import join_bytes
from skewless.pipelines.intake.source_intake import source_rows
from tests.support.projects import write_project

SOURCE = {"kind": "events", "time": {"column": "t", "unit": "s"}, "columns": {"v": "list<float64>"}}
ROWS = [{"t": 1, "v": [1.5, 2.5]}, {"t": 1000, "v": [3.5]}]
NOW_MS = 2_000_000


@pytest.mark.parametrize(
    ("feature", "numbers", "wrong"),
    [
        ({"agg": "approx_quantiles", "quantiles": [0.5]}, lambda entries: entries.state[1].values, -5),
        ({"agg": "mean"}, lambda entries: entries.state[0].values, 2**62),
        ({"agg": "kurtosis"}, lambda entries: entries.state[4].values.view(np.int32), -(2**30)),
        ({"agg": "vector_mean"}, lambda entries: entries.by[0].values, -9),
        ({"agg": "vector_mean"}, lambda entries: entries.by[0].values, 2**40),
        ({"agg": "count_distinct"}, lambda entries: entries.state[0].valid, False),
        ({"agg": "sum"}, lambda entries: entries.timeline.time_ms, NOW_MS),
    ],
    ids=["negative count", "huge count", "exponent", "negative place", "huge place", "null", "order"],
)
def test_it_is_refused_before_a_kernel_trusts_it(tmp_path, feature, numbers, wrong):
    group = {"source": "s", "key": [], "features": {"f": {"of": "v", "windows": ["1h"], **feature}}}
    plan = write_project(tmp_path, {"sources": {"s": SOURCE}, "groups": {"g": group}})
    engine, rows = group_engine(plan.groups["g"]), source_rows(plan.source("s"), ROWS).rows
    state = engine.merge(join_bytes([None]), sort_rows(rows, np.zeros(2, np.int64), 1), NOW_MS)
    assert engine.read_states(state, NOW_MS, ["f_1h"]).features["f_1h"].valid.all()

    (entries,) = engine._codec.decode(state)
    numbers(entries)[0] = wrong
    with pytest.raises(StateError, match="a stored value is damaged"):
        engine.read_states(engine._codec.encode([entries]), NOW_MS, ["f_1h"])
