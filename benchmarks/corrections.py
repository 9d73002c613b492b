"""`materialize` after one day of 30 was restated, against a full load into an empty state."""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import skewless
from benchmarks.harness import Result, load_project, scaled
from skewless.clock import wall_clock_ms
from skewless.feature_defs.plan.records import Plan
from skewless.jobs.admin.materialize import materialize
from skewless.offline.engines.selection import Compute
from skewless.offline.engines.time_ranges import Span
from skewless.offline.lookup.history import History
from skewless.online.stores.rocks import RocksStore
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.specs.definitions import DAY_MS

DAYS, RESTATED_DAY, ROUNDS = 30, 14, 3
EVENTS_PER_USER = 10
CASES = [(0.01, True), (0.01, False), (1.0, True)]
"""The share of the day's rows that is restated, and whether `--from` names the day."""

_AGGREGATES = {"orders": {"agg": "count"}, "spent": {"agg": "sum", "of": "amount"}}
_AGGREGATES |= {"largest": {"agg": "max", "of": "amount"}, "bought": {"agg": "last_k", "of": "item", "k": 5}}
DEFINITIONS = {
    "sources": {
        "orders": {
            "kind": "events",
            "path": "orders",
            "time": {"column": "t", "unit": "ms"},
            "id": "order",
            "columns": {"user": "int64", "item": "int64", "amount": "float64"},
        }
    },
    "groups": {
        "users": {
            "source": "orders",
            "key": ["user"],
            "features": {name: {**spec, "windows": ["7d", "60d"]} for name, spec in _AGGREGATES.items()},
        }
    },
    "scenes": {"feed": {"candidate": {"user": "int64"}, "features": [f"{name}_60d" for name in _AGGREGATES]}},
}


def contests(folder: Path, scale: float) -> Iterator[Result]:
    daily, first_day = scaled(100_000, scale), wall_clock_ms() // DAY_MS - DAYS
    users = daily * DAYS // EVENTS_PER_USER
    (folder / "orders").mkdir()
    days = [_orders(day, first_day, daily, users) for day in range(DAYS)]
    for day, orders in enumerate(days):
        pq.write_table(orders, folder / f"orders/{day}.parquet")
    plan = load_project(folder, DEFINITIONS)
    _seconds_to_load(plan, folder / "old", Span())
    # Or opening it would first finish the compaction that its own load left, as a live store has long done.
    with closing(RocksStore(folder / "old" / layout.STORE)) as store:
        store.compact()
    the_day = Span.of_days(range(first_day + RESTATED_DAY, first_day + RESTATED_DAY + 1))
    for share, is_named in CASES:
        pq.write_table(_restated(days[RESTATED_DAY], share), folder / f"orders/{RESTATED_DAY}.parquet")
        corrected, loaded, timings = folder / "corrected", folder / "loaded", []
        for _ in range(ROUNDS):
            shutil.copytree(folder / "old", corrected)
            ours = _seconds_to_load(plan, corrected, the_day if is_named else Span())
            timings.append((ours, _seconds_to_load(plan, loaded, Span())))
            assert _served(plan, corrected, users).equals(_served(plan, loaded, users))
            for state in (corrected, loaded):
                shutil.rmtree(state)
        how = "named by `--from`" if is_named else "found by comparing every day"
        task = f"Correct {share:.0%} of one day of {DAYS}, {how}; {daily:,} events a day"
        yield Result(task, "A full load", *zip(*timings, strict=True), target=0.2)


def _orders(day: int, first_day: int, count: int, users: int) -> pa.Table:
    random = np.random.default_rng(day)
    return pa.table(
        {
            "t": (first_day + day) * DAY_MS + np.sort(random.integers(0, DAY_MS, count)),
            "order": day * count + np.arange(count),
            "user": random.integers(0, users, count),
            "item": random.integers(0, 10_000, count),
            "amount": random.random(count),
        }
    )


def _restated(orders: pa.Table, share: float) -> pa.Table:
    """Of the restated rows, one in ten is removed, and the others get another amount."""
    draws = np.random.default_rng(0).random(len(orders)) / share
    amounts = orders["amount"].to_numpy() * np.where(draws < 1, 2, 1)
    return orders.drop_columns("amount").append_column("amount", pa.array(amounts)).filter(draws >= 0.1)


def _seconds_to_load(plan: Plan, state: Path, span: Span) -> float:
    start = time.perf_counter()
    materialize(History(plan), Compute(), state, span=span)
    return time.perf_counter() - start


def _served(plan: Plan, state: Path, users: int) -> pa.Table:
    with skewless.Online(plan, state) as online:
        batches = np.array_split(np.arange(users), users // 50_000 + 1)
        return pa.concat_tables(online.request("feed", {}, {"user": batch}).to_arrow() for batch in batches)
