"""That the cache changes no answer is shown by the property tests, which serve through it."""

import random
import tracemalloc

import numpy as np
import pytest

import skewless
from skewless.online.serving import runtime
from skewless.online.serving.row_cache import RowCache
from skewless.online.stores.rocks import RocksStore
from skewless.pipelines.columns.packing import join_bytes, split_bytes


@pytest.fixture
def keys_read(monkeypatch):
    keys, get = [], RocksStore.get
    monkeypatch.setattr(RocksStore, "get", lambda store, asked: keys.extend(asked) or get(store, asked))
    return keys


def request(online, keys_read):
    """Each item's clicks, and how many keys of state were read for them."""
    keys_read.clear()
    served = online.request("feed", {"device": "ios"}, {"item": [1, 2, 3]})
    return served.to_arrow()["clicks_1h"].to_pylist(), sum(key.startswith(b"\x01") for key in keys_read)


def test_a_key_is_read_again_only_when_written_or_when_its_window_moves(plan, tmp_path, clock, keys_read):
    with skewless.Online(plan, tmp_path / "state", clock=clock) as online:
        online.ingest("clicks", [{"e": 1, "item": 1, "t": 10}, {"e": 2, "item": 2, "t": 400_000}])
        assert request(online, keys_read) == ([1, 0, 0], 9)
        assert request(online, keys_read) == ([1, 0, 0], 0)
        online.ingest("clicks", [{"e": 3, "item": 3, "t": 20}])
        assert request(online, keys_read) == ([1, 0, 1], 1)
        for clock.now_ms, expected in [
            (400_000, ([1, 0, 1], 0)),
            (400_001, ([1, 1, 1], 1)),
            (3_899_999, ([1, 1, 1], 0)),
            (3_900_000, ([0, 1, 0], 2)),
            (3_899_999, ([1, 1, 1], 2)),
        ]:
            assert request(online, keys_read) == expected


def test_rows_past_the_budget_are_not_kept(plan, tmp_path, clock, keys_read, monkeypatch):
    monkeypatch.setattr(runtime, "_ROW_CACHE_BYTES", 100)
    with skewless.Online(plan, tmp_path / "state", clock=clock) as online:
        assert request(online, keys_read) == request(online, keys_read) == ([0, 0, 0], 9)


@pytest.mark.parametrize("budget_bytes", [20_000, 50_000_000])
def test_a_key_gives_its_last_row_or_none_however_often_it_is_replaced(budget_bytes):
    rng, cache, last, found = random.Random(0), RowCache(budget_bytes), {}, 0
    for _ in range(2000):
        keys = [b"k%d" % rng.randrange(60) for _ in range(3)]
        rows = [rng.randbytes(rng.choice([8, 8, 900])) for _ in keys]
        cache.keep(join_bytes(keys), join_bytes(rows), 0, np.ones(3, np.int64))
        last |= zip(keys, rows, strict=True)
        cached = split_bytes(cache.probe(join_bytes(list(last)), 0).rows)
        assert all(row in (b"", kept) for row, kept in zip(cached, last.values(), strict=True))
        found += sum(map(bool, cached))

    assert found > 2000 * 20


def test_closing_frees_the_caches_at_once(plan, state, clock):
    tracemalloc.start()
    try:
        online = skewless.Online(plan, state, clock=clock)
        held, _ = tracemalloc.get_traced_memory()
        online.close()
        left, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held - left > 200 << 20
