"""Twelve exact window features, against Polars' rolling windows. Both start and end in memory."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

import skewless
from benchmarks.harness import Contest, load_project, scaled

HOUR_MS = 3_600_000
START_MS = 1_700_000_000_000
SPAN_MS = 30 * 24 * HOUR_MS
WINDOWS_MS = {"1h": HOUR_MS, "1d": 24 * HOUR_MS, "7d": 7 * 24 * HOUR_MS}
FUNCTIONS = ("count", "sum", "mean", "max")
FEATURES = [f"{function}_{window}" for window in WINDOWS_MS for function in FUNCTIONS]

_EXACT = {"of": "v", "windows": list(WINDOWS_MS), "step": "exact"}
DEFINITIONS = {
    "sources": {
        "events": {
            "kind": "events",
            "time": {"column": "t", "unit": "ms"},
            "columns": {"k": "int64", "v": "float64"},
        }
    },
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
    events = _traffic(rng, scaled(2_000_000, scale), key_count, "t")
    events = events.append_column("v", pa.array(rng.lognormal(3, 1, len(events)).round(2)))
    rows = _traffic(rng, scaled(500_000, scale), key_count, "request_time")
    plan = load_project(folder, DEFINITIONS)
    forms = {
        "`rolling` by group": _rolling_by_group,
        "`rolling_*_by` over keys": _rolling_over_keys,
        "`rolling_*_by` on one axis": _rolling_on_one_axis,
    }
    frames = pl.from_arrow(events), pl.from_arrow(rows)
    yield Contest(
        f"12 exact windows: {len(events):,} events, {len(rows):,} requests, {key_count:,} Zipf keys",
        lambda: skewless.backfill(plan, "s", rows, sources={"events": events}),
        {
            f"Polars {pl.__version__}, {name}": partial(_by_polars, form, *frames)
            for name, form in forms.items()
        },
        _check,
    )


def _traffic(rng: np.random.Generator, count: int, key_count: int, time_column: str) -> pa.Table:
    """In time order, as a log is."""
    popularity = 1 / np.arange(1, key_count + 1)
    keys = rng.choice(key_count, count, p=popularity / popularity.sum())
    return pa.table({"k": keys, time_column: START_MS + np.sort(rng.integers(SPAN_MS, size=count))})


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


def _check(ours: pa.Table, peer: pl.DataFrame) -> None:
    """Polars rounds its sums as it goes, so those can only be close."""
    for name in FEATURES:
        np.testing.assert_allclose(
            ours[name].to_numpy(), peer[name].to_numpy(), rtol=1e-9, atol=1e-6, err_msg=name
        )
