"""The training feed against PyArrow's own read of the same samples, and the bytes of the two layouts."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import skewless
from benchmarks.harness import Contest, Result, load_project, scaled
from skewless.offline.io.writers.files import BY_REQUEST, write_table
from skewless.offline.samples.table import described

FILES, SHOWN, HISTORY, ITEMS = 4, 8, 50, 100_000
SCROLL_MS = 1000
RATES = [f"rate_{number}" for number in range(20)]
COUNTS = [f"count_{number}" for number in range(10)]
IDS = [f"id_{number}" for number in range(8)]
SEQUENCES = ["history_items", "history_categories"]

DEFINITIONS = {
    "features": {name: f"hash(raw_{name}, {ITEMS})" for name in IDS},
    "scenes": {
        "s": {
            "request": dict.fromkeys(SEQUENCES, "list<int64>"),
            "candidate": dict.fromkeys(RATES, "float64")
            | dict.fromkeys([*COUNTS, *(f"raw_{name}" for name in IDS)], "int64"),
            "features": RATES + COUNTS + IDS + SEQUENCES,
        }
    },
}
DEFINITIONS["scenes"]["flat"] = {**DEFINITIONS["scenes"]["s"], "features": RATES + COUNTS + IDS}


def contests(folder: Path, scale: float) -> Iterator[Contest | Result]:
    plan, requests = load_project(folder, DEFINITIONS), scaled(20_000, scale)

    def written(scene: str, format: str, scroll_ms: int = SCROLL_MS) -> list[Path]:
        files = [folder / f"{scene}-{scroll_ms}-{number}.{format}" for number in range(FILES)]
        for number, file in enumerate(files):
            samples = _samples(number, requests, scene == "s", scroll_ms)
            write_table(described(samples, plan.scene(scene), [], {}), file, format)
        return files

    by_sample, by_request = written("s", "parquet"), written("s", BY_REQUEST)
    for about, files in (
        ("30 dense and 8 id features", written("flat", "parquet")),
        ("those and 2 sequences", by_sample),
        ("the same, with one row per request", by_request),
    ):
        peers = {"PyArrow, `read_table`": _read_table, "PyArrow, `iter_batches`": _iterate}
        yield Contest(
            f"An epoch of {FILES * requests * SHOWN:,} samples: {about}",
            partial(_epoch, files),
            {name: partial(read, files) for name, read in peers.items()},
            _check,
            target=2,
        )
    for about, files in ("interleaved", by_sample), ("side by side", written("s", "parquet", scroll_ms=0)):
        sizes = [(sum(file.stat().st_size for file in side),) for side in (by_request, files)]
        yield Result("One row per request", f"One row per sample, {about}", *sizes, in_bytes=True)


def _samples(number: int, requests: int, with_sequences: bool, scroll_ms: int) -> pa.Table:
    rng, rows = np.random.default_rng(number), requests * SHOWN
    request = np.arange(requests).repeat(SHOWN)
    columns = {
        "request_id": (number * requests + request).astype(str),
        "request_time": pa.array(number * requests + request, pa.timestamp("ms", "UTC")),
        **{name: pa.array(rng.random(rows), mask=rng.random(rows) < 0.05) for name in RATES},
        **{name: rng.geometric(0.01, rows) for name in COUNTS},
        **{name: rng.zipf(1.2, rows) % ITEMS for name in IDS},
        "weight": rng.integers(1, 3, rows).astype(float),
    }
    offsets = np.append(0, rng.integers(HISTORY + 1, size=requests).cumsum())
    for name, distinct in zip(SEQUENCES, (ITEMS, 200), strict=True) if with_sequences else ():
        lists = pa.ListArray.from_arrays(offsets.astype(np.int32), rng.integers(distinct, size=offsets[-1]))
        columns[name] = lists.take(request)
    impression_ms = request + np.tile(np.arange(SHOWN), requests) * scroll_ms
    return pa.table(columns).take(impression_ms.argsort(kind="stable"))


def _epoch(files: list[Path]) -> float:
    return sum(float(batch.weight.sum()) for batch in skewless.Feed(files, batch_size=1024))


def _weight(rows: pa.Table | pa.RecordBatch) -> float:
    weight = rows["weight"]
    return pc.sum(pc.list_flatten(weight) if pa.types.is_list(weight.type) else weight).as_py()


def _read_table(files: list[Path]) -> float:
    return sum(_weight(pq.read_table(file, page_checksum_verification=True)) for file in files)


def _iterate(files: list[Path]) -> float:
    opened = (pq.ParquetFile(file, page_checksum_verification=True) for file in files)
    return sum(_weight(batch) for file in opened for batch in file.iter_batches(16_384))


def _check(ours: float, peer: float) -> None:
    assert ours == peer, "the feed did not deliver each sample once"
