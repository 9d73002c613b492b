"""The state of 30 daily snapshots in which 1% of the rows change each day, against that of the last alone."""

import io
import shutil
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import skewless
from benchmarks.harness import Contest, Result, load_project, scaled
from skewless.feature_defs.plan.records import Plan
from skewless.jobs.cli.root import main
from skewless.pipelines.specs.definitions import DAY_MS

DAYS, KEPT_DAYS, CHANGED_SHARE = 30, 7, 0.01
FIRST_DAY = np.datetime64("2025-03-01")
COLUMNS = {"price": "float64", "stock": "int64", "seller": "int64", "title": "string"}
DEFINITIONS = {
    "sources": {
        "items": {"kind": "snapshots", "path": "items", "time": "dt", "columns": {"k": "int64", **COLUMNS}}
    },
    "groups": {"g": {"source": "items", "key": ["k"], "features": {c: {"column": c} for c in COLUMNS}}},
    "scenes": {"s": {"candidate": {"k": "int64"}, "features": list(COLUMNS)}},
}


def contests(folder: Path, scale: float) -> Iterator[Contest | Result]:
    size = scaled(200_000, scale)
    together, daily, alone = (folder / name for name in ("together", "daily", "alone"))
    plan = _project(together)
    _project(daily)
    _project(alone)
    for day, table in enumerate(_snapshots(size)):
        _write(together, day, table)
        _write(daily, day, table)
        shutil.rmtree(_folder_of(daily, day - KEPT_DAYS), ignore_errors=True)
        _materialize(daily)
    _write(alone, DAYS - 1, table)
    _materialize(together)
    _materialize(alone)
    tasks = {
        together: f"The state of {DAYS} snapshots of {size:,} rows, 1% changing each day",
        daily: f"The same, loaded each day with {KEPT_DAYS} days of files kept",
    }
    sizes = {project: _state_bytes(project) for project in (together, daily, alone)}
    every_key = np.arange(table["k"].to_numpy().max() + 1)
    for project, task in tasks.items():
        if not _served(plan, project, every_key).equals(_served(plan, alone, every_key)):
            raise AssertionError(f"{task}: it serves other values than the last snapshot has")
        yield Result(task, "The last snapshot alone", (sizes[project],), (sizes[alone],), 2, in_bytes=True)
    rng, count = np.random.default_rng(1), scaled(1_000_000, scale)
    time_ms = FIRST_DAY.astype("datetime64[ms]").astype(np.int64) + rng.integers(DAYS * DAY_MS, size=count)
    rows = pa.table({"k": rng.choice(every_key, count), "request_time": time_ms, "row": np.arange(count)})
    peer = {f"DuckDB {duckdb.__version__}, a join on key and day": partial(_by_duckdb, together, rows)}
    ours = partial(skewless.backfill, plan, "s", rows)
    yield Contest(f"A backfill of {count:,} requests from those files", ours, peer, _check)


def _snapshots(size: int) -> Iterator[pa.Table]:
    """Of the rows that change each day, a fifth are replaced by rows with new keys."""
    rng, keys = np.random.default_rng(0), np.arange(size)
    price, stock, seller = rng.integers(100, 99_999, size) / 100, *rng.integers(5000, size=(2, size))
    for _ in range(DAYS):
        title = pa.array(np.char.add("item ", (keys * 2654435761 % 2**32).astype(str)))
        yield pa.table({"k": keys, "price": price, "stock": stock, "seller": seller, "title": title})
        changed = rng.choice(size, max(round(CHANGED_SHARE * size), 1), replace=False)
        keys, price, replaced = keys.copy(), price.copy(), changed[: len(changed) // 5]
        price[changed] += 1
        keys[replaced] = keys.max() + 1 + np.arange(len(replaced))


def _project(folder: Path) -> Plan:
    folder.mkdir()
    return load_project(folder, DEFINITIONS)


def _folder_of(project: Path, day: int) -> Path:
    return project / "items" / f"dt={FIRST_DAY + day}"


def _write(project: Path, day: int, table: pa.Table) -> None:
    _folder_of(project, day).mkdir(parents=True)
    pq.write_table(table, _folder_of(project, day) / "part-0.parquet")


def _materialize(project: Path) -> None:
    with redirect_stdout(io.StringIO()):
        main(["materialize", str(project), "--state", str(project / "state")], standalone_mode=False)


def _state_bytes(project: Path) -> int:
    return sum(file.stat().st_size for file in (project / "state").rglob("*") if file.is_file())


def _served(plan: Plan, project: Path, keys: np.ndarray) -> pa.Table:
    with skewless.Online(plan, project / "state") as online:
        pieces = np.array_split(keys, len(keys) // 50_000 + 1)
        return pa.concat_tables(online.request("s", {}, {"k": piece}).to_arrow() for piece in pieces)


def _by_duckdb(project: Path, requests: pa.Table) -> pa.Table:
    with duckdb.connect() as database:
        database.register("requests", requests)
        database.read_parquet(f"{project}/items/*/*.parquet", hive_partitioning=True).create_view("items")
        joined = "requests r LEFT JOIN items i ON r.k = i.k AND i.dt = epoch_ms(r.request_time)::DATE"
        return database.sql(f"SELECT {', '.join(COLUMNS)} FROM {joined} ORDER BY row").to_arrow_table()


def _check(ours: pa.Table, peer: pa.Table) -> None:
    if not ours.select(list(COLUMNS)).cast(peer.schema).equals(peer):
        raise AssertionError("the backfill differs from the join")
