"""`--fill` writes the days that a change can affect, and no others."""

import json
import shutil

import pytest

from skewless.online.stage_logs import segment_files
from skewless.pipelines.intake.values.time_text import iso_time
from tests.offline.daily.test_same_as_full_run import ARRIVAL, serve
from tests.support.cli import refusal_of, run, summary_of
from tests.support.days import DAY_MS, day_of, days_from, definitions, job, traffic, write_days
from tests.support.shop import HOUR_MS, START_MS, rows_in

pytestmark = pytest.mark.usefixtures("small_parts")


class Filled:
    """A job's output for the first eight days, which `after` brings up to date."""

    def __init__(self, folder, name, layout="dt/csv", project=None, rows=None):
        self.folder, self.layout, self.project = folder, layout, project
        self.rows, self.out = rows or traffic(9), folder / "out"
        self.command = [*job(name, folder), *days_from(0, 7)]
        write_days(folder, self.rows, layout, project)

    def fill(self, *more, status=0):
        self.summary = summary_of(*self.command, "--out", self.out, "--fill", *more, status=status)
        return [number for number in range(20) if day_of(number) in self.summary["filled_days"]]

    def after_rewriting(self):
        """Returns the days that are written again, once every file is new and holds the present `rows`."""
        write_days(self.folder, self.rows, self.layout, self.project)
        return self.fill()

    def row_at(self, source, day, hour):
        time_ms = START_MS + day * DAY_MS + hour * HOUR_MS
        return next(row for row in self.rows[source] if row["t"] >= time_ms)

    def assert_as_new(self):
        run(*self.command, "--out", self.folder / "new")
        assert rows_in(self.out) == rows_in(self.folder / "new")


@pytest.mark.parametrize("layout", ["dt/parquet", "one/csv"])
def test_a_backfill_redoes_the_days_whose_windows_hold_a_change(tmp_path, layout):
    days = Filled(tmp_path, "backfill", layout)
    assert days.fill() == list(range(8))

    days.rows = traffic(11)
    assert days.after_rewriting() == []
    days.row_at("views", 2, 12)["seconds"] += 1
    assert days.after_rewriting() == [2, 3, 4]
    assert set(days.summary["filled_days"].values()) == {"changed: features from views"}
    days.rows["items"].remove(days.row_at("items", 0, 12))
    days.row_at("rows", 6, 0)["note"] = "restated"
    assert days.after_rewriting() == [0, 1, 6]
    days.assert_as_new()


def test_a_late_row_redoes_only_the_days_by_which_it_had_arrived(tmp_path):
    days = Filled(tmp_path, "backfill", project=definitions(**ARRIVAL))
    days.fill()

    for got_on, expected in [(8, []), (4, [4, 5])]:
        days.rows["views"].append(days.row_at("views", 3, 12) | {"got": START_MS + got_on * DAY_MS + 5})
        assert days.after_rewriting() == expected
    days.assert_as_new()


def test_a_change_reaches_as_far_as_a_chain_of_repeats(tmp_path):
    days = Filled(tmp_path, "backfill", project=definitions(id="id"))
    for hour in range(12, 8 * 24, 15):
        days.row_at("views", 0, hour)["id"] = -1
    days.after_rewriting()
    assert days.fill() == []

    days.rows["views"].remove(days.row_at("views", 0, 12))  # Every other view of the chain now counts.

    assert days.after_rewriting() == list(range(8))
    days.assert_as_new()


def test_only_a_change_of_ids_reaches_one_dedupe_for_further(tmp_path):
    days = Filled(tmp_path, "backfill", project=definitions(id="id"))
    days.fill()

    days.row_at("views", 1, 20)["seconds"] += 1
    assert days.after_rewriting() == [1, 2, 3]
    days.row_at("views", 1, 20)["id"] = days.row_at("views", 2, 10)["id"]

    assert days.after_rewriting() == [1, 2, 3, 4]
    days.assert_as_new()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["samples", "logged"])
def test_samples_are_redone_as_far_as_their_label_windows_reach(tmp_path, monkeypatch, name):
    days = Filled(tmp_path, name)
    serve(tmp_path, monkeypatch)
    assert days.fill() == list(range(8))

    days.rows["clicks"].remove(days.row_at("clicks", 2, 12))
    days.rows["clicks"].append(days.row_at("shows", 4, 23) | {"t": START_MS + 5 * DAY_MS + HOUR_MS})
    assert days.after_rewriting() == [2, 4, 5]
    days.rows["shows"].append(days.row_at("shows", 6, 12) | {"t": START_MS + DAY_MS + 12 * HOUR_MS})
    assert days.after_rewriting() == [1, 6]
    days.row_at("views", 2, 12)["seconds"] += 1  # What was served stays as it was.
    assert days.after_rewriting() == ([2, 3, 4] if name == "samples" else [])
    days.assert_as_new()


def test_missing_damaged_and_unfinished_days_are_written(tmp_path):
    days = Filled(tmp_path, "samples", rows=traffic(8))
    days.fill(status=75)
    shutil.rmtree(days.out / f"date={day_of(1)}")
    next((days.out / f"date={day_of(3)}").glob("*.parquet")).unlink()
    next((days.out / f"date={day_of(4)}").glob("*.parquet")).write_bytes(b"PAR1")
    older = json.loads((file := days.out / f"date={day_of(5)}/_skewless_manifest.json").read_text())
    file.write_text(json.dumps({name: value for name, value in older.items() if name != "inputs"}))
    days.rows = traffic(9)

    days.after_rewriting()

    reasons = {1: "missing", 3: "missing", 4: "missing", 5: "its inputs were not recorded", 7: "unfinished"}
    assert days.summary["filled_days"] == {day_of(number): reason for number, reason in reasons.items()}
    assert days.summary["samples"] == 8 * 48
    assert run(*days.command, "--out", days.out, "--fill").stdout.startswith("Wrote 0 of 8 days")


def test_other_definitions_or_options_redo_every_day_and_other_scenes_none(tmp_path):
    days = Filled(tmp_path, "backfill", project=definitions())
    days.fill()

    days.project["scenes"]["other"] = {"request": {"user": "string"}, "features": ["seen_2d"]}
    assert days.after_rewriting() == []
    days.project["groups"]["item"]["ttl"] = "2h"
    assert days.after_rewriting() == list(range(8))
    assert days.fill("--format", "csv") == list(range(8))
    assert set(days.summary["filled_days"].values()) == {"changed: definitions or options"}


@pytest.mark.slow
def test_logs_that_come_late_redo_their_day_and_logs_that_are_freed_wipe_none(tmp_path, monkeypatch):
    monkeypatch.setattr(segment_files, "SEGMENT_BYTES", 6000)
    days = Filled(tmp_path, "logged")
    serve(tmp_path, monkeypatch)
    oldest, *others = sorted((tmp_path / "state/logs").glob("*/*.log"))
    aside = others[len(others) // 2].rename(tmp_path / "aside")
    days.fill()
    aside.rename(others[len(others) // 2])
    assert 1 <= len(days.fill()) <= 2
    days.assert_as_new()
    rows = rows_in(days.out)

    oldest.unlink()
    assert (days.fill(), days.summary["warnings"]) == ([], [])
    days.rows["clicks"].remove(days.row_at("clicks", 0, 12))
    assert days.after_rewriting() == []

    assert "stage logs that it was made from are gone" in days.summary["warnings"][0]
    assert rows_in(days.out) == rows


@pytest.mark.parametrize(
    ("name", "source", "layout", "hours", "kept"),
    [
        ("backfill", "views", "dt/parquet", 48, [0, 1, 2, 3, 4]),
        ("backfill", "rows", "one/csv", 32, [0, 1]),
        ("samples", "clicks", "dt/csv", 24, [0]),
        ("samples", "shows", "files/parquet", 48, [0, 1]),
    ],
)
def test_days_whose_rows_retention_has_deleted_are_kept(tmp_path, name, source, layout, hours, kept):
    days = Filled(tmp_path, name, layout)
    days.fill()
    rows, first_day = rows_in(days.out), rows_in(days.out / f"date={day_of(0)}")
    late, *others = days.rows[source]

    days.rows[source] = [late, *(row for row in others if row["t"] >= START_MS + hours * HOUR_MS)]

    assert days.after_rewriting() == [] and rows_in(days.out) == rows
    assert [text[:10] for text in days.summary["warnings"] if "is kept" in text] == list(map(day_of, kept))
    days.row_at("views", 6, 12)["seconds"] += 1
    assert days.after_rewriting() == [6, 7]
    summary_of(*days.command, "--out", days.out, status=75 * (name == "samples"))
    assert rows_in(days.out / f"date={day_of(0)}") != first_day


def test_corrections_and_a_new_filter_are_not_taken_for_retention(tmp_path):
    days = Filled(tmp_path, "backfill", project=definitions())
    days.fill()

    del days.rows["views"][:2]
    assert days.after_rewriting() == [0, 1, 2]
    days.rows["views"] = [row for row in days.rows["views"] if row["id"] // 24 != 4]
    assert days.after_rewriting() == [4, 5, 6, 7]
    days.project["sources"]["views"]["where"] = "seconds % 10 == 0"
    assert days.after_rewriting() == list(range(8))
    days.assert_as_new()


def test_a_new_zone_redoes_only_the_days_that_retention_has_spared(tmp_path):
    days = Filled(tmp_path, "backfill", project=definitions(time={"column": "local", "zone": "UTC"}))
    for row in days.rows["views"]:
        row["local"] = iso_time(row["t"]).removesuffix("Z")
    days.after_rewriting()

    days.project["sources"]["views"]["time"]["zone"] = "Pacific/Pago_Pago"
    assert days.after_rewriting() == list(range(8))
    days.project["sources"]["views"]["time"]["zone"] = "UTC"
    del days.rows["views"][: 3 * 24]
    assert days.after_rewriting() == [5, 6, 7]


def test_days_with_no_record_of_their_inputs_are_kept_after_retention(tmp_path):
    days = Filled(tmp_path, "backfill")
    days.fill()
    for file in days.out.glob("*/_skewless_manifest.json"):
        file.write_text(json.dumps({k: v for k, v in json.loads(file.read_text()).items() if k != "inputs"}))
    rows = rows_in(days.out)

    days.rows["views"] = days.rows["views"][3 * 24 - 1 :]

    assert days.after_rewriting() == [6, 7] and rows_in(days.out) == rows


def test_days_whose_snapshot_retention_has_deleted_are_kept(tmp_path):
    days = Filled(tmp_path, "backfill", project=definitions())
    days.project["sources"]["items"]["kind"] = "snapshots"
    days.rows["items"] = [{"item": 1, "price": day, "t": START_MS + day * DAY_MS} for day in range(9)]
    days.after_rewriting()
    rows = rows_in(days.out)

    del days.rows["items"][:3]
    assert days.after_rewriting() == [] and rows_in(days.out) == rows
    assert "the oldest features from items" in days.summary["warnings"][0]
    del days.rows["items"][2]  # The one before it is in force instead.
    assert days.after_rewriting() == [5]


def test_fill_needs_days(tmp_path):
    write_days(tmp_path, traffic(1), "one/csv")

    assert "--fill must go with --from" in refusal_of(
        *job("samples", tmp_path), "--out", tmp_path / "o", "--fill"
    )
