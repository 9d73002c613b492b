"""A day that is computed from the index is the same as that day of one long run."""

from collections import Counter

import pyarrow.parquet as pq
import pytest

from skewless.online.serving.runtime import Runtime
from tests.support.cli import run, summary_of
from tests.support.days import LAYOUTS, day_of, days_from, definitions, job, traffic, write_days
from tests.support.shop import rows_in

pytestmark = pytest.mark.usefixtures("small_parts")

ARRIVAL = {"arrival": {"column": "got", "unit": "ms"}}
CONTESTED = {
    "clicked": {"source": "clicks", "within": "3h", "early": "1h", "match": ["user"]},
    "again": {"source": "clicks", "after": "clicked", "within": "9h", "match": ["item"]},
}


def day_in(path, time, number):
    table = pq.read_table(path).to_pylist()
    return sorted(repr(row) for row in table if str(row[time].date()) == day_of(number))


def serve(folder, monkeypatch):
    """Replays the rows, with a frame of the logs for every few requests."""
    won = Runtime.won
    with monkeypatch.context() as patch:
        patch.setattr(Runtime, "won", lambda self, *given: (self.flush(), won(self, *given)))
        run(*job("replay", folder), "--state", folder / "state")


@pytest.mark.parametrize(("seed", "layout"), list(enumerate(LAYOUTS)))
def test_a_backfilled_day_with_chains_of_repeats(tmp_path, seed, layout):
    project = definitions(id="id", **(ARRIVAL if seed % 3 else {"delay": "5h"}))
    write_days(tmp_path, traffic(14, seed, awkward=True), layout, project)
    run(*job("backfill", tmp_path), "--out", tmp_path / "whole")

    for number in (7, 12):
        run(*job("backfill", tmp_path), "--out", tmp_path / "days", "--from", day_of(number))

        assert rows_in(tmp_path / f"days/date={day_of(number)}") == day_in(tmp_path / "whole", "t", number)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "name", "labels"), [(0, "samples", CONTESTED), (1, "logged", None), (2, "logged", CONTESTED)]
)
def test_days_of_samples_with_requests_that_come_back(tmp_path, monkeypatch, seed, name, labels):
    rows = traffic(9, seed, awkward=True)
    rows["rows"] = [row for row in rows["rows"] if row["t"] % 11]  # Some impressions have no win.
    write_days(tmp_path, rows, LAYOUTS[seed], definitions(labels, id="id"))
    serve(tmp_path, monkeypatch)
    command, left_out = [*job(name, tmp_path), "--until", day_of(20)], Counter()
    whole = summary_of(*command, "--out", tmp_path / "whole")

    for number in range(9):
        left_out += summary_of(*command, "--out", tmp_path / "days", "--from", day_of(number))["left_out"]

    assert rows_in(tmp_path / "days") == rows_in(tmp_path / "whole")
    assert left_out == whole["left_out"] and len(left_out) >= (1 if name == "samples" else 3)


def test_a_check_of_some_days_finds_what_a_full_one_finds_in_them(tmp_path, monkeypatch, in_parts):
    rows = traffic(9)
    serve(write_days(tmp_path, rows, "dt/csv", definitions(id="id")), monkeypatch)
    rows["views"][4 * 24 + 12]["seconds"] += 1
    write_days(tmp_path, rows, "dt/csv", definitions(id="id"))
    command = [*job("check", tmp_path), "--out", tmp_path / "report"]
    whole = summary_of(*command, status=1)

    before = summary_of(*command, *days_from(1, 3), *in_parts)
    during = summary_of(*command, *days_from(4, 6), *in_parts, status=1)

    assert (before["rows"], before["mismatched_rows"], before["funnel"]["requests"]) == (144, 0, 72)
    assert before["funnel"]["samples"] == before["funnel"]["verified"] == 144
    assert (during["rows"], during["mismatched_rows"]) == (144, whole["mismatched_rows"])
    assert during["findings"] == whole["findings"]
    empty = summary_of(*command, "--from", day_of(30), status=1)
    assert "no winners of scene 's' on these days" in empty["warnings"][0]
