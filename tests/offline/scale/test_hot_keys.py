import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import skewless
from skewless.offline.scale import routes
from tests.support.engines import backfill_on
from tests.support.projects import write_project

EVENTS, PARTS = 60_000, 12


@pytest.mark.parametrize("key", [["k"], []], ids=["a_third_on_one_key", "global"])
def test_no_task_gets_much_more_than_its_share(tmp_path, monkeypatch, key):
    rng = np.random.default_rng(0)
    keys = np.where(rng.random(EVENTS) < 1 / 3, 0, rng.integers(5_000, size=EVENTS))
    time_ms = 1_700_000_000_000 + rng.integers(10**9, size=EVENTS)
    pq.write_table(pa.table({"k": keys, "t": time_ms, "v": rng.random(EVENTS)}), tmp_path / "events.parquet")
    rows = pa.table({"k": keys[::5], "request_time": time_ms[::5]})
    source = {
        "kind": "events",
        "path": "events.parquet",
        "time": {"column": "t", "unit": "ms"},
        "delay": "1h",
    }
    features = {"total": {"agg": "sum", "of": "v", "windows": ["1d", "all"]}}
    definitions = {
        "sources": {"events": source | {"columns": {"k": "int64", "v": "float64"}}},
        "groups": {"g": {"source": "events", "key": key, "features": features}},
        "scenes": {"s": {"request": {"k": "int64"}, "features": ["total_1d", "total_all"]}},
    }
    plan, sizes, answer = write_project(tmp_path, definitions), [], routes.Route.answer

    def measuring(route, part, reply):
        sizes.append(sum(len(part.table(tag)) for tag in part.tags if tag.startswith("rows/")))
        return answer(route, part, reply)

    monkeypatch.setattr(routes.Route, "answer", measuring)

    table = backfill_on("spill", tmp_path, plan, "s", rows, least_parts=PARTS).table

    assert table.equals(skewless.backfill(plan, "s", rows))
    assert len(sizes) == PARTS
    assert max(sizes) < 1.7 * EVENTS / PARTS
