"""Parts that turn out too large are split further, and what cannot be split is refused.

Limits are a few hundred kilobytes here. `benchmarks/memory.py` measures the memory of real processes.
"""

import gzip

import numpy as np
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest

import skewless
from skewless.errors import SkewlessError
from skewless.feature_defs.plan.records import Location
from skewless.offline.engines import selection, sizing
from skewless.offline.engines.interface import ScanSpec
from skewless.offline.engines.selection import Compute
from skewless.offline.engines.sizing import PartitionTooLarge, Sizing
from skewless.offline.engines.spill import SpillEngine
from skewless.offline.inputs.splits import estimated_work_bytes, open_input
from skewless.pipelines.resources.memory_budget import OverBudget, budget, reserve, temporary_reservations
from skewless.pipelines.resources.threads import PIECE_ROWS, parallel_map
from tests.support.cli import refusal_of, summary_of
from tests.support.projects import write_project

LIMIT_BYTES = 400_000
START_MS, EVENTS, ROWS, USERS = 1_700_000_000_000, 1500, 400, 3
LAST_K = {"agg": "last_k", "of": "item", "k": 500}


@pytest.fixture
def small_limit(monkeypatch):
    """Gives the size of all that a task read from a shuffle."""
    monkeypatch.setattr(sizing, "_LEAST_LIMIT_BYTES", 0)
    monkeypatch.setattr(sizing, "usable_bytes", lambda memory_bytes: 4 * LIMIT_BYTES)
    read, read_tag = [], SpillEngine._read

    def recorded(engine, shuffles, partition, earlier, tag):
        found = read_tag(engine, shuffles, partition, earlier, tag)
        read.append(sum(shuffle.size(partition, tag) for shuffle in shuffles))
        return found

    monkeypatch.setattr(SpillEngine, "_read", recorded)
    return read


def project(folder, feature, derived=None, *, users=USERS, events=EVENTS, **group):
    """Every user has about 500 events, each with another item, before the first request."""
    columns = {"user": "int64", "item": "int64"}
    time = {"column": "ts", "unit": "ms"}
    definitions = {
        "sources": {
            "events": {"kind": "events", "time": time, "columns": columns},
            "shows": {"kind": "events", "time": time, "columns": columns | {"request_id": "string"}},
        },
        "groups": {
            "g": {"source": "events", "key": ["user"], "features": {"f": feature | {"windows": ["9d"]}}}
            | group
        },
        "features": derived or {},
        "scenes": {
            "s": {
                "request": {"user": "int64"},
                "candidate": {"item": "int64"},
                "features": list(derived or ["f_9d"]),
                "impressions": {"source": "shows", "within": "1m"},
                "labels": {"liked": {"of": "item < 9"}},
            }
        },
    }
    data = {
        "events": [{"ts": START_MS - 86_400_000 + n, "user": n % users, "item": n} for n in range(events)],
        "shows": [
            {"ts": START_MS + n, "request_id": f"r{n}", "user": n % users, "item": n} for n in range(ROWS)
        ],
    }
    plan = write_project(folder, definitions, data)
    pq.write_table(pa.Table.from_pylist(data["shows"]), folder / "rows.parquet")
    return plan, data


def backfill_command(folder, out):
    return (
        "backfill",
        folder,
        "--scene=s",
        "--rows",
        folder / "rows.parquet",
        "--time-column=ts",
        "--out",
        out,
    )


@pytest.mark.parametrize(
    ("feature", "options"),
    [
        (LAST_K, {}),
        (LAST_K, {"users": 1}),
        ({"agg": "histogram", "of": "item"}, {}),
        ({"agg": "count", "by": "item"}, {}),
        ({"agg": "most_frequent_k", "of": "item", "k": 500}, {}),
        (LAST_K | {"k": 2}, {"derived": {"padded": "pad(f_9d, 500, 0)"}}),
        (LAST_K | {"k": 15}, {"derived": {"pairs": "cross_all(f_9d, f_9d)"}}),
    ],
    ids=["last_k", "hot_key", "histogram", "by", "most_frequent_k", "pad", "cross_all"],
)
def test_small_inputs_with_wide_results_spill_in_parts_that_fit(tmp_path, small_limit, feature, options):
    plan, _ = project(tmp_path / "p", feature, **options)
    expected = skewless.backfill(plan, "s", pq.read_table(tmp_path / "p/rows.parquet"), time_column="ts")

    summary_of(*backfill_command(tmp_path / "p", tmp_path / "out.parquet"))

    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == expected.to_pylist()
    assert 0 < max(small_limit) <= LIMIT_BYTES < expected.nbytes / 2


def test_narrow_results_stay_in_memory(tmp_path, small_limit):
    project(tmp_path / "p", LAST_K | {"k": 5})

    summary_of(*backfill_command(tmp_path / "p", tmp_path / "out.parquet"))

    assert small_limit == []


@pytest.mark.parametrize("stage", ["request", "impression"])
def test_samples_and_check_of_wide_rows_run_in_parts_that_fit(tmp_path, small_limit, stage):
    plan, data = project(tmp_path / "p", LAST_K, stage=stage)
    now_ms = START_MS
    with skewless.Online(plan, tmp_path / "state", clock=lambda: now_ms) as online:
        online.ingest("events", data["events"])
        for show in data["shows"]:
            now_ms, user, item = show["ts"], {"user": show["user"]}, {"item": [show["item"]]}
            online.won(online.request("s", user, item, request_id=show["request_id"]))
    scene = tmp_path / "p", "--scene=s", "--state", tmp_path / "state"

    for command, count in (
        (
            ["samples", *scene, "--until=2024-01-01", "--out", tmp_path / "days", "--from=2023-11-14"],
            "verified",
        ),
        (["samples", *scene, "--until=2024-01-01", "--out", tmp_path / "one.parquet"], "verified"),
        (["check", *scene, "--out", tmp_path / "report"], "rows"),
    ):
        small_limit.clear()
        assert summary_of(*command)[count] == ROWS
        assert 0 < max(small_limit) <= LIMIT_BYTES
    assert skewless.Feed(tmp_path / "days").samples == skewless.Feed(tmp_path / "one.parquet").samples == ROWS


def test_fit_of_a_wide_feature_runs_in_parts_that_fit(tmp_path, small_limit):
    project(tmp_path, LAST_K)
    (tmp_path / "learned.yaml").write_text("fitted: {ids: {fit: vocabulary, scene: s, of: f_9d}}")

    assert summary_of("fit", tmp_path)["fitted"] == {"ids": {"count": ROWS * 500, "size": EVENTS}}
    assert 0 < max(small_limit) <= LIMIT_BYTES


def test_a_row_that_no_task_has_room_for_is_refused_and_nothing_is_written(tmp_path, small_limit):
    project(tmp_path / "p", LAST_K | {"k": 300}, {"pairs": "cross_all(f_9d, f_9d)"})

    refusal = refusal_of(*backfill_command(tmp_path / "p", tmp_path / "out.parquet"))

    assert "needs a --memory of at least" in refusal
    assert not (tmp_path / "out.parquet").exists()


def test_a_comparison_with_a_file_cannot_spill_and_is_refused(tmp_path, small_limit):
    project(tmp_path / "p", LAST_K)
    summary_of(*backfill_command(tmp_path / "p", tmp_path / "theirs.parquet"))
    against = "--against", tmp_path / "theirs.parquet", "--time-column=ts", "--out", tmp_path / "report"

    assert "give a larger --memory" in refusal_of("check", tmp_path / "p", "--scene=s", *against)


def test_only_the_shuffle_that_was_too_large_gets_more_parts():
    limits, attempts = Sizing(1 << 26), []

    def job():
        attempts.append([limits.partitions_for(1), limits.partitions_for(1)])
        limits.check(attempts[-1][1], 10 * limits.limit_bytes / attempts[-1][1])
        return "done"

    assert limits.run(job) == "done"
    assert attempts == [[1, 1], [1, 15]]


@pytest.mark.parametrize(
    ("is_exact", "times_the_limit", "attempts"), [(True, 3, 2), (False, 3, 2), (False, 1.1, 5)]
)
def test_a_part_that_more_parts_leave_as_large_is_soon_refused(is_exact, times_the_limit, attempts):
    limits, tried = Sizing(1 << 26), []

    def job():
        tried.append(limits.partitions_for(1))
        raise PartitionTooLarge(tried[-1], times_the_limit * limits.limit_bytes, is_exact=is_exact)

    with pytest.raises(SkewlessError, match=r"needs a --memory of at least \d+MiB"):
        limits.run(job)
    assert len(tried) == attempts


def test_the_memory_that_a_refusal_names_is_enough():
    def job_within(memory_bytes):
        limits = Sizing(sizing.task_limit_bytes(memory_bytes))
        limits.run(lambda: limits.check(limits.partitions_for(1), 500_000_000))

    with pytest.raises(SkewlessError) as refusal:
        job_within(1 << 30)
    named_mib = int(str(refusal.value).partition("at least ")[2].partition("MiB")[0])

    job_within(named_mib << 20)
    with pytest.raises(SkewlessError):
        job_within((named_mib - 1) << 20)


def test_a_budget_holds_across_threads_and_gets_back_what_was_transient():
    with budget(100) as spent:
        with temporary_reservations():
            reserve(90)
        parallel_map(reserve, [10] * 8, 2 * PIECE_ROWS)
        assert (spent.used_bytes, spent.peak_bytes) == (80, 90)
        with pytest.raises(OverBudget), temporary_reservations():
            reserve(21)
    reserve(1000)


def write_long_text(path):
    table = pa.table({"text": ["x" * 2000] * 3000})
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress("\n".join(["text", *table["text"].to_pylist()]).encode()))
    else:
        (pq.write_table if path.suffix == ".parquet" else feather.write_feather)(table, path)


@pytest.mark.parametrize("name", ["rows.parquet", "rows.arrow", "rows.csv.gz"])
def test_long_text_is_measured_although_its_file_is_small(tmp_path, name):
    write_long_text(tmp_path / name)

    work_bytes = estimated_work_bytes(Location((str(tmp_path / name),)), ScanSpec(["text"], 100))

    assert (tmp_path / name).stat().st_size < 100_000
    assert 2 * 6_000_000 < work_bytes < 6 * 6_000_000


@pytest.mark.parametrize("name", ["rows.parquet", "rows.arrow"])
def test_long_text_is_read_in_batches_that_fit(tmp_path, name):
    write_long_text(tmp_path / name)
    given = open_input(SpillEngine(tmp_path, 1_000_000), tmp_path / name, Location(), ScanSpec(["text"], 100))

    lengths = given.scan(lambda split, batches: [batch.length for batch in batches], 1).notes(int)

    assert sum(lengths) == 3000
    assert max(lengths) * 2000 < 1_000_000 / 3


def test_lists_count_by_their_elements_and_columns_that_are_not_read_do_not(tmp_path):
    lists = pa.ListArray.from_arrays(np.arange(101) * 1000, np.zeros(100_000, np.int64))
    pq.write_table(pa.table({"n": np.arange(100), "ids": lists}), tmp_path / "rows.parquet")
    location = Location((str(tmp_path / "rows.parquet"),))

    assert estimated_work_bytes(location, ScanSpec(["ids"], 200)) > 3 * lists.nbytes
    assert estimated_work_bytes(location, ScanSpec(["n"], 200)) == 100 * 200


def test_the_default_limit_can_always_be_met(monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text("500000000")
    monkeypatch.setattr(selection, "_CONTAINER_LIMITS", [tmp_path / "memory.max"])

    assert selection.default_memory_bytes() == sizing.LEAST_MEMORY_BYTES
    assert Compute().spare_bytes(lambda enough: 1_000_000) >= 0
