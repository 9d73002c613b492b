"""The time and peak memory of one day's job with 100 days of history, against the same day with 10.

Both histories end in the same ten days, and have source files, stage logs and an archive. Every run is a
process of its own. It must give that day's rows of a run over all ten days, or for `check`, find no mismatch.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

import skewless
from benchmarks.harness import Result, load_project, scaled
from benchmarks.memory import LAUNCHER

HOUR_MS, DAY_MS = 3_600_000, 86_400_000
END_MS, DAY = 1_740_787_200_000, "2025-02-27"  # The last day but one, whose labels have closed.
LONG, SHORT, ROUNDS, TARGET = 100, 10, 3, 1.3
VIEWS, REQUESTS, SHOWN, USERS, ITEMS = 50_000, 600, 50, 20_000, 5000
LAYOUTS = {
    "CSV in `dt=` folders": "dt={day}/part.csv",
    "a Parquet file a day": "{day}.parquet",
    "one CSV file": "all.csv",
    "one Parquet file": "all.parquet",
}
JOBS = {
    "`backfill`": ["backfill", "--rows=data/shows", "--time-column=t"],
    "`samples`": ["samples", "--state=state"],
    "`check`": ["check", "--state=state"],
}

_WHO = {"request_id": "string", "user": "int64", "item": "int64"}
_COLUMNS = {"views": {"id": "int64", "user": "int64", "item": "int64"}, "shows": _WHO, "clicks": _WHO}
_SOURCE = {"kind": "events", "time": {"column": "t", "unit": "ms"}}
_IDS = {"views": "id", "shows": ["request_id", "item"], "clicks": ["request_id", "item"]}
DEFINITIONS = {
    "sources": {
        name: _SOURCE | {"path": f"data/{name}", "id": _IDS[name], "columns": columns}
        for name, columns in _COLUMNS.items()
    },
    "groups": {
        key: {"source": "views", "key": [key], "stage": stage, "features": {f"{key}_views": views}}
        for key, stage, views in [
            ("user", "request", {"agg": "count", "windows": ["1d", "7d"]}),
            ("item", "impression", {"agg": "count", "windows": ["7d"]}),
        ]
    },
    "scenes": {
        "s": {
            "request": {"user": "int64"},
            "candidate": {"item": "int64"},
            "features": ["user_views_1d", "user_views_7d", "item_views_7d"],
            "impressions": {"source": "shows", "within": "10m"},
            "labels": {"clicked": {"source": "clicks", "within": "1h"}},
        }
    },
}


class Run(NamedTuple):
    seconds: float
    peak_bytes: int


def contests(folder: Path, scale: float) -> Iterator[Result]:
    """A run at a tiny scale has only the first layout and job, and less history."""
    is_tiny = scale < 0.01
    projects = [serve(folder / str(days), days, scale) for days in (SHORT + 1 if is_tiny else LONG, SHORT)]
    for title, layout in list(LAYOUTS.items())[: 1 if is_tiny else None]:
        for project in projects:
            write_files(project, layout, scale)
        for job, arguments in list(JOBS.items())[: 1 if is_tiny else None]:
            yield from compare(projects, f"{job}, {title}", arguments, 1 if is_tiny else ROUNDS)


def compare(projects: list[Path], task: str, arguments: list[str], rounds: int) -> Iterator[Result]:
    """The first run has no index. Before each later one, the files of the last two days are made new."""
    expected, peer = whole_run(projects[-1], arguments), f"{SHORT} days"
    for project in projects:
        shutil.rmtree(project / "index", ignore_errors=True)
    first = [one_day(project, arguments, expected) for project in projects]
    later = [[one_day(renewed(project), arguments, expected) for project in projects] for _ in range(rounds)]
    long, short = (Run(*zip(*runs, strict=True)) for runs in zip(*later, strict=True))
    yield Result(task, peer, long.seconds, short.seconds, TARGET)
    yield Result("The same, peak memory", peer, long.peak_bytes, short.peak_bytes, TARGET, in_bytes=True)
    yield Result("The same, time of the first run", peer, (first[0].seconds,), (first[1].seconds,), TARGET)


def rows_of(days_ago: int, scale: float) -> dict[str, pa.Table]:
    """Requests come in the first half of each hour, and views in the second. 1% of views come twice."""
    rng, start_ms = np.random.default_rng(days_ago), END_MS - days_ago * DAY_MS

    def times(count: int, offset_ms: int) -> np.ndarray:
        halves_ms = np.sort(rng.integers(DAY_MS // 2, size=count))
        return start_ms + offset_ms + halves_ms + halves_ms // (HOUR_MS // 2) * (HOUR_MS // 2)

    count, requests = scaled(VIEWS, scale), scaled(REQUESTS, max(scale, 0.2))
    sent = np.sort(np.append(np.arange(count), np.arange(0, count, 100)))
    views = {
        "id": days_ago * count + np.arange(count),
        "user": rng.integers(USERS, size=count),
        "item": rng.integers(ITEMS, size=count),
        "t": times(count, HOUR_MS // 2),
    }
    shows = {
        "request_id": np.array([f"{days_ago}-{number}" for number in range(requests)]).repeat(SHOWN),
        "user": rng.integers(USERS, size=requests).repeat(SHOWN),
        "item": (rng.integers(ITEMS, size=requests).repeat(SHOWN) + np.arange(requests * SHOWN)) % ITEMS,
        "t": times(requests, 0).repeat(SHOWN),
    }
    clicked = np.flatnonzero(rng.random(requests * SHOWN) < 0.1)
    clicks = {name: values[clicked] for name, values in shows.items()}
    clicks["t"] += rng.integers(60_000, size=len(clicked))
    return {"views": pa.table(views).take(sent), "shows": pa.table(shows), "clicks": pa.table(clicks)}


def serve(project: Path, days: int, scale: float) -> Path:
    """Serves every request, and ingests the views at the end of each hour."""
    project.mkdir()
    now_ms = 0
    with skewless.Online(
        load_project(project, DEFINITIONS), project / "state", clock=lambda: now_ms
    ) as online:
        for days_ago in range(days, 0, -1):
            rows = rows_of(days_ago, scale)
            for hour in range(
                (END_MS - days_ago * DAY_MS) // HOUR_MS, (END_MS - (days_ago - 1) * DAY_MS) // HOUR_MS
            ):
                shows, views = (
                    rows[name].filter(pc.equal(pc.divide(rows[name]["t"], HOUR_MS), hour))
                    for name in ("shows", "views")
                )
                shown = shows.to_pydict()
                for first in range(0, len(shows), SHOWN):
                    now_ms, items = shown["t"][first], {"item": shown["item"][first : first + SHOWN]}
                    user, request_id = {"user": shown["user"][first]}, shown["request_id"][first]
                    online.won(online.request("s", user, items, request_id=request_id))
                now_ms = (hour + 1) * HOUR_MS
                online.ingest("views", views)
                online.flush()
    return project


def write_files(project: Path, layout: str, scale: float) -> None:
    shutil.rmtree(project / "data", ignore_errors=True)
    files: dict[Path, list[pa.Table]] = {}
    for days_ago in range(int(project.name), 0, -1):
        day = np.datetime64(END_MS // DAY_MS - days_ago, "D")
        for name, table in rows_of(days_ago, scale).items():
            files.setdefault(project / "data" / name / layout.format(day=day), []).append(table)
    for path, tables in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".csv":
            arrow_csv.write_csv(pa.concat_tables(tables), path)
        else:
            pq.write_table(pa.concat_tables(tables), path, row_group_size=len(tables[0]))


def renewed(project: Path) -> Path:
    """Touches the newest daily files of each source. A source that is one file is left as it is."""
    for source in (project / "data").iterdir():
        for path in sorted(path for path in source.rglob("*") if path.is_file())[1:][-2:]:
            path.touch()
    return project


def whole_run(project: Path, arguments: list[str]) -> pa.Table | None:
    """Returns the day's rows of a run without `--from`."""
    if arguments[0] == "check":
        return None
    _measured(project, [*arguments, "--out=whole.parquet"])
    table = pq.read_table(project / "whole.parquet")
    times = table["t" if arguments[0] == "backfill" else "impression_time"]
    return _sorted(table.filter(pc.equal(pc.strftime(times, "%Y-%m-%d"), DAY)))


def one_day(project: Path, arguments: list[str], expected: pa.Table | None) -> Run:
    shutil.rmtree(project / "out", ignore_errors=True)
    summary, run = _measured(project, [*arguments, "--out=out", f"--from={DAY}"])
    if expected is None:
        assert summary["rows"] == summary["funnel"]["verified"] > 0 == summary["mismatched_rows"]
    else:
        found = pq.read_table(project / f"out/date={DAY}", partitioning=None)
        assert len(found) and _sorted(found).equals(expected), f"the rows differ in {project}"
    return run


def _sorted(table: pa.Table) -> pa.Table:
    return table.sort_by([("request_id", "ascending"), ("item", "ascending")])


def _measured(project: Path, arguments: list[str]) -> tuple[dict, Run]:
    command = [
        sys.executable,
        "-c",
        LAUNCHER,
        sys.executable,
        "-m",
        "skewless",
        *arguments,
        ".",
        "--scene=s",
        "--json",
    ]
    environment, start = os.environ | {"SKEWLESS_INDEX": str(project / "index")}, time.perf_counter()
    done = subprocess.run(
        command, cwd=project, env=environment, check=True, stdout=subprocess.PIPE, text=True
    )
    summary, _, peak = done.stdout.strip().rpartition("\n")
    return json.loads(summary), Run(time.perf_counter() - start, int(peak))
