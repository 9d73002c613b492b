"""A request with logging on, against the least that any lookup must do: one batched read."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
from rocksdict import Options, Rdict

import skewless
from benchmarks.harness import Contest, load_project, scaled
from skewless.clock import wall_clock_ms

CANDIDATES = 200
FEATURES = [f"f{number}" for number in range(50)]

DEFINITIONS = {
    "sources": {
        "items": {"kind": "table", "columns": {"item": "int64"} | dict.fromkeys(FEATURES, "float64")}
    },
    "groups": {
        "g": {"source": "items", "key": ["item"], "features": {name: {"column": name} for name in FEATURES}}
    },
    "scenes": {"s": {"request": {"user": "string"}, "candidate": {"item": "int64"}, "features": FEATURES}},
}


def items_and_slates(scale: float, requests: int) -> tuple[pa.Table, list[list[int]]]:
    """The table, and each request's candidates."""
    rng, item_count = np.random.default_rng(0), max(CANDIDATES, scaled(5000, scale))
    values = rng.normal(size=(item_count, len(FEATURES)))
    items = pa.table({"item": np.arange(item_count), **dict(zip(FEATURES, values.T, strict=True))})
    return items, [rng.choice(item_count, CANDIDATES, replace=False).tolist() for _ in range(requests)]


def warm_then_cold(
    folder: Path, items: pa.Table, target: float
) -> Iterator[tuple[str, skewless.Online, float | None]]:
    """Each task, with its server and target. Under a clock that runs backwards, no cached row holds."""
    (project := folder / "project").mkdir()
    plan, state = load_project(project, DEFINITIONS), folder / "state"
    with skewless.Online(plan, state) as online:
        online.ingest("items", items)
    warm = f"One request: {CANDIDATES} of {len(items):,} candidates, {len(FEATURES)} table features"
    backwards = count(wall_clock_ms() + 10**7, -1).__next__
    for task, clock, aim in (warm, None, target), ("The same, cold: no row is cached", backwards, None):
        with skewless.Online(plan, state, clock=clock) as online:
            yield task, online, aim
            assert online.stats()["records_dropped"] == 0, "some requests were spared the cost of their log"


def matrix_of(columns: pa.Table | dict[str, list]) -> np.ndarray:
    return np.column_stack([columns[name] for name in FEATURES])


def contests(folder: Path, scale: float) -> Iterator[Contest]:
    items, slates = items_and_slates(scale, scaled(2000, scale))
    encoded_slates = [[_key(item) for item in slate] for slate in slates]
    with (
        closing(_bare_store(folder / "fresh", items)) as fresh,
        closing(_bare_store(folder / "compacted", items)) as compacted,
    ):
        compacted.compact_range(None, None)
        peers = {
            "Bare RocksDB read, from the memtable": partial(_read_each, fresh, encoded_slates),
            "Bare RocksDB read, from the block cache": partial(_read_each, compacted, encoded_slates),
        }
        for task, online, target in warm_then_cold(folder, items, 3):
            yield Contest(task, partial(request_each, online, slates), peers, _check, len(slates), target)


def _key(item: int) -> bytes:
    return item.to_bytes(8, "big")


def _bare_store(path: Path, items: pa.Table) -> Rdict:
    store = Rdict(str(path), Options(raw_mode=True))
    for item, row in enumerate(matrix_of(items)):
        store[_key(item)] = row.tobytes()
    return store


def request_each(online: skewless.Online, slates: list[list[int]]) -> np.ndarray:
    for number, slate in enumerate(slates):
        dense = online.request("s", {"user": "u1"}, {"item": slate}, request_id=f"r{number}").dense
    return dense


def _read_each(store: Rdict, slates: list[list[bytes]]) -> list[bytes]:
    for keys in slates:
        rows = store[keys]
    return rows


def _check(dense: np.ndarray, rows: list[bytes]) -> None:
    np.testing.assert_array_equal(dense, np.array([np.frombuffer(row) for row in rows], np.float32))
