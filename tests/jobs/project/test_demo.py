import pyarrow.parquet as pq
import pytest

import skewless
from skewless.jobs.project.demo.traffic import simulate
from tests.support.cli import refusal_of, run, summary_of


def test_the_simulation_depends_on_its_seed_alone():
    assert simulate(20, seed=1) == simulate(20, seed=1) != simulate(20, seed=2)


@pytest.mark.slow
def test_the_demo_reports_what_its_files_hold(tmp_path):
    summary = summary_of("demo", "--out", tmp_path, "--requests", 200)

    samples = pq.read_table(tmp_path / "samples.parquet")
    assert summary["candidates"] > summary["winners"] > summary["samples"] == samples.num_rows > 0
    assert summary["verified"] == summary["samples"]
    assert (summary["checked_rows"], summary["mismatched_rows"]) == (summary["winners"], 0)
    assert 0 < summary["bytes_logged"] < summary["bytes_logging_everything"]
    assert (tmp_path / "report/report.html").exists()

    plan = skewless.load(tmp_path)
    rows = samples.select(["user_id", "device", "item_id", "impression_time"])
    naive = skewless.backfill(plan, "feed", rows, time_column="impression_time")
    features = list(plan.scene("feed").features)
    pairs = zip(samples.to_pylist(), naive.to_pylist(), strict=True)
    wrong = [sum(served[name] != late[name] for name in features) for served, late in pairs]
    assert summary["naive_join"]["wrong_values"] == sum(wrong) > 0
    assert summary["naive_join"]["wrong_samples"] == sum(map(bool, wrong))


@pytest.mark.slow
def test_a_second_run_replaces_the_first_and_keeps_other_files(tmp_path):
    run("demo", "--out", tmp_path, "--requests", 30)
    first = pq.read_table(tmp_path / "samples.parquet")
    (tmp_path / "notes.txt").write_text("mine")

    printed = run("demo", "--out", tmp_path, "--requests", 30).stdout

    assert "0 of 300 winners" in printed
    assert pq.read_table(tmp_path / "samples.parquet").equals(first)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_the_demo_stays_out_of_a_folder_that_is_not_its_own(starter):
    assert "holds no earlier demo" in refusal_of("demo", "--out", starter)
