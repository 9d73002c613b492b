import json
import os

import pyarrow.parquet as pq
import pytest

import skewless
from skewless.offline.output import day_folders
from tests.support.cli import refusal_of, run, summary_of
from tests.support.shop import DAYS, backfill_command, rows_in, samples_command, write_shop

ALL_DAYS = ["--from", DAYS[0], "--to", DAYS[-1]]


def manifest_of(out, day):
    return json.loads((out / f"date={day}" / "_skewless_manifest.json").read_text())


def interrupt_at(monkeypatch, day):
    commit = day_folders.commit_folder

    def failing(staged, folder, manifest):
        if folder.name.endswith(day):
            monkeypatch.setattr(day_folders, "commit_folder", commit)
            raise KeyboardInterrupt
        commit(staged, folder, manifest)

    monkeypatch.setattr(day_folders, "commit_folder", failing)


@pytest.mark.parametrize("logged", [True, False], ids=["logged", "first_day"])
def test_samples_day_by_day_are_those_of_one_long_run(shop, tmp_path, logged):
    state = ["--state", shop / "state"] if logged else []
    whole = summary_of(*samples_command(shop, tmp_path / "whole", *state))

    days = [*DAYS, "2025-03-05", "2025-03-06"]
    parts = [
        summary_of(*samples_command(shop, tmp_path / "daily", *state, "--from", day), status=status)
        for day, status in zip(days, [0, 0, 0, 75, 75, 75], strict=True)  # The last windows pass --until.
    ]

    assert rows_in(tmp_path / "daily") == rows_in(tmp_path / "whole")
    assert sum(part["impressions"] for part in parts) == whole["impressions"]
    for reason, count in whole["left_out"].items():
        assert sum(part["left_out"].get(reason, 0) for part in parts) == count


def test_backfill_day_by_day_is_that_of_one_long_run(shop, tmp_path):
    run(*backfill_command(shop, tmp_path / "whole"))

    for day in DAYS:
        run(*backfill_command(shop, tmp_path / "daily", "--from", day))

    assert rows_in(tmp_path / "daily") == rows_in(tmp_path / "whole")


def test_each_day_has_its_rows_and_a_manifest(shop, tmp_path, in_parts):
    out = tmp_path / "out"

    summary = summary_of(*backfill_command(shop, out, "--from", DAYS[2], "--to", "2025-03-05", *in_parts))

    assert sorted(os.listdir(out)) == ["date=2025-03-03", "date=2025-03-04", "date=2025-03-05"]
    for day, counts in summary["days"].items():
        table, manifest = pq.read_table(out / f"date={day}", partitioning=None), manifest_of(out, day)
        assert {str(time.date()) for time in table["request_time"].to_pylist()} <= {day}
        assert manifest["rows"] == counts["rows"] == len(table) == sum(manifest["files"].values())
        assert list(manifest["schema"]) == table.schema.names
        assert manifest["fingerprints"]["plan"] == skewless.load(shop).fingerprint
    assert [counts["rows"] > 0 for counts in summary["days"].values()] == [True, True, False]


def test_a_rerun_replaces_only_its_days(shop, tmp_path):
    out = tmp_path / "out"
    run(*backfill_command(shop, out, *ALL_DAYS))
    before, rows = [manifest_of(out, day)["run"] for day in DAYS], rows_in(out)

    run(*backfill_command(shop, out, "--from", DAYS[1]))

    assert [manifest_of(out, d)["run"] == b for d, b in zip(DAYS, before, strict=True)] == [
        True,
        False,
        True,
        True,
    ]
    assert rows_in(out) == rows


def test_an_interrupted_run_leaves_whole_days_and_resumes(shop, tmp_path, monkeypatch):
    out = tmp_path / "out"
    run(*backfill_command(shop, out, *ALL_DAYS))
    rows = rows_in(out)
    interrupt_at(monkeypatch, DAYS[2])
    run(*backfill_command(shop, out, *ALL_DAYS), status=130)
    assert rows_in(out) == rows
    before = [manifest_of(out, day)["run"] for day in DAYS]

    summary = summary_of(*backfill_command(shop, out, *ALL_DAYS))

    assert [manifest_of(out, d)["run"] == b for d, b in zip(DAYS, before, strict=True)] == [
        True,
        True,
        False,
        False,
    ]
    assert (summary["resumed_days"], summary["rows"], len(os.listdir(out))) == (2, 450, 4)
    assert rows_in(out) == rows


def test_a_run_starts_afresh_if_its_input_changed(tmp_path, monkeypatch):
    shop = write_shop(tmp_path / "shop")
    interrupt_at(monkeypatch, DAYS[2])
    run(*backfill_command(shop, tmp_path / "out", *ALL_DAYS), status=130)
    (shop / "data/clicks/0.parquet").unlink()

    assert summary_of(*backfill_command(shop, tmp_path / "out", *ALL_DAYS))["resumed_days"] == 0


def test_a_folder_of_other_files_is_never_replaced(shop, tmp_path):
    (theirs := tmp_path / "out" / f"date={DAYS[1]}").mkdir(parents=True)
    (theirs / "mine.parquet").write_text("kept")

    assert "did not write" in refusal_of(*backfill_command(shop, tmp_path / "out", *ALL_DAYS))
    assert [path.name for path in (tmp_path / "out").rglob("*")] == [theirs.name, "mine.parquet"]


@pytest.mark.parametrize("is_folder", [False, True])
def test_days_are_not_added_to_output_that_has_none(shop, tmp_path, is_folder):
    if is_folder:
        (tmp_path / "out").mkdir()
    run(*backfill_command(shop, tmp_path / "out"))

    assert "not daily output" in refusal_of(*backfill_command(shop, tmp_path / "out", *ALL_DAYS))
    assert len(pq.read_table(tmp_path / "out")) == 450


@pytest.mark.parametrize(("folder", "status"), [("2025-03-03", 0), ("2025-03-02", 2)])
def test_rows_from_daily_folders_keep_their_date_or_nothing_is_written(shop, tmp_path, folder, status):
    rows, out = tmp_path / "rows", tmp_path / "out"
    (rows / f"date={folder}").mkdir(parents=True)
    (rows / f"date={folder}/0.csv").write_text("user,item,request_time\nhot,1,2025-03-03T23:59:59Z\n")

    result = run("backfill", shop, "--scene", "s", "--rows", rows, "--out", out, *ALL_DAYS, status=status)

    if status:
        assert ("would clash" in result.stderr, out.exists()) == (True, False)
    else:
        assert pq.read_table(out)["date"].to_pylist() == [folder]
        files = [pq.read_schema(file).names for file in out.rglob("*.parquet")]
        assert files == [list(manifest_of(out, folder)["schema"])] * len(DAYS)
