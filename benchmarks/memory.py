"""Peak resident memory of the offline commands under `--memory`, on inputs and results that are wide.

Each command runs in a process of its own, and then again with no limit, which must give the same answer.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq
import yaml

import skewless
from benchmarks.harness import Result, load_project, scaled

LIMIT_BYTES = 1 << 30
START_MS, SPAN_MS = 1_740_787_200_000, 20 * 86_400_000
USERS, ITEMS, SHOWN = 200, 5000, 8

# A child's peak starts at its parent's, so a small process stands between this one and the command.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""
_TIME = {"column": "t", "unit": "ms"}
_LAST_2000 = {"agg": "last_k", "of": "item", "k": 2000}


class Case(NamedTuple):
    """`prepare` writes a project of some scale into a folder, and gives the command's arguments."""

    task: str
    prepare: Callable[[Path, float], list[str]]


def contests(folder: Path, scale: float) -> Iterator[Result]:
    """Cases that take long to start are left out of a run at a tiny scale."""
    for number, case in enumerate(CASES if scale >= 0.01 else CASES[:1]):
        (project := folder / str(number)).mkdir()
        arguments = case.prepare(project, scale)
        unlimited = measured(project, arguments, "unlimited", 1 << 40)
        limited = measured(project, arguments, "limited", LIMIT_BYTES)
        assert_same(project, unlimited, limited)
        task = f"{case.task}, in {limited.seconds:.0f} s; {unlimited.peak_bytes >> 20:,} MiB with no limit"
        yield Result(task, "`--memory 1GiB`", (limited.peak_bytes,), (LIMIT_BYTES,), 1.1, in_bytes=True)


class Run(NamedTuple):
    out: Path
    summary: dict
    peak_bytes: int
    seconds: float


def measured(project: Path, arguments: list[str], name: str, limit_bytes: int) -> Run:
    out, start = project / name, time.perf_counter()
    options = [f"--memory={limit_bytes}b", "--json", *([] if arguments[0] == "fit" else [f"--out={out}"])]
    command = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "skewless", *arguments, *options]
    printed = subprocess.run(command, cwd=project, check=True, stdout=subprocess.PIPE, text=True).stdout
    summary, _, peak = printed.strip().rpartition("\n")
    return Run(out, json.loads(summary), int(peak), time.perf_counter() - start)


def assert_same(project: Path, first: Run, second: Run) -> None:
    for key in ("rows", "samples", "verified", "passed", "fitted"):
        assert first.summary.get(key) == second.summary.get(key), f"{key} differs in {project}"
    if first.out.is_file():
        assert pq.read_table(first.out).equals(pq.read_table(second.out)), f"the rows differ in {project}"


def _write(path: Path, columns: dict) -> None:
    (arrow_csv.write_csv if path.suffix == ".csv" else pq.write_table)(pa.table(columns), path)


def _times(count: int, start_ms: int) -> np.ndarray:
    return start_ms + np.arange(count) * SPAN_MS // count


def _texts(numbers: np.ndarray, length: int) -> pa.Array:
    """A hundred distinct values, which Parquet keeps once each, so a file's size says nothing of them."""
    return pa.array([f"{n:04d}" * (length // 4) for n in range(100)], pa.large_string()).take(numbers % 100)


def _project(
    folder: Path,
    feature: dict,
    events: int,
    requests: int,
    *,
    users: int = USERS,
    text_bytes: int = 0,
    suffix: str = "parquet",
    **sections: dict,
) -> None:
    """One feature of a user's events. The requests follow the events, and each shows `SHOWN` items."""
    rng = np.random.default_rng(0)
    items = rng.integers(ITEMS, size=events)
    logged = {
        "user": rng.integers(users, size=events),
        "item": items,
        "t": _times(events, START_MS - SPAN_MS),
    }
    _write(folder / f"events.{suffix}", logged | ({"text": _texts(items, text_bytes)} if text_bytes else {}))
    calls = max(requests // SHOWN, 1)
    shown = {
        "request_id": np.arange(calls).astype(str).repeat(SHOWN),
        "user": rng.integers(users, size=calls).repeat(SHOWN),
        "item": np.arange(calls * SHOWN) % ITEMS,
        "t": _times(calls, START_MS).repeat(SHOWN),
    }
    _write(folder / "rows.parquet", shown)
    columns = {"user": "int64", "item": "int64"}
    with_text, with_id = (
        columns | ({"text": "string"} if text_bytes else {}),
        columns | {"request_id": "string"},
    )
    definitions = {
        "sources": {
            "events": {"kind": "events", "time": _TIME, "columns": with_text, "path": f"events.{suffix}"},
            "shows": {"kind": "events", "time": _TIME, "columns": with_id, "path": "rows.parquet"},
        },
        "groups": {
            "g": {"source": "events", "key": ["user"], "features": {"f": feature | {"windows": ["60d"]}}}
        },
        "scenes": {
            "s": {
                "request": {"user": "int64"},
                "candidate": {"item": "int64"},
                "features": ["f_60d"],
                "impressions": {"source": "shows", "within": "1m"},
                "labels": {"liked": {"of": "item < 100"}},
            }
        },
    }
    (folder / "skewless.yaml").write_text(yaml.safe_dump(definitions | sections, sort_keys=False))


_BACKFILL = ["backfill", ".", "--scene=s", "--rows=rows.parquet", "--time-column=t"]
_SAMPLES = ["samples", ".", "--scene=s", "--until=2026-01-01"]


def _of(
    arguments: list[str], feature: dict, events: int, requests: int, **options: object
) -> Callable[[Path, float], list[str]]:
    def prepare(folder: Path, scale: float) -> list[str]:
        _project(folder, feature, scaled(events, scale), scaled(requests, scale), **options)
        return arguments

    return prepare


def _served(arguments: list[str]) -> Callable[[Path, float], list[str]]:
    def prepare(folder: Path, scale: float) -> list[str]:
        _project(folder, _LAST_2000, scaled(500_000, scale), scaled(32_000, scale))
        rows, now_ms = pq.read_table(folder / "rows.parquet").to_pydict(), START_MS
        with skewless.Online(skewless.load(folder), folder / "state", clock=lambda: now_ms) as online:
            online.ingest("events", pq.read_table(folder / "events.parquet"))
            for first in range(0, len(rows["t"]), SHOWN):
                now_ms, user = rows["t"][first], {"user": rows["user"][first]}
                items = {"item": rows["item"][first : first + SHOWN]}
                online.won(online.request("s", user, items, request_id=rows["request_id"][first]))
                if first % (50 * SHOWN) == 0:
                    online.flush()
        return [*arguments, "--state=state"]

    return prepare


def _list_keyed(folder: Path, scale: float) -> list[str]:
    requests, rng = scaled(8000, scale), np.random.default_rng(0)
    _write(folder / "items.parquet", {"item": np.arange(ITEMS), "title": _texts(np.arange(ITEMS), 400)})
    baskets = pa.ListArray.from_arrays(
        np.arange(requests + 1) * 200, rng.integers(ITEMS, size=requests * 200)
    )
    _write(folder / "rows.parquet", {"basket": baskets, "t": _times(requests, START_MS)})
    columns = {"item": "int64", "title": "string"}
    titles = {"source": "items", "key": {"item": "basket"}, "features": {"titles": {"column": "title"}}}
    definitions = {
        "sources": {"items": {"kind": "table", "columns": columns, "path": "items.parquet"}},
        "groups": {"g": titles},
        "scenes": {"s": {"request": {"basket": "list<int64>"}, "features": ["titles"]}},
    }
    load_project(folder, definitions)
    return _BACKFILL


_VOCABULARY = {"fitted": {"ids": {"fit": "vocabulary", "scene": "s", "of": "f_60d"}}}

CASES = [
    Case("`backfill`, `last_k` of 2,000 for 50,000 rows", _of(_BACKFILL, _LAST_2000, 500_000, 50_000)),
    Case("The same, all of one key", _of(_BACKFILL, _LAST_2000, 2_000_000, 50_000, users=1)),
    Case(
        "`backfill`, a mean `by` 2,000 categories for 15,000 rows",
        _of(_BACKFILL, {"agg": "mean", "of": "item", "by": "item"}, 500_000, 15_000),
    ),
    Case(
        "`backfill`, a `histogram` of 2,000 values for 20,000 rows",
        _of(_BACKFILL, {"agg": "histogram", "of": "item"}, 500_000, 20_000),
    ),
    Case(
        "`backfill`, `most_frequent_k` of 2,000 for 40,000 rows",
        _of(_BACKFILL, {"agg": "most_frequent_k", "of": "item", "k": 2000}, 500_000, 40_000),
    ),
    Case("`backfill`, 200 titles of 400 bytes looked up by a list for 8,000 rows", _list_keyed),
    Case(
        "`backfill`, the `last` of 150,000 texts of 4,000 bytes for 100,000 rows",
        _of(_BACKFILL, {"agg": "last", "of": "text"}, 150_000, 100_000, text_bytes=4000),
    ),
    Case(
        "`backfill`, a count of 12,000,000 events in CSV for 500,000 rows",
        _of(_BACKFILL, {"agg": "count"}, 12_000_000, 500_000, suffix="csv"),
    ),
    Case(
        "`samples` with no logs, `last_k` of 2,000 for 50,000 rows",
        _of(_SAMPLES, _LAST_2000, 500_000, 50_000),
    ),
    Case("`samples` from logs, `last_k` of 2,000 for 32,000 rows", _served(_SAMPLES)),
    Case("`check` of the same", _served(["check", ".", "--scene=s"])),
    Case(
        "`fit`, a vocabulary of `last_k` of 2,000 for 40,000 rows",
        _of(["fit", "."], _LAST_2000, 500_000, 40_000, **_VOCABULARY),
    ),
]
