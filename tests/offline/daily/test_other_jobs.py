"""`--from` and `--to` mean the same days in the jobs that write no folder for each."""

from collections import Counter

import pyarrow.parquet as pq
import pytest

from tests.support.cli import refusal_of, run, summary_of
from tests.support.shop import DAYS, HOUR_MS, START_MS, backfill_command, rows_in, samples_command, write_shop

MIDDLE = ["--from", DAYS[1], "--to", DAYS[2]]


def in_the_middle(path, time):
    rows = pq.read_table(path).to_pylist()
    return [row for row in rows if START_MS + 24 * HOUR_MS <= row[time] < START_MS + 72 * HOUR_MS]


@pytest.mark.parametrize("engine", ["local", "spill"])
def test_fit_learns_from_those_days(tmp_path, engine):
    fitted = {
        "of_source": {"fit": "vocabulary", "source": "shows", "of": "request_id"},
        "of_scene": {"fit": "vocabulary", "scene": "s", "of": "user"},
    }
    shop = write_shop(tmp_path, fitted=fitted)

    found = summary_of("fit", shop, "--rows", shop / "data/rows", "--engine", engine, *MIDDLE)["fitted"]

    shows, rows = in_the_middle(shop / "data/shows", "t"), in_the_middle(shop / "data/rows", "request_time")
    assert found["of_source"] == {"count": len(shows), "size": len({row["request_id"] for row in shows})}
    assert found["of_scene"] == {"count": len(rows), "size": len({row["user"] for row in rows})}


def test_monitor_tests_those_days_against_the_earlier_ones(shop, tmp_path):
    run(*samples_command(shop, tmp_path / "samples"))
    days = Counter(
        str(time.date()) for time in pq.read_table(tmp_path / "samples")["request_time"].to_pylist()
    )
    command = ["monitor", shop, "--scene", "s", "--samples", tmp_path / "samples"]

    found = summary_of(*command, *MIDDLE)

    assert (found["samples"], found["reference_samples"]) == (days[DAYS[1]] + days[DAYS[2]], days[DAYS[0]])
    assert found == summary_of(*command, "--since", DAYS[1], "--until", DAYS[3])
    assert "not both" in refusal_of(*command, *MIDDLE, "--since", DAYS[0])


def test_replay_serves_the_requests_of_those_days(shop, tmp_path):
    rows = ["--scene", "s", "--rows", shop / "data/rows", *MIDDLE]

    run("replay", shop, *rows, "--state", tmp_path / "state", "--out", tmp_path / "served")

    run("backfill", shop, *rows, "--out", tmp_path / "days")
    assert rows_in(tmp_path / "served") == rows_in(tmp_path / "days")


def test_advise_measures_the_requests_of_those_days(shop):
    found = summary_of("advise", shop, "--scene", "s", "--state", shop / "state", *MIDDLE)

    rows = in_the_middle(shop / "data/rows", "request_time")
    assert (found["requests"], found["winners"], found["impressions"]) == (
        len(rows) // 3,
        len(rows),
        len(rows),
    )


@pytest.mark.parametrize("is_served", [True, False])
def test_another_system_is_compared_on_those_days(shop, tmp_path, is_served):
    run(*backfill_command(shop, theirs := tmp_path / "theirs.parquet"))
    ours = ["--state", shop / "state"] if is_served else []

    found = summary_of(
        "check", shop, "--scene", "s", "--against", theirs, *ours, "--out", tmp_path / "r", *MIDDLE
    )

    assert (found["rows"], found["left_out"]) == (len(in_the_middle(shop / "data/rows", "request_time")), {})
