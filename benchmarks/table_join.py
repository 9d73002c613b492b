"""A point-in-time join of 50 table features, against as-of joins. Every side starts and ends in memory."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

import skewless
from benchmarks.backfill import duckdb_over, traffic
from benchmarks.harness import Contest, load_project, scaled

FEATURES = [f"f{number}" for number in range(50)]
DEFINITIONS = {
    "sources": {
        "items": {
            "kind": "table",
            "time": {"column": "t", "unit": "ms"},
            "columns": {"k": "int64"} | dict.fromkeys(FEATURES, "float64"),
        }
    },
    "groups": {"g": {"source": "items", "key": ["k"], "features": {f: {"column": f} for f in FEATURES}}},
    "scenes": {"s": {"request": {"k": "int64"}, "features": FEATURES}},
}


def data(scale: float) -> tuple[str, pa.Table, pa.Table]:
    """The task in words, the table's versions and the requests."""
    rng, key_count = np.random.default_rng(0), scaled(100_000, scale)
    times = np.unique(traffic(rng, 5 * key_count, key_count, "t")["t"])
    values = {name: rng.normal(size=len(times)) for name in FEATURES}
    items = pa.table({"k": rng.integers(key_count, size=len(times)), "t": times, **values})
    rows = traffic(rng, scaled(1_000_000, scale), key_count, "request_time")
    task = f"{len(rows):,} requests, {len(items):,} versions of {key_count:,} rows, {len(FEATURES)} features"
    return task, items, rows


def contests(folder: Path, scale: float) -> Iterator[Contest]:
    task, items, rows = data(scale)
    ours = partial(skewless.backfill, load_project(folder, DEFINITIONS), "s", rows, sources={"items": items})
    polars = partial(_by_polars, pl.from_arrow(rows), pl.from_arrow(items))
    yield Contest(task, ours, {f"Polars {pl.__version__}, `join_asof`": polars}, check, target=1)
    with duckdb_over(items=items, requests=rows.append_column("row", [np.arange(len(rows))])) as database:
        peer = {f"DuckDB {duckdb.__version__}, `ASOF JOIN`": partial(_by_duckdb, database)}
        yield Contest("The same", ours, peer, check, target=1)


def _by_polars(rows: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    """Both are in time order already, so Polars is spared a sort and its check."""
    return rows.join_asof(items, left_on="request_time", right_on="t", by="k", check_sortedness=False)


def _by_duckdb(database: duckdb.DuckDBPyConnection) -> pa.Table:
    joined = "requests r ASOF LEFT JOIN items i ON r.k = i.k AND r.request_time >= i.t"
    return database.sql(f"SELECT {', '.join(FEATURES)} FROM {joined} ORDER BY row").to_arrow_table()


def check(ours: pa.Table, peer: pl.DataFrame | pa.Table) -> None:
    for name in FEATURES:
        np.testing.assert_array_equal(ours[name].to_numpy(), peer[name].to_numpy(), err_msg=name)
