import re
from pathlib import Path

import pyarrow as pa
import pytest

from skewless.jobs.admin.replay import Replayed
from skewless.jobs.project import cases
from tests.support.cli import refusal_of, run, summary_of

FILE = Path("tests/feed.yaml")


def edit(old, new):
    assert old in FILE.read_text()
    FILE.write_text(FILE.read_text().replace(old, new, 1))


def test_the_starter_passes_without_its_data_files(starter):
    Path("data").rename("elsewhere")

    assert run("test", ".").output == "1 case passed, by backfill and online.\n"


def test_a_difference_is_shown_with_its_line(starter):
    edit("item_ctr: 0.1}", "item_ctr: 0.1001}")

    assert run("test", ".", status=1).stdout.splitlines() == [
        "tests/feed.yaml:14: a click counts only after it has happened: row 2: item_ctr: "
        "expected 0.1001, found 0.1",
        "1 of 1 case failed.",
    ]
    edit("  scene: feed", "  tolerance: 0.01")
    assert summary_of("test", ".")["passed"]


def test_a_difference_online_alone_fails(starter, monkeypatch):
    served = pa.table({"seen_before": [False, False], "item_ctr": [0.05, 0.1], "price_bucket": [1, 1]})
    monkeypatch.setattr(cases, "replay", lambda *_: Replayed(served, {}))

    assert "expected true, found true by backfill and false online" in run("test", ".", status=1).stdout


@pytest.mark.parametrize(
    ("expected", "wrong"),
    [
        (
            "{text: '007', items: [2, 1], by_item: {2: 1.5, 1: null}, at: 2025-03-01T10:00:00Z, none: null}",
            [],
        ),
        (
            "{text: 7, items: [2], by_item: {2: 1.5}, at: 0, none: 0}",
            ["text", "items", "by_item", "at", "none"],
        ),
    ],
)
def test_values_are_compared_by_their_declared_types(starter, expected, wrong):
    Path("more.yaml").write_text(
        "features:\n  items: '[2, 1]'\n  by_item: '{1: None, 2: 1.5}'\n  at: request_time\n  none: 1 / 0\n"
        "scenes: {other: {request: {text: string}, features: [text, items, by_item, at, none]}}\n"
    )
    FILE.write_text(
        f"c: {{scene: other, rows: [{{text: 007, request_time: 1740823200000, expect: {expected}}}]}}"
    )

    summary = summary_of("test", ".", status=1 if wrong else 0)

    assert [difference["feature"] for difference in summary["differences"]] == wrong


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("item_ctr: 0.1}", "item_ct: 0.1}", "feed.yaml:14: .*did you mean 'item_ctr'"),
        ("item_ctr: 0.1}", "item_ctr: high}", "feed.yaml:14: .*high"),
        ("    clicks:", "    click:", "feed.yaml:8: .*did you mean 'clicks'"),
        ("scene: feed", "scene: fed", "feed.yaml:4: .*did you mean 'feed'"),
        ("price: 12.5", "price: dear", "feed.yaml:3: (?s:.*)dear"),
        ("  rows:", "  rows: 3\nother:\n  rows:", "feed.yaml:10: .*expected a list of rows"),
        ("  rows:", "  rows: []\nother:\n  rows:", "feed.yaml:3: .*checks nothing"),
    ],
)
def test_a_mistaken_case_is_bad_input(starter, old, new, message):
    edit(old, new)

    assert re.search(message, refusal_of("test", "."))


def test_having_no_cases_is_not_a_pass(starter):
    FILE.write_text("# later\n")
    assert "holds no cases" in refusal_of("test", ".")
    FILE.unlink()
    assert "holds no cases" in refusal_of("test", ".")
