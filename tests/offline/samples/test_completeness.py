"""A label event that is missing never makes a negative. `samples_of` also runs each case in parts."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skewless.clock import wall_clock_ms
from skewless.offline.output import day_folders
from tests.support.cli import run, summary_of
from tests.support.projects import write_project
from tests.support.sample_runs import events, samples_of, warning_with

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
MIDNIGHT = 1_740_787_200_000  # 2025-03-01


def definitions(labels=None, **clicks):
    return {
        "sources": {
            "shows": events("shows", request_id="string", user="string"),
            "clicks": events("clicks", request_id="string", dwell="int64") | clicks,
            "taps": events("taps", request_id="string", dwell="int64"),
        },
        "features": {"echo": "user"},
        "scenes": {
            "s": {
                "request": {"user": "string"},
                "features": ["echo"],
                "impressions": {"source": "shows", "within": "1m"},
                "labels": labels or {"clicked": {"source": "clicks", "within": "1h"}},
            }
        },
    }


def shows(count=24, every=HOUR):
    return [{"request_id": f"r{n}", "user": "u", "t": MIDNIGHT + n * every + 1000} for n in range(count)]


def clicks_on(shown):
    return [show | {"t": show["t"] + MINUTE, "dwell": 1} for show in shown]


def stray(time_ms):
    return {"request_id": "stray", "t": time_ms, "dwell": 1}


CLICKS, LATER = clicks_on(shows()), stray(MIDNIGHT + 2 * DAY)


def built(folder, spec=None, until_ms=None, **data):
    return samples_of(folder, spec or definitions(), {"shows": shows(), **data}, until_ms=until_ms)


@pytest.mark.parametrize(
    ("clicks", "left_out"),
    [
        pytest.param([*CLICKS, LATER], {}, id="complete"),
        pytest.param(CLICKS[:6], {"pending": 19}, id="lagging"),
        pytest.param([], {"pending": 24}, id="empty"),
        pytest.param(
            [*CLICKS[:6], stray(wall_clock_ms() + DAY)], {"pending": 19}, id="a stray in the future"
        ),
        pytest.param([*CLICKS[:6], LATER], {"label_gap": 19}, id="a stray that has become past"),
        pytest.param([*CLICKS[:6], *CLICKS[18:], LATER], {"label_gap": 14}, id="a gap"),
        pytest.param([*CLICKS[10:], LATER], {"label_gap": 11}, id="a gap at the start"),
    ],
)
def test_impressions_that_were_all_clicked_give_no_negative(tmp_path, clicks, left_out):
    samples = built(tmp_path, clicks=random.Random(0).sample(clicks, len(clicks)))

    assert samples.summary["left_out"] == left_out
    assert samples.table["clicked"].to_pylist() == [1] * (24 - sum(left_out.values()))


def test_a_gap_is_named_and_can_be_accepted(tmp_path):
    clicks = [*CLICKS[:6], *CLICKS[18:], LATER]
    span = "source 'clicks' has a gap from 2025-03-01T05:01:01.000Z to 2025-03-01T18:01:01.000Z"

    held = built(tmp_path, clicks=clicks)
    stated = built(tmp_path, clicks=clicks, until_ms=MIDNIGHT + 2 * DAY)
    declared = built(tmp_path, definitions(silence="normal"), clicks=CLICKS[:6] + CLICKS[18:])

    assert "14 of them are held back" in warning_with(span, held.warnings)
    assert held.summary["incomplete"] == [
        {"source": "clicks", "after_ms": CLICKS[5]["t"], "before_ms": CLICKS[18]["t"], "impressions": 14}
    ]
    assert "closed over it" in warning_with(span, stated.warnings)
    assert stated.table["clicked"].to_pylist() == [1] * 6 + [0] * 12 + [1] * 6
    assert declared.table.equals(stated.table) and declared.summary["plan"] == held.summary["plan"]


def test_each_member_of_a_union_must_be_complete(tmp_path):
    spec = definitions({"clicked": {"source": "both", "within": "1h"}})
    spec["sources"]["both"] = {"union": ["clicks", "taps"]}

    samples = built(tmp_path, spec, clicks=[*CLICKS[::2], LATER], taps=CLICKS[1:12:2])

    assert samples.summary["left_out"] == {"pending": 13}
    assert warning_with("source 'taps' is known to be complete only up to", samples.warnings)


def test_each_source_of_a_chain_is_waited_for_as_far_as_its_own_window(tmp_path):
    labels = {
        "clicked": {"source": "clicks", "within": "1h"},
        "tapped": {"source": "taps", "after": "clicked", "within": "5h"},
    }

    def closed(clicks, taps):
        return built(tmp_path, definitions(labels), clicks=clicks, taps=taps).summary["samples"]

    assert (closed(CLICKS[:11], CLICKS), closed(CLICKS, CLICKS[:11])) == (10, 5)


def test_rows_that_a_label_filters_out_still_show_its_source_complete(tmp_path):
    spec = definitions({"read": {"source": "clicks", "within": "1h", "where": "dwell > 1"}})
    clicks = [click | {"dwell": 2 if n < 6 else 1} for n, click in enumerate(CLICKS)]

    assert built(tmp_path, spec, clicks=[*clicks, LATER]).table["read"].to_pylist() == [1] * 6 + [0] * 18


@pytest.mark.parametrize(
    ("label", "closed"), [({"source": "shows", "within": "2h"}, 22), ({"of": 'request_id == "r1"'}, 24)]
)
def test_labels_from_the_impressions_themselves(tmp_path, label, closed):
    assert built(tmp_path, definitions({"own": label})).summary["samples"] == closed


def test_events_that_arrive_out_of_order_are_waited_for(tmp_path):
    clicks = [click | {"got": click["t"] + n % 2 * 5 * HOUR} for n, click in enumerate(CLICKS)]
    arrived = [click for click in clicks if click["got"] < MIDNIGHT + 21 * HOUR]

    samples = built(tmp_path, definitions(arrival={"column": "got", "unit": "ms"}), clicks=arrived)

    assert samples.table["clicked"].to_pylist() in ([1] * 14, [1] * 15)


def test_a_source_that_may_be_silent_is_still_waited_for_by_its_delay(tmp_path):
    spec, data = definitions(silence="normal", delay="3h"), {"shows": shows()}

    samples = samples_of(tmp_path, spec, data, until_ms=None, clock=lambda: MIDNIGHT + DAY)

    assert samples.summary["samples"] == 20


@pytest.fixture
def daily(tmp_path):
    """Writes three days of Parquet in small row groups, less some hours, and runs the second day."""
    spec = definitions()
    for name in ("shows", "clicks"):
        spec["sources"][name]["path"] = f"{name}.parquet"
    write_project(tmp_path, spec)
    shown = shows(3 * 24 * 30, 2 * MINUTE)

    def run_day(status, *more, no_shows=(), no_clicks=()):
        for name, rows, lost in (("shows", shown, no_shows), ("clicks", clicks_on(shown[::2]), no_clicks)):
            kept = [row for row in rows if (row["t"] - MIDNIGHT) // HOUR not in lost]
            pq.write_table(pa.Table.from_pylist(kept), tmp_path / f"{name}.parquet", row_group_size=50)
        command = ["samples", tmp_path, "--scene", "s", "--out", tmp_path / "out", "--from", "2025-03-02"]
        summary = summary_of(*command, *more, status=status)
        manifest = json.loads((tmp_path / "out/date=2025-03-02/_skewless_manifest.json").read_text())
        assert manifest["finished"] == (status == 0) == (not summary["unfinished_days"])
        for row in pq.read_table(tmp_path / "out").to_pylist():
            assert row["clicked"] == 1 - int(row["request_id"][1:]) % 2
        return manifest

    return run_day


@pytest.mark.parametrize(
    ("lost", "reason"),
    [
        ({"no_clicks": range(40, 72)}, "source 'clicks' is known to be complete only up to 2025-03-02T15:5"),
        ({"no_clicks": range(48, 72)}, "source 'clicks' is known to be complete only up to 2025-03-02T23:5"),
        ({"no_clicks": [30]}, "source 'clicks' has a gap from 2025-03-02T05:5"),
        ({"no_clicks": range(12, 62)}, "source 'clicks' has a gap from 2025-03-01T11:5"),
        ({"no_shows": range(40, 72)}, "source 'shows' is known to be complete only up to 2025-03-02T15:58"),
        ({"no_shows": range(24, 72)}, "source 'shows' is known to be complete only up to 2025-03-01T23:58"),
        ({"no_shows": range(30, 33)}, "source 'shows' has a gap from 2025-03-02T05:58"),
        ({"no_shows": range(24, 48)}, "source 'shows' has a gap from 2025-03-01T23:58"),
    ],
)
def test_a_day_is_unfinished_until_a_rerun_has_all_of_its_rows(daily, lost, reason):
    [found] = daily(75, **lost)["waiting_for"]
    finished = daily(0)

    assert found.startswith(reason)
    assert (finished["rows"], finished["waiting_for"]) == (720, [])


def test_what_other_days_lack_does_not_hold_a_day(daily):
    assert daily(0, "--repeats-within", "1h", no_clicks=[5, 60], no_shows=[9, 10, 11])["rows"] == 720


def test_until_finishes_a_day_only_if_it_covers_the_windows(daily):
    assert "not over at 2025-03-03T00:00" in daily(75, "--until", "2025-03-03")["waiting_for"][0]
    assert daily(0, "--until", "2025-03-03T01:00", no_shows=range(40, 72))["rows"] == 480


def test_days_hold_back_the_samples_that_one_long_run_does(daily, tmp_path):
    daily(75, "--to", "2025-03-03", no_clicks=[23, 24, 47])
    run("samples", tmp_path, "--scene", "s", "--out", tmp_path / "whole.parquet")

    whole = pq.read_table(tmp_path / "whole.parquet")["request_id"].to_pylist()
    by_day = pq.read_table(tmp_path / "out")["request_id"].to_pylist()
    assert sorted(by_day) == sorted(id for id in whole if int(id[1:]) >= 720)


def test_a_resumed_run_does_not_skip_an_unfinished_day(daily, tmp_path, monkeypatch):
    daily(75, no_clicks=[30])
    commit = day_folders.commit_folder

    def interrupted(staged, folder, manifest):
        if folder.name.endswith("03"):
            raise KeyboardInterrupt
        commit(staged, folder, manifest)

    days = ["--from", "2025-03-01", "--to", "2025-03-03"]
    command = ["samples", tmp_path, "--scene", "s", "--out", tmp_path / "out", *days]
    with monkeypatch.context() as patch:
        patch.setattr(day_folders, "commit_folder", interrupted)
        run(*command, status=130)

    summary = summary_of(*command, status=75)

    assert (summary["resumed_days"], list(summary["unfinished_days"])) == (1, ["2025-03-02", "2025-03-03"])
