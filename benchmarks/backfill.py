"""Twelve exact window features, against Polars and DuckDB. Every side starts and ends in memory."""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

import skewless
from benchmarks.harness import KEYED_EVENTS, Contest, load_project, scaled

HOUR_MS = 3_600_000
START_MS = 1_700_000_000_000
SPAN_MS = 30 * 24 * HOUR_MS
WINDOWS_MS = {"1h": HOUR_MS, "1d": 24 * HOUR_MS, "7d": 7 * 24 * HOUR_MS}
FUNCTIONS = ("count", "sum", "mean", "max")
FEATURES = [f"{function}_{window}" for window in WINDOWS_MS for function in FUNCTIONS]

_EXACT = {"of": "v", "windows": list(WINDOWS_MS), "step": "exact"}
DEFINITIONS = {
    "sources": {"events": KEYED_EVENTS},
    "groups": {
        "g": {
            "source": "events",
            "key": ["k"],
            "features": {name: {"agg": name, **_EXACT} for name in FUNCTIONS},
        }
    },
    "scenes": {"s": {"request": {"k": "int64"}, "features": FEATURES}},
}


def contests(folder: Path, scale: float) -> Iterator[Contest]:
    rng, key_count = np.random.default_rng(0), scaled(100_000, scale)
    events, rows = history(rng, scaled(2_000_000, scale), scaled(500_000, scale), key_count)
    task = f"12 exact windows: {len(events):,} events, {len(rows):,} requests, {key_count:,} Zipf keys"
    exact = partial(
        skewless.backfill, load_project(folder, DEFINITIONS), "s", rows, sources={"events": events}
    )
    forms = {
        "`rolling` by group": _rolling_by_group,
        "`rolling_*_by` over keys": _rolling_over_keys,
        "`rolling_*_by` on one axis": _rolling_on_one_axis,
    }
    frames = pl.from_arrow(events), pl.from_arrow(rows)
    polars = {
        f"Polars {pl.__version__}, {n}": partial(_by_polars, form, *frames) for n, form in forms.items()
    }
    yield Contest(task, exact, polars, _check, target=1 / 4)
    with duckdb_over(events=events, requests=rows.append_column("row", [np.arange(len(rows))])) as database:
        peer = {f"DuckDB {duckdb.__version__}, window frames": partial(_by_duckdb, database)}
        yield Contest("The same", exact, peer, _check, target=1 / 20)
    lateness_ms = rng.integers(2 * HOUR_MS, size=len(events)) * (rng.random(len(events)) < 0.05)
    late = events.append_column("got", pa.array(events["t"].to_numpy() + lateness_ms))
    yield Contest(
        "The same with default steps and arrival times, 5% of events up to 2h late",
        partial(
            skewless.backfill, load_project(folder, _stepped_and_late()), "s", rows, sources={"events": late}
        ),
        {"Skewless, exact and on time": exact},
        lambda ours, _: _check_late(ours, late),
        target=2,
    )


def history(rng: np.random.Generator, events: int, requests: int, keys: int) -> tuple[pa.Table, pa.Table]:
    values = pa.array(rng.lognormal(3, 1, events).round(2))
    return traffic(rng, events, keys, "t").append_column("v", values), traffic(
        rng, requests, keys, "request_time"
    )


def traffic(rng: np.random.Generator, count: int, key_count: int, time_column: str) -> pa.Table:
    """In time order, as a log is."""
    popularity = 1 / np.arange(1, key_count + 1)
    keys = rng.choice(key_count, count, p=popularity / popularity.sum())
    return pa.table({"k": keys, time_column: START_MS + np.sort(rng.integers(SPAN_MS, size=count))})


def duckdb_over(**tables: pa.Table) -> duckdb.DuckDBPyConnection:
    """The tables are copied into DuckDB's own format beforehand, which it scans faster than Arrow."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("SET enable_progress_bar = false")
    for name, table in tables.items():
        database.from_arrow(table).create(name)
    return database


def _stepped_and_late() -> dict:
    definitions = deepcopy(DEFINITIONS)
    definitions["sources"]["events"]["arrival"] = {"column": "got", "unit": "ms"}
    for feature in definitions["groups"]["g"]["features"].values():
        del feature["step"]
    return definitions


def _check_late(ours: pa.Table, events: pa.Table) -> None:
    """No peer has steps or arrivals, so some rows are worked out from the rules."""
    keys, times, arrivals, values = (events[name].to_numpy() for name in ("k", "t", "got", "v"))
    for row in ours.take(np.arange(0, len(ours), len(ours) // 50 + 1)).to_pylist():
        now_ms = round(row["request_time"].timestamp() * 1000)
        seen = (keys == row["k"]) & (times < now_ms) & (arrivals <= now_ms)
        for window, length_ms in WINDOWS_MS.items():
            step_ms = min(length_ms // 12, HOUR_MS)
            inside = values[seen & (times >= (now_ms - length_ms) // step_ms * step_ms)]
            found = row[f"count_{window}"], row[f"sum_{window}"], row[f"max_{window}"]
            assert found == (len(inside), math.fsum(inside), max(inside, default=None))


def _by_duckdb(database: duckdb.DuckDBPyConnection) -> pa.Table:
    frames = ", ".join(
        f"w{window} AS (PARTITION BY k ORDER BY t RANGE BETWEEN {length_ms} PRECEDING AND 1 PRECEDING)"
        for window, length_ms in WINDOWS_MS.items()
    )
    columns = ", ".join(
        f"count(v) OVER w{w} AS count_{w}, coalesce(sum(v) OVER w{w}, 0) AS sum_{w}, "
        f"sum_{w} / nullif(count_{w}, 0) AS mean_{w}, max(v) OVER w{w} AS max_{w}"
        for w in WINDOWS_MS
    )
    both = "SELECT k, t, v, NULL AS row FROM events UNION ALL SELECT k, request_time, NULL, row FROM requests"
    query = f"SELECT {columns} FROM ({both}) WINDOW {frames} QUALIFY row IS NOT NULL ORDER BY row"
    return database.sql(query).to_arrow_table()


def _by_polars(
    form: Callable[[pl.LazyFrame], pl.LazyFrame], events: pl.DataFrame, rows: pl.DataFrame
) -> pl.DataFrame:
    """The requests go in among the events as rows with no value, and are picked out again."""
    requests = rows.lazy().rename({"request_time": "t"}).with_row_index("row")
    windows = form(pl.concat([events.lazy(), requests], how="diagonal"))
    return windows.filter(pl.col("row").is_not_null()).sort("row").select(FEATURES).collect()


def _rolling_by_group(both: pl.LazyFrame) -> pl.LazyFrame:
    both = both.sort("k", "t")
    windows = [
        both.rolling("t", period=f"{length_ms}i", closed="left", group_by="k")
        .agg(getattr(pl.col("v"), function)().alias(f"{function}_{window}") for function in FUNCTIONS)
        .drop("k", "t")
        for window, length_ms in WINDOWS_MS.items()
    ]
    return pl.concat([both, *windows], how="horizontal")


def _rolling_over_keys(both: pl.LazyFrame) -> pl.LazyFrame:
    return _with_rolling_columns(both.sort("k", "t"), lambda expr: expr.over("k"))


def _rolling_on_one_axis(both: pl.LazyFrame) -> pl.LazyFrame:
    """Small integer keys can be laid end to end in time, which spares Polars all grouping."""
    axis = pl.col("k") * (2 * SPAN_MS) + pl.col("t")
    return _with_rolling_columns(both.with_columns(t=axis).sort("t"), lambda expr: expr)


def _with_rolling_columns(both: pl.LazyFrame, per_key: Callable[[pl.Expr], pl.Expr]) -> pl.LazyFrame:
    value, rolled, finished = pl.col("v"), {}, {}
    for window, length_ms in WINDOWS_MS.items():
        span = {"by": "t", "window_size": f"{length_ms}i", "closed": "left"}
        count, total, greatest = f"count_{window}", f"sum_{window}", f"max_{window}"
        rolled[count] = per_key(value.is_not_null().cast(pl.Int64).rolling_sum_by(**span)).fill_null(0)
        rolled[total] = per_key(value.fill_null(0).rolling_sum_by(**span)).fill_null(0)
        rolled[greatest] = per_key(value.fill_null(-np.inf).rolling_max_by(**span))
        finished[f"mean_{window}"] = pl.when(pl.col(count) > 0).then(pl.col(total) / pl.col(count))
        finished[greatest] = pl.when(pl.col(count) > 0).then(pl.col(greatest))
    return both.with_columns(**rolled).with_columns(**finished)


def _check(ours: pa.Table, peer: pl.DataFrame | pa.Table) -> None:
    """The peers round their sums as they go, so those can only be close."""
    for name in FEATURES:
        np.testing.assert_allclose(
            ours[name].to_numpy(), peer[name].to_numpy(), rtol=1e-9, atol=1e-6, err_msg=name
        )
