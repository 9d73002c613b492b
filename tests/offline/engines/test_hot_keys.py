import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import skewless
from skewless.offline.lookup import key_routes
from skewless.offline.lookup.history import History
from skewless.offline.samples import labels
from skewless.offline.samples.build import build_samples
from tests.support.engines import backfill_on, samples_on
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
    plan, sizes, answer = write_project(tmp_path, definitions), [], key_routes.KeyRoute.answer

    def measuring(route, part, reply):
        sizes.append(sum(len(part.rows(tag)) for tag in part.tags if tag.startswith("rows/")))
        return answer(route, part, reply)

    monkeypatch.setattr(key_routes.KeyRoute, "answer", measuring)

    table = backfill_on("spill", tmp_path, plan, "s", rows, least_partitions=PARTS).table

    assert table.equals(skewless.backfill(plan, "s", rows))
    assert len(sizes) == PARTS
    assert max(sizes) < 1.7 * EVENTS / PARTS


def test_a_label_that_matches_on_one_hot_value_is_shared_too(tmp_path, monkeypatch):
    rng, sources = np.random.default_rng(0), {}
    for name in ("shows", "buys"):
        keys = np.where(rng.random(EVENTS) < 0.9, 0, rng.integers(5_000, size=EVENTS))
        time_ms = 1_700_000_000_000 + 1000 * rng.integers(EVENTS, size=EVENTS)
        pq.write_table(pa.table({"request_id": np.arange(EVENTS), "k": keys, "t": time_ms}), tmp_path / name)
        columns = {"request_id": "int64", "k": "int64"}
        time = {"column": "t", "unit": "ms"}
        sources[name] = {
            "kind": "events",
            "path": name,
            "format": "parquet",
            "time": time,
            "columns": columns,
        }
    bought = {"source": "buys", "within": "3s", "early": "1s", "match": ["k"], "agg": "count"}
    scene = {
        "request": {"k": "int64"},
        "features": ["k"],
        "impressions": {"source": "shows", "within": "1h"},
        "labels": {"bought": bought, "again": bought | {"after": "bought"}},
    }
    plan = write_project(tmp_path, {"sources": sources, "scenes": {"s": scene}})
    sizes, answer = [], labels._ShuffledJoin.answer

    def measuring(join, part):
        sizes.append(len(part.rows("events")) + len(part.rows("windows").tickets))
        return answer(join, part)

    monkeypatch.setattr(labels._ShuffledJoin, "answer", measuring)

    parts = samples_on("spill", tmp_path, plan, "s", None, 2 * 10**12, least_partitions=PARTS)

    whole = build_samples(plan, "s", History(plan), state=None, until_ms=2 * 10**12)
    assert parts.table.equals(whole.table)
    assert parts.summary["labels"] == whole.summary["labels"]
    assert max(sizes) < 1.7 * 2 * EVENTS / PARTS
