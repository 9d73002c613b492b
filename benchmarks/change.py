"""`apply` of one more group to a live state, against building all of its groups in an empty one."""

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
from skewless.jobs.admin.changes.switch_plans import apply
from skewless.offline.lookup.history import History
from skewless.online.stores.rocks import RocksStore
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.specs.definitions import DAY_MS

SOURCES, GROUPS, ROUNDS = 4, 20, 3
KEYS = {"user": 10, "item": 20, "seller": 100, "query": 10, "city": 1000, "brand": 50}
"""Each key column, with its events for each value."""


def contests(folder: Path, scale: float) -> Iterator[Result]:
    events = scaled(500_000, scale)
    for source in range(SOURCES):
        pq.write_table(_events(np.random.default_rng(source), events), folder / f"s{source}.parquet")
    old, new = (load_project(folder, _definitions(groups)) for groups in (GROUPS, GROUPS + 1))
    _seconds_to_apply(old, folder / "old")
    # Or opening it would first finish the compaction that its own load left, as a live store has long done.
    with closing(RocksStore(folder / "old" / layout.STORE)) as store:
        store.compact()
    timings = []
    for _ in range(ROUNDS):
        shutil.copytree(folder / "old", folder / "changed")
        states = [folder / "changed", folder / "rebuilt"]
        timings.append([_seconds_to_apply(new, state) for state in states])
        assert _served(new, states[0]).equals(_served(new, states[1]))
        for state in states:
            shutil.rmtree(state)
    task = f"Add a group to {GROUPS}, over {SOURCES} sources of {events:,} events"
    yield Result(task, "Rebuilding every group", *zip(*timings, strict=True), target=0.1)


def _events(random: np.random.Generator, count: int) -> pa.Table:
    keys = {name: random.integers(0, 1 + count // each, count) for name, each in KEYS.items()}
    # None is near the old end of a window, which moves while the two states are compared.
    time_ms = wall_clock_ms() - DAY_MS - DAY_MS // 2 - random.integers(0, 5 * DAY_MS, count)
    return pa.table({**keys, "t": np.sort(time_ms), "value": random.random(count)})


def _definitions(groups: int) -> dict:
    columns = {**dict.fromkeys(KEYS, "int64"), "value": "float64"}
    source = {"kind": "events", "time": {"column": "t", "unit": "ms"}, "columns": columns}
    features = {"count": {"agg": "count"}, "mean": {"agg": "mean", "of": "value"}}
    return {
        "sources": {f"s{n}": {**source, "path": f"s{n}.parquet"} for n in range(SOURCES)},
        "groups": {
            f"g{n}": {
                "source": f"s{n % SOURCES}",
                "key": [[*KEYS][n // SOURCES]],
                "features": {
                    f"g{n}_{name}": {**spec, "windows": ["1d", "7d"]} for name, spec in features.items()
                },
            }
            for n in range(groups)
        },
        "scenes": {
            "feed": {
                "candidate": dict.fromkeys(KEYS, "int64"),
                "features": [f"g{n}_{name}_7d" for n in range(groups) for name in features],
            }
        },
    }


def _seconds_to_apply(plan: Plan, state: Path) -> float:
    start = time.perf_counter()
    apply(plan, state, History(plan))
    return time.perf_counter() - start


def _served(plan: Plan, state: Path) -> pa.Table:
    with skewless.Online(plan, state) as online:
        return online.request("feed", {}, dict.fromkeys(KEYS, np.arange(100))).to_arrow()
