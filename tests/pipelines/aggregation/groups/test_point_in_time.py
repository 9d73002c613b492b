import numpy as np
import pytest

from skewless.pipelines.aggregation.aggregates.registry import aggregation
from skewless.pipelines.aggregation.groups.point_in_time import read_as_of
from skewless.pipelines.columns.column import Column
from skewless.pipelines.columns.datatypes import INT64
from skewless.pipelines.specs.definitions import Group, Lookup, Source, SourceColumn, TimeColumn, Window
from skewless.pipelines.specs.expressions import Ref
from skewless.pipelines.specs.source_rows import SourceRows
from tests.support.columns import values_of

COLUMNS = {"k": SourceColumn(INT64), "v": SourceColumn(INT64)}


@pytest.mark.parametrize("kind", ["events", "table"])
def test_many_pieces_and_pins_out_of_order_give_each_request_its_own_answer(kind):
    rng, count = np.random.default_rng(0), 300_000
    keys, values, times = rng.zipf(1.3, count) % 5000, rng.integers(10**9, size=count), rng.permutation(count)
    commits = (times + rng.integers(9000, size=count)) // 1000
    rows = SourceRows({"k": Column.ints(keys), "v": Column.ints(values)}, times, times, commit=commits)
    asked, at_ms = rng.zipf(1.3, 150_000) % 6000, rng.integers(count, size=150_000)
    pins = at_ms // 1000 + rng.integers(3, size=len(at_ms))
    feature = (
        aggregation("last", Window(50_000), of=Ref("v", INT64)) if kind == "events" else Lookup("v", INT64)
    )
    group = Group("g", Source("s", kind, COLUMNS, TimeColumn("t")), ("k",), ("k",), {"f": feature}, 50_000)

    found = values_of(read_as_of(group, ["f"], rows, [Column.ints(asked)], at_ms, pins).features["f"])

    for row in rng.integers(len(asked), size=300):
        in_window = (at_ms[row] - 50_000 <= times) & (times < at_ms[row] + (kind == "table"))
        seen = np.flatnonzero(in_window & (keys == asked[row]) & (commits <= pins[row]))
        assert found[row] == (values[seen[times[seen].argmax()]] if len(seen) else None)
