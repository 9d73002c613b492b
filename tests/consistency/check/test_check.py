import copy
import shutil
from contextlib import closing

import numpy as np
import pytest

import skewless
from skewless.consistency.check.explanations import explain
from skewless.offline.lookup.history import History
from skewless.online.stage_logs.writer import StageLog
from skewless.online.state.folder import StateFolder
from skewless.pipelines.columns.column import Column
from tests.support.engines import checked
from tests.support.projects import write_project
from tests.support.stage_logs import call_of, log_bare_wins
from tests.support.tampering import tamper

NOW_MS = 1_700_000_000_000
DEFINITIONS = {
    "sources": {
        "clicks": {
            "kind": "events",
            "path": "clicks.jsonl",
            "time": {"column": "ts", "unit": "ms"},
            "columns": {"item": "int64", "dwell": "float64"},
        },
        "items": {"kind": "table", "path": "items.jsonl", "columns": {"item": "int64", "price": "float64"}},
        "users": {"kind": "table", "path": "users.jsonl", "columns": {"user": "string", "city": "string"}},
    },
    "groups": {
        "response": {
            "source": "clicks",
            "key": ["item"],
            "features": {"dwell": {"agg": "max", "of": "dwell", "windows": ["1d"]}},
        },
        "item_profile": {"source": "items", "key": ["item"], "features": {"price": {"column": "price"}}},
        "user_profile": {"source": "users", "key": ["user"], "features": {"city": {"column": "city"}}},
    },
    "features": {"minutes": "dwell_1d / 60", "doubled": "price * 2", "place": "request_rank(price)"},
    "scenes": {
        "s": {
            "request": {"user": "string"},
            "candidate": {"item": "int64"},
            "features": ["minutes", "price", "doubled", "city"],
            "audit": 0,
        }
    },
}
DATA = {
    "clicks": [
        {"ts": NOW_MS - 5000, "item": 1, "dwell": 90.25},
        {"ts": NOW_MS - 10, "item": 2, "dwell": 30.0},
    ],
    "items": [{"item": 1, "price": 12.34}, {"item": 2, "price": 5.0}, {"item": 3, "price": 8.0}],
    "users": [{"user": "ann", "city": "Oslo"}],
}


class Project:
    def __init__(self, folder):
        self.folder, self.state = folder, folder / "state"
        self.definitions, self.data = copy.deepcopy(DEFINITIONS), copy.deepcopy(DATA)
        self.scene = self.definitions["scenes"]["s"]

    def plan(self):
        return write_project(self.folder, self.definitions, self.data)

    def online(self):
        return skewless.Online(self.plan(), self.state, clock=lambda: NOW_MS)

    def ingest(self, data=DATA):
        with self.online() as online:
            for name, rows in data.items():
                online.ingest(name, rows)

    def serve(self, winners=(0, 1)):
        with self.online() as online:
            for request_id in ("r1", "r2"):
                served = online.request("s", {"user": "ann"}, {"item": [1, 2, 3]}, request_id=request_id)
                online.won(served, list(winners))

    def tamper(self, old, new):
        tamper(self.state, old, new)

    def check(self):
        plan = self.plan()
        return checked(plan, "s", self.state)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def counts(report, field="mismatched"):
    found = report.features | report.inputs
    return {name: getattr(found[name], field) for name in found if getattr(found[name], field)}


@pytest.mark.parametrize(("audit", "evidence"), [(0, "log"), (1, "audit")])
def test_an_honest_state_passes(project, audit, evidence):
    project.scene["audit"] = audit
    project.ingest()
    project.serve()
    report = project.check()
    assert report.passed and (report.rows, report.evidence, report.warnings) == (4, {evidence: 4}, [])
    assert counts(report, "compared") == dict.fromkeys(["minutes", "price", "doubled", "city", "dwell_1d"], 4)


def test_a_check_that_compared_nothing_fails(project):
    project.ingest()
    assert not project.check().passed
    project.serve(winners=())
    report = project.check()
    assert (report.passed, report.rows, report.verdict) == (False, 0, "Nothing was compared")


def test_a_tampered_aggregate_is_named_with_the_features_derived_from_it(project):
    project.ingest()
    project.tamper(90.25, 600.0)
    project.serve()
    report = project.check()
    assert (report.passed, report.mismatched_rows, report.unverified_rows) == (False, 2, 0)
    assert counts(report) == {"dwell_1d": 2, "minutes": 2}
    minutes = report.to_json()["features"]["minutes"]
    assert minutes["causes"] == {"store_fault": 2} and minutes["roots"] == {"dwell_1d": 2}
    assert minutes["examples"][0] == {
        "request_id": "r1",
        "request_time": "2023-11-14T22:13:20.000Z",
        "key": {"item": 1},
        "evidence": "log",
        "served": 10.0,
        "recomputed": 90.25 / 60,
        "causes": ["store_fault"],
    }


def test_a_tampered_table_value_is_traced_through_the_store_though_another_table_has_moved_on(project):
    project.ingest()
    project.tamper(12.34, 99.0)
    project.serve()
    project.ingest({"users": [{"user": "ann", "city": "Bergen"}]})
    with project.online():
        report = project.check()
    assert (report.mismatched_rows, report.unverified_rows, report.evidence) == (2, 2, {"log": 2, "store": 2})
    assert counts(report) == {"price": 2, "doubled": 2}
    assert report.features["price"].examples[0]["served"] == 99.0


@pytest.mark.parametrize(
    "cover_up", [lambda p: p.tamper(99.0, 7.0), lambda p: shutil.rmtree(p.state / "store")]
)
@pytest.mark.parametrize("audit", [0, 1])
def test_a_tampered_value_that_is_gone_is_named_by_audits_and_else_only_suspected(project, audit, cover_up):
    project.scene["audit"] = audit
    project.ingest()
    project.tamper(12.34, 99.0)
    project.serve()
    cover_up(project)
    report = project.check()
    assert (report.passed, report.mismatched_rows) == (False, 2)
    assert counts(report) == ({"price": 2, "doubled": 2} if audit else {})
    assert counts(report, "suspected") == ({} if audit else {"price": 2, "doubled": 2, "city": 2})


def test_the_sources_own_files_are_the_truth_down_to_the_last_bit(project):
    project.ingest()
    project.serve()
    project.data["items"][1]["price"] = float(np.nextafter(5.0, 6))
    project.data["users"][0]["city"] = None
    report = project.check()
    assert counts(report) == {"price": 2, "doubled": 2, "city": 4}
    assert (report.mismatched_rows, report.unverified_rows) == (4, 0)


@pytest.mark.parametrize(
    ("listed", "own_rate", "passed"), [("cheap", None, True), ("cheap", 0, False), ("place", None, False)]
)
def test_an_input_that_moved_no_served_value_fails_only_by_its_own_rate_or_behind_a_rank(
    project, listed, own_rate, passed
):
    project.definitions["features"]["cheap"] = "price < 100"
    project.scene["features"] = [listed, "city"]
    if own_rate is not None:
        project.definitions["groups"]["item_profile"]["allow"] = {"any": own_rate}
    project.ingest()
    project.serve()
    project.data["items"][0]["price"] = 13.0
    report = project.check()
    assert (report.passed, report.mismatched_rows, counts(report)) == (passed, 0, {"price": 2})
    assert list(report.findings) == ["changed_data in source items"]


@pytest.mark.parametrize(
    ("standard", "passed"),
    [
        ({"tolerance": {"relative": 0.1}}, True),
        ({"tolerance": {"relative": 0.01}}, False),
        ({"allow": {"changed_data": 0.5}}, True),
        ({"allow": {"changed_data": 0.4}}, False),
    ],
)
def test_a_derived_features_standards_are_not_undone_by_its_unlisted_input(project, standard, passed):
    project.definitions["features"]["doubled"] = {"expr": "price * 2", **standard}
    project.scene["features"] = ["doubled"]
    project.ingest()
    project.serve()
    project.data["items"][0]["price"] = 13.0
    assert project.check().passed == passed


def test_a_scene_with_no_candidates_is_checked(project):
    project.definitions["scenes"]["s"] = {"request": {"user": "string"}, "features": ["city"], "audit": 1}
    project.ingest()
    with project.online() as online:
        online.won(online.request("s", {"user": "ann"}, request_id="r1"), [0])
    assert project.check().passed
    project.data["users"][0]["city"] = "Bergen"
    assert counts(project.check()) == {"city": 1}


def test_rows_are_compared_under_the_present_definitions_where_they_can_be(project):
    project.ingest()
    project.serve()
    project.definitions["features"] |= {
        "doubled": "price * 3",
        "minutes": "dwell_1d + shift",
        "new": "item + 1",
    }
    project.scene["request"]["shift"] = "float64"
    project.scene["features"].append("new")
    report = project.check()
    assert counts(report) == {"doubled": 4}
    assert report.features["new"].compared == report.features["minutes"].compared == 0
    assert any("not compared" in warning and "minutes, new" in warning for warning in report.warnings)


def test_explain_reads_files_that_are_older_than_a_column_as_check_does(project):
    project.ingest()
    project.serve(winners=[0])
    project.definitions["sources"]["clicks"]["columns"]["device"] = "string"
    assert project.check().passed
    plan = project.plan()
    [winner] = explain(plan, "s", project.state, History(plan), request_id="r1", feature="dwell_1d")
    assert winner["values"]["dwell_1d"]["recomputed"] == 90.25


def test_rows_of_every_plan_that_served_are_added_up(project):
    project.ingest()
    project.serve()
    project.scene["features"].remove("city")
    project.serve(winners=[2])
    report = project.check()
    assert report.passed and (report.rows, list(report.plans.values())) == (6, [4, 2])


@pytest.mark.parametrize(("audit", "compared"), [(0, 0), (1, 4)])
def test_a_rank_is_recomputed_with_the_losers_of_audited_requests(project, audit, compared):
    project.scene.update(audit=audit, features=["price", "place"])
    project.ingest()
    project.serve()
    assert project.check().passed
    project.data["items"][2]["price"] = 1000.0  # A loser.
    report = project.check()
    assert report.features["place"].compared == compared
    assert counts(report) == ({"place": 2} if audit else {})


def test_wins_that_cannot_be_compared_are_counted_and_do_not_pass_for_agreement(project):
    plan, winners = project.plan(), np.array([0])
    with closing(StateFolder(project.state)) as state, closing(StageLog(state, plan)) as log:
        state.save_plan(plan)
        scene = plan.scenes["s"]
        log.request(call_of(scene, 1, "r1", {"user": Column.nulls(scene.request["user"], 1)}, NOW_MS))
        log_bare_wins(log, plan, scene, 1, "r1", {}, winners)
        log_bare_wins(log, plan, scene, 2, "r2", {}, winners)
    report = project.check()
    assert (report.passed, report.left_out) == (False, {"request_lost": 1, "values_gone": 1})
