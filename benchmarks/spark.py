"""Backfill at scale, from Parquet to Parquet: on Spark, and on one machine within a memory limit."""

import contextlib
import io
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import skewless
from benchmarks.backfill import FEATURES, FUNCTIONS, SPAN_MS, START_MS, WINDOWS_MS
from benchmarks.harness import KEYED_EVENTS, Result, load_project, scaled
from skewless.jobs.cli.root import main
from skewless.offline.engines.spark.session import spark_session

KEYS = 100_000
EVENTS_PER_REQUEST = 4
_FILE_ROWS = 1_000_000
_LEAST_BASE_S = 30
_HOT_KEY_ROUNDS = 3
_SETTINGS = {
    "spark.driver.memory": "4g",
    "spark.sql.shuffle.partitions": str(4 * (os.cpu_count() or 1)),
    "spark.sql.window.segmentTree.blockSize": "16",
}
_FORMS = {
    "tiles": ("", False),
    "tiles, segment trees": ("", True),
    "tiles, segment trees, one shuffle by key": ("/*+ REPARTITION(k) */", True),
}

DEFINITIONS = {
    "sources": {"events": KEYED_EVENTS | {"path": "events"}},
    "groups": {
        "g": {
            "source": "events",
            "key": ["k"],
            "features": {name: {"agg": name, "of": "v", "windows": list(WINDOWS_MS)} for name in FUNCTIONS},
        }
    },
    "scenes": {"s": {"request": {"k": "int64"}, "features": FEATURES}},
}


def against_sql(folder: Path, scale: float) -> Iterator[Result]:
    """One run of each side, as the SQL takes minutes. A twentieth of the data warms up.

    Every form of the SQL runs at full size, as sparser data has shorter frames and favours another.
    """
    events = scaled(10_000_000, scale)
    small = _project(folder / "small", scaled(events, 0.05), hot_share=1 / 3)
    even, skewed = _project(folder / "even", events), _project(folder / "skewed", events, hot_share=1 / 3)
    with spark_session(conf=_SETTINGS) as session:
        _on_spark(small)
        _by_sql(session, small, list(_FORMS)[-1])
        theirs_s, form = min((_by_sql(session, even, form), form) for form in _FORMS)
        ours_s = _on_spark(even)
        turns = [(_on_spark(skewed), _on_spark(even)) for _ in range(_HOT_KEY_ROUNDS)]
        peer = f"Spark SQL {session.version}, {form}"
    _compare(_sorted(even / "ours"), _sorted(_answers(even, form)))
    _compare_with_one_process(skewed / "ours")
    yield Result(f"12 windows on Spark: {_sizes(events)}", peer, (ours_s,), (theirs_s,), target=1 / 5)
    task = "The same, with a third of the events and requests on one key"
    yield Result(task, "Skewless on Zipf keys", *zip(*turns, strict=True), target=1.5)


def growth(folder: Path, scale: float) -> Iterator[Result]:
    """On one core, which needs the least disk for a run that long. The first run only warms up."""

    def seconds_for(events: int) -> float:
        project = _project(folder / f"{events}_events", events)
        seconds = _on_spark(project)
        _compare_with_one_process(project / "ours")
        shutil.rmtree(project)
        return seconds

    events, least_s = scaled(3_000_000, scale), _LEAST_BASE_S * scale
    with spark_session("local[1]", _SETTINGS):
        seconds_for(events)
        while (base_s := seconds_for(events)) < least_s:
            events = int(float(f"{events * 1.15 * least_s / base_s:.2g}"))
        grown_s = seconds_for(10 * events)
    task = f"Ten times the data on one Spark core: {_sizes(10 * events)}"
    yield Result(task, f"Skewless on {events:,} events", (grown_s,), (base_s,), target=12)


def within_memory(folder: Path, scale: float) -> Iterator[Result]:
    events = scaled(20_000_000, scale)
    project = _project(folder, events)
    start = time.perf_counter()
    command = [sys.executable, "-m", "skewless", *_arguments(project), "--memory", "2GiB"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0
    task = (
        f"Peak resident memory with `--memory 2GiB`: {_sizes(events)}, in {time.perf_counter() - start:.0f} s"
    )
    _compare_with_one_process(project / "ours")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    yield Result(task, "the limit", (peak,), (2 << 30,), target=1, in_bytes=True)


def _sizes(events: int) -> str:
    return f"{events:,} events, {events // EVENTS_PER_REQUEST:,} requests, {KEYS:,} Zipf keys"


def _project(folder: Path, events: int, hot_share: float = 0) -> Path:
    """Thirty days of both, in files in time order, as logs are."""
    rng, popularity = np.random.default_rng(0), 1 / np.arange(1, KEYS + 1)
    popularity /= popularity.sum()
    if hot_share:
        popularity = np.append(hot_share, popularity[1:] * (1 - hot_share) / popularity[1:].sum())
    for name, count in (("events", events), ("rows", max(events // EVENTS_PER_REQUEST, 1))):
        (folder / name).mkdir(parents=True)
        for start in range(0, count, _FILE_ROWS):
            size = min(_FILE_ROWS, count - start)
            keys = rng.permutation(np.arange(KEYS).repeat(rng.multinomial(size, popularity)))
            time_ms = START_MS + (np.sort(rng.random(size)) * size + start) * (SPAN_MS / count)
            if name == "events":
                columns = {"k": keys, "t": time_ms.astype(np.int64), "v": rng.lognormal(3, 1, size).round(2)}
            else:
                columns = {"id": start + np.arange(size), "k": keys, "request_time": time_ms.astype(np.int64)}
            pq.write_table(pa.table(columns), folder / name / f"{start:012d}.parquet", use_dictionary=False)
    load_project(folder, DEFINITIONS)
    return folder


def _arguments(project: Path) -> list[str]:
    return ["backfill", str(project), "--scene=s", f"--rows={project / 'rows'}", f"--out={project / 'ours'}"]


def _on_spark(project: Path) -> float:
    """Gives the seconds taken."""
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        assert not main([*_arguments(project), "--engine=spark"], standalone_mode=False)
    return _seconds_since(start, f"Skewless on {project.name}")


def _by_sql(session, project: Path, form: str) -> float:
    hint, has_trees = _FORMS[form]
    session.conf.set("spark.sql.window.segmentTree.enabled", has_trees)
    start = time.perf_counter()
    tables = {name: session.read.parquet(str(project / name)) for name in ("events", "rows")}
    session.sql(_query(hint), **tables).write.mode("overwrite").parquet(str(_answers(project, form)))
    return _seconds_since(start, f"SQL ({form}) on {project.name}")


def _answers(project: Path, form: str) -> Path:
    return project / f"theirs_{list(_FORMS).index(form)}"


def _seconds_since(start: float, run: str) -> float:
    """They are also shown at once, as the table is minutes away and has only the fastest form."""
    seconds = time.perf_counter() - start
    print(f"{run}: {seconds:.1f} s", file=sys.stderr)
    return seconds


def _query(hint: str) -> str:
    """Each window is whole tiles of five minutes and of an hour, and a running total in the request's own.

    Range frames over the events themselves are far slower: Spark adds up a sliding frame afresh for each row.
    """

    def totals(name: str, frame: str) -> str:
        return f"sum(c) OVER {frame} c_{name}, sum(s) OVER {frame} s_{name}, max(m) OVER {frame} m_{name}"

    def finished(window: str, *parts: str) -> str:
        count, total = (" + ".join(f"coalesce({x}_{part}, 0)" for part in ("own", *parts)) for x in "cs")
        greatest = ", ".join(f"m_{part}" for part in ("own", *parts))
        return (
            f"{count} count_{window}, {total} sum_{window}, try_divide({total}, {count}) mean_{window}, "
            f"greatest({greatest}) max_{window}"
        )

    return f"""
    WITH mixed AS (
      SELECT {hint} *, t DIV 300000 f FROM (
        SELECT NULL id, k, t, 1 c, v s, v m FROM {{events}}
        UNION ALL SELECT id, k, request_time, 0, NULL, NULL FROM {{rows}})),
    own AS (
      SELECT id, k, t, f, f DIV 12 h, {totals("own", "w")} FROM mixed
      WINDOW w AS (PARTITION BY k, f ORDER BY t, c ROWS UNBOUNDED PRECEDING)),
    fives AS (
      SELECT k, f, f DIV 12 h, sum(c) c, sum(s) s, max(m) m, min(c) = 0 asked FROM mixed GROUP BY k, f),
    by_five AS (
      SELECT k, f, asked, {totals("1h", "a")}, {totals("hour", "b")} FROM fives
      WINDOW a AS (PARTITION BY k ORDER BY f RANGE BETWEEN 12 PRECEDING AND 1 PRECEDING),
        b AS (PARTITION BY k, h ORDER BY f ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)),
    hours AS (SELECT k, h, sum(c) c, sum(s) s, max(m) m, max(asked) asked FROM fives GROUP BY k, h),
    by_hour AS (
      SELECT k, h, asked, {totals("1d", "a")}, {totals("7d", "b")} FROM hours
      WINDOW a AS (PARTITION BY k ORDER BY h RANGE BETWEEN 24 PRECEDING AND 1 PRECEDING),
        b AS (PARTITION BY k ORDER BY h RANGE BETWEEN 168 PRECEDING AND 1 PRECEDING))
    SELECT id, k, timestamp_millis(t) request_time,
      {finished("1h", "1h")}, {finished("1d", "hour", "1d")}, {finished("7d", "hour", "7d")}
    FROM (SELECT * FROM own WHERE id IS NOT NULL)
      JOIN (SELECT * FROM by_five WHERE asked) USING (k, f)
      JOIN (SELECT * FROM by_hour WHERE asked) USING (k, h)
    """


def _sorted(out: Path, **options) -> pa.Table:
    return pq.read_table(out, columns=["id", *FEATURES], **options).sort_by("id")


def _compare(ours: pa.Table, peer: pa.Table) -> None:
    """Spark rounds its sums as it goes, so those can only be close."""
    for name in ours.schema.names:
        np.testing.assert_allclose(ours[name].to_numpy(), peer[name].to_numpy(), rtol=1e-9, err_msg=name)


def _compare_with_one_process(out: Path) -> None:
    """Bit for bit, on the hottest key and a few others."""
    some = {"filters": [("k", "in", [0, 50, 5_000, KEYS - 1])]}
    rows, events = (pq.read_table(out.parent / name, **some) for name in ("rows", "events"))
    expected = skewless.backfill(skewless.load(out.parent), "s", rows, sources={"events": events})
    assert _sorted(out, **some).equals(expected.select(["id", *FEATURES]).sort_by("id"))
