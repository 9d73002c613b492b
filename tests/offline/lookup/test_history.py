import json

import pytest

from skewless.errors import InputError
from skewless.offline.lookup.history import History
from tests.support.projects import write_project
from tests.support.sources import columns_of, source_plan

EVENTS = {"kind": "events", "time": {"column": "t", "unit": "s"}, "id": "e", "columns": {"e": "string"}}
ROW = {"e": "x", "t": 1_700_000_000}


def test_a_union_joins_its_members_each_without_its_repeats(tmp_path):
    sources = {"a": EVENTS, "b": EVENTS, "both": {"union": ["a", "b"]}}
    plan = write_project(tmp_path, {"sources": sources}, {"a": [ROW, ROW]})
    history = History(plan, {"b": [ROW]})
    assert columns_of(history.rows(plan.source("both"))) == {"e": ["x", "x"]}
    (tmp_path / "a.jsonl").unlink()
    assert len(history.read(plan.source("a"))) == 2
    with pytest.raises(InputError, match="give the rows of its members: a, b"):
        History(plan, {"both": []})


def test_a_source_needs_a_known_name_and_rows_from_somewhere(tmp_path):
    plan = source_plan(tmp_path, **EVENTS)
    with pytest.raises(InputError, match="did you mean 'src'"):
        History(plan, {"srcs": []})
    with pytest.raises(InputError, match="has no `path`"):
        History(plan).read(plan.source("src"))


def test_bad_rows_within_the_share_are_counted_and_quarantined(tmp_path):
    plan = source_plan(tmp_path, **EVENTS, path="a.csv", max_bad_rows=0.5)
    (tmp_path / "a.csv").write_text("e,t\na,1700000000\nb,soon\nc\nd,1700000001\n")
    history = History(plan, quarantine=tmp_path / "bad")
    assert columns_of(history.rows(plan.source("src"))) == {"e": ["a", "d"]}
    assert history.bad_rows == {"src": 2} and "src.jsonl" in history.warnings[0]
    records = list(map(json.loads, (tmp_path / "bad/src.jsonl").read_text().splitlines()))
    found = sorted((record["place"][-7:], record["column"], record["row"]) for record in records)
    assert found == [("a.csv:3", "t", {"e": "b", "t": "soon"}), ("a.csv:4", None, "c")]

    (tmp_path / "a.csv").write_text("e,t\na,1700000000\n")
    History(plan, quarantine=tmp_path / "bad").read(plan.source("src"))
    assert not (tmp_path / "bad/src.jsonl").exists()


def test_a_column_that_one_file_lacks_gets_a_warning(tmp_path):
    plan = source_plan(tmp_path, **EVENTS, path="*.csv")
    (tmp_path / "a.csv").write_text("e,t\na,1700000000\n")
    (tmp_path / "b.csv").write_text("t\n1700000000\n")
    history = History(plan)
    assert columns_of(history.read(plan.source("src"))) == {"e": ["a", None]}
    assert "b.csv has no column 'e'" in history.warnings[0]
