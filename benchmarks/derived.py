"""Derived features alone, against Polars' expressions. Each side starts and ends in its own columns."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import xxhash

from benchmarks.harness import Contest, load_project, scaled
from skewless.pipelines.columns.arrow import from_table, to_arrow
from skewless.pipelines.columns.column import Column
from skewless.pipelines.execution.program import Program

BUCKETS = 1_000_003
PRICES = [5, 10, 20, 50, 100, 200]
COUNTS = [1, 10, 100, 1000]
COLUMNS = {"item": "int64", "category": "string", "device": "string", "clicks": "int64", "shows": "int64"}
FEATURES = {
    "item_id": f"hash(item, {BUCKETS})",
    "category_id": f"hash(category, {BUCKETS})",
    "device_x_category": f"hash(cross(device, category), {BUCKETS})",
    "device_x_item": f"hash(cross(device, item), {BUCKETS})",
    "price_bucket": f"bucketize(price, {PRICES})",
    "popularity": f"bucketize(shows, {COUNTS})",
    "ctr": "(clicks + 1) / (shows + 20)",
    "value": "price * clicks / (shows + 1)",
}
DEFINITIONS = {
    "features": FEATURES,
    "scenes": {"s": {"candidate": COLUMNS | {"price": "float64"}, "request": {}, "features": list(FEATURES)}},
}


def contests(folder: Path, scale: float) -> Iterator[Contest]:
    program = Program(load_project(folder, DEFINITIONS).scene("s").derived)
    for rows, repeats, target in ((200, scaled(1000, scale), 1 / 10), (scaled(1_000_000, scale), 1, 1)):
        table = _candidates(rows)
        frame, expressions = pl.from_arrow(table), _polars_expressions()
        peers = {
            f"Polars {pl.__version__}, eager": partial(frame.select, expressions),
            f"Polars {pl.__version__}, lazy": frame.lazy().select(expressions).collect,
        }
        yield Contest(
            f"{len(FEATURES)} features of {rows:,} rows",
            partial(_repeated, repeats, partial(program.run, from_table(table), rows)),
            {name: partial(_repeated, repeats, run) for name, run in peers.items()},
            partial(_check, frame),
            tasks_per_run=repeats,
            target=target,
        )


def _candidates(count: int) -> pa.Table:
    rng = np.random.default_rng(0)
    shows = rng.integers(5000, size=count)
    return pa.table(
        {
            "item": rng.integers(10**7, size=count),
            "category": rng.choice([f"category-{number}" for number in range(1000)], count),
            "device": rng.choice(["ios", "android", "web"], count),
            "clicks": rng.binomial(shows, 0.05),
            "shows": shows,
            "price": rng.lognormal(3, 1, count).round(2),
        }
    )


def _texts() -> dict[str, pl.Expr]:
    def crossed(*parts: pl.Expr) -> pl.Expr:
        return pl.concat_str(piece for part in parts for piece in (part.str.len_bytes(), pl.lit(":"), part))

    item, category, device = pl.col("item").cast(pl.String), pl.col("category"), pl.col("device")
    return {
        "item_id": item,
        "category_id": category,
        "device_x_category": crossed(device, category),
        "device_x_item": crossed(device, item),
    }


def _polars_expressions() -> list[pl.Expr]:
    """Polars has no XXH64, so it hashes the same text with its own hash, which is faster."""
    clicks, shows, price = pl.col("clicks"), pl.col("shows"), pl.col("price")
    expressions = {name: text.hash() % BUCKETS for name, text in _texts().items()} | {
        "price_bucket": pl.sum_horizontal(price >= boundary for boundary in PRICES),
        "popularity": pl.sum_horizontal(shows >= boundary for boundary in COUNTS),
        "ctr": (clicks + 1) / (shows + 20),
        "value": price * clicks / (shows + 1),
    }
    return [expression.alias(name) for name, expression in expressions.items()]


def _repeated(times: int, run: Callable[[], object]) -> object:
    for _ in range(times):
        answer = run()
    return answer


def _check(given: pl.DataFrame, ours: dict[str, Column], peer: pl.DataFrame) -> None:
    every = len(given) // 1000 + 1
    texts = given.gather_every(every).select(**_texts())
    for name in FEATURES:
        found = to_arrow(ours[name]).to_numpy()
        if name in texts.columns:
            assert found[::every].tolist() == [
                xxhash.xxh64_intdigest(t.encode()) % BUCKETS for t in texts[name]
            ]
        else:
            np.testing.assert_array_equal(found, peer[name].to_numpy(), err_msg=name)
