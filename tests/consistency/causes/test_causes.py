"""Which causes are named, and which are not, where several things are wrong at once."""

import pytest

import skewless
from skewless.consistency.check.stage_advice import advise
from skewless.offline.lookup.history import History
from skewless.online.serving.served import call_of
from tests.support.cli import run
from tests.support.engines import checked
from tests.support.projects import write_project
from tests.support.tampering import tamper

NOW_MS = 1_700_000_000_000
TIMED = {"time": {"column": "ts", "unit": "ms"}}


class Shop:
    """One request for items 1 and 2, both of which win. `files` start out as what is ingested on time."""

    def __init__(self, folder):
        self.folder, self.state, self.now_ms = folder, folder / "state", NOW_MS
        orders = {"kind": "events", **TIMED, "columns": {"item": "int64", "amount": "float64"}}
        features = {
            "orders": {"agg": "count", "windows": ["1h"]},
            "top": {"agg": "max", "of": "amount", "windows": ["1h"]},
            "recent": {"agg": "last_k", "of": "amount", "k": 5, "windows": ["1h"]},
        }
        self.definitions = {
            "sources": {
                "orders": orders,
                "items": {"kind": "table", **TIMED, "columns": {"item": "int64", "shop": "string"}},
                "shops": {"kind": "table", "columns": {"shop": "string", "stars": "float64"}},
            },
            "groups": {
                "sales": {"source": "orders", "key": ["item"], "features": features},
                "listing": {"source": "items", "key": ["item"], "features": {"seller": {"column": "shop"}}},
                "rating": {
                    "source": "shops",
                    "key": {"shop": "seller"},
                    "features": {"stars": {"column": "stars"}},
                },
            },
            "features": {"score": "top_1h if orders_1h > 0 else stars", "place": "request_rank(top_1h)"},
            "scenes": {"s": {"candidate": {"item": "int64"}, "features": ["score", "recent_1h"], "audit": 0}},
        }
        self.scene = self.definitions["scenes"]["s"]
        self.files = {
            "orders": [order(1, 5.0), order(2, 7.0), order(3, 6.0)],
            "items": [{"item": item, "shop": "a", "ts": NOW_MS - 9000} for item in (1, 2)],
            "shops": [{"shop": "a", "stars": 4.25}, {"shop": "b", "stars": 2.0}],
        }
        self.ingest(**self.files)

    def plan(self):
        return write_project(self.folder, self.definitions, self.files)

    def online(self):
        return skewless.Online(self.plan(), self.state, clock=lambda: self.now_ms)

    def ingest(self, **tables):
        with self.online() as online:
            for name, rows in tables.items():
                online.ingest(name, rows)

    def serve(self):
        with self.online() as online:
            online.won(online.request("s", {}, {"item": [1, 2, 3]}, request_id="r"), [0, 1])

    def check(self, **allow):
        plan = self.plan()
        return checked(plan, "s", self.state, allow=allow)


def order(item, amount, age_ms=None):
    return {"item": item, "amount": amount, "ts": NOW_MS - (age_ms or int(amount * 100))}


def causes(report):
    return {name: found.causes for name, found in report.all_features.items() if found.causes}


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def test_a_fault_is_a_cause_only_of_the_values_that_it_moved(shop):
    late, lost = order(1, 9.0), order(1, 1.0)
    shop.files["orders"] += [late, lost]
    shop.files["shops"][0]["stars"] = 3.0
    shop.serve()
    shop.ingest(orders=[late])
    report = shop.check()
    both = {"late_data": 1, "missing_online": 1}
    assert causes(report) == {
        "score": {"late_data": 1},
        "top_1h": {"late_data": 1},
        "orders_1h": both,
        "recent_1h": both,
        "stars": {"changed_data": 2},
    }
    assert report.features["score"].roots == {"top_1h": 1}
    assert (report.features["recent_1h"].edit_distance.max, report.inputs["top_1h"].error.max) == (2, 4)
    [event] = report.findings["missing_online in source orders"].examples[0]["events"]
    assert (event["values"]["amount"], event["committed"], event["offline"]) == (1.0, None, True)


def test_an_event_that_neither_side_saw_is_no_cause(shop):
    shop.ingest(orders=[order(1, 8.0)])
    shop.serve()
    shop.ingest(orders=[order(1, 9.0)])
    assert list(shop.check().findings) == ["missing_offline in source orders"]


def test_a_wrong_key_passes_its_cause_to_what_is_looked_up_by_it(shop):
    moved = {"item": 1, "shop": "b", "ts": NOW_MS - 10}
    shop.files["items"].append(moved)
    shop.serve()
    shop.ingest(items=[moved])
    report = shop.check()
    [finding] = report.findings.values()
    assert (finding.title, finding.features, finding.affected) == (
        "late_data in source items",
        {"seller": 1},
        {"stars": 1},
    )


def test_a_table_with_no_time_that_was_updated_and_restored_has_changed_data(shop):
    shop.ingest(shops=[{"shop": "a", "stars": 1.0}])
    shop.serve()
    shop.ingest(shops=[{"shop": "a", "stars": 4.25}])
    shop.serve()
    assert causes(shop.check()) == {"stars": {"changed_data": 2}}


def test_a_rank_is_traced_to_the_loser_that_moved_it(shop):
    shop.scene |= {"features": ["place"], "audit": 1}
    shop.files["orders"].append(order(3, 99.0))
    shop.serve()
    place = shop.check().features["place"]
    assert (place.causes, place.roots) == ({"missing_online": 1}, {"top_1h": 1})


def test_a_rank_that_a_fault_did_not_move_agrees(shop):
    shop.scene |= {"features": ["place"], "audit": 1}
    shop.files["orders"].append(order(2, 99.0))
    shop.serve()
    assert causes(shop.check()) == {"top_1h": {"missing_online": 1}}


def test_an_audit_convicts_a_stored_value_that_the_scene_does_not_list(shop):
    shop.definitions["features"]["half"] = "stars / 2"
    shop.scene |= {"features": ["half", "seller"], "audit": 1}
    tamper(shop.state, 4.25, 1.5)
    shop.serve()
    tamper(shop.state, 1.5, 4.25)
    report = shop.check()
    assert (list(report.findings), report.features["half"].roots) == (
        ["store_fault in group rating"],
        {"stars": 2},
    )
    plan = shop.plan()
    assert advise(plan, "s", shop.state, History(plan)).groups["rating"].advised == "rank_win"


def test_a_value_that_its_inputs_do_not_give_is_unexplained(shop):
    shop.definitions["features"]["twice"] = "item * 2"
    shop.scene |= {"features": ["twice"], "audit": 1}
    with shop.online() as online:
        served = online.request("s", {}, {"item": [1]})
        call_of(served).columns["twice"].values[0] = 5
        online.won(served)
    assert causes(shop.check()) == {"twice": {"unexplained": 1}}


def test_a_change_to_a_group_is_one_finding_for_all_its_features(shop):
    shop.serve()
    shop.definitions["features"]["next"] = "item + 1"
    shop.definitions["groups"]["sales"]["key"] = {"item": "next"}
    [finding] = shop.check().findings.values()
    assert (finding.title, set(finding.features)) == (
        "definition_changed in group sales",
        {"top_1h", "recent_1h"},
    )
    assert finding.changes[0].startswith("key: was item")


def test_a_feature_that_reads_another_column_does_not_blame_its_source(shop):
    shop.scene["features"] = ["orders_1h"]
    shop.serve()
    shop.definitions["groups"]["sales"]["features"]["orders"]["where"] = "amount > 6"
    [change] = shop.check().findings["definition_changed in feature orders_1h"].changes
    assert "now count where amount > 6" in change


def test_a_change_to_a_member_of_a_union_is_shown_at_that_member(shop):
    sources = shop.definitions["sources"]
    sources |= {"returns": dict(sources["orders"]), "both": {"union": ["orders", "returns"]}}
    shop.definitions["groups"]["sales"]["source"] = "both"
    shop.files["returns"], shop.state = [order(1, 9.0)], shop.folder / "fresh"
    shop.ingest(**shop.files)
    shop.serve()
    sources["returns"]["where"] = "amount < 8"
    [finding] = shop.check().findings.values()
    assert (finding.subject, finding.changes) == ("source returns", ("where: added, amount < 8",))


def test_floats_rounded_in_a_source_are_one_finding_with_their_events(shop):
    total = {"agg": "sum", "of": "amount", "windows": ["1h"]}
    shop.definitions["groups"]["overall"] = {"source": "orders", "key": [], "features": {"total": total}}
    shop.scene["features"].append("total_1h")
    shop.serve()
    rounded = shop.files["orders"][0]["amount"] = 5.0 + 1e-14
    [finding] = shop.check().findings.values()
    assert finding.title == "rounding in source orders" and {"top_1h", "total_1h"} <= finding.features.keys()
    assert {event["values"]["amount"] for event in finding.examples[0]["events"]} == {5.0, rounded}


def test_advice_does_not_claim_that_aggregates_change_where_nothing_was_shown(shop):
    shop.serve()
    printed = run("advise", shop.folder, "--scene", "s", "--state", shop.state).stdout
    assert "With no impressions to go by, aggregates stay logged" in printed


def test_the_suggested_delay_makes_a_backfill_match(shop):
    shop.files["orders"] = []
    shop.state = shop.folder / "fresh"
    shop.scene["features"] = ["orders_1h"]
    with shop.online() as online:
        for second in range(1, 100):
            shop.now_ms = NOW_MS + 1000 * second
            shop.files["orders"].append({"item": 1, "amount": 1.0, "ts": shop.now_ms - 7000})
            online.ingest("orders", shop.files["orders"][-1:])
            online.won(online.request("s", {}, {"item": [1]}))
    lag = shop.check().findings["late_data in source orders"].lags["orders"]
    assert (lag.median_ms, lag.suggested_delay, lag.late_rows, lag.rows_left) == (7000, "7s", 98, 0)
    shop.definitions["sources"]["orders"]["delay"] = lag.suggested_delay
    assert shop.check().passed
    shop.definitions["sources"]["orders"]["delay"] = "9s"
    assert shop.check().findings["definition_changed in source orders"].changes == ("delay: added, 9s",)


def test_tolerances_and_allowed_rates_go_by_feature_and_cause(shop):
    shop.scene["features"] = ["score"]
    shop.serve()
    shop.files["orders"][0]["amount"] = 5.01
    top = shop.definitions["groups"]["sales"]["features"]["top"]
    assert [shop.check(**allow).passed for allow in ({}, {"late_data": 1}, {"any": 0.4}, {"any": 0.5})] == [
        0,
        0,
        0,
        1,
    ]
    top["allow"] = {"changed_data": 0.5}
    assert shop.check().passed
    shop.definitions["features"]["score"] = {
        "expr": "top_1h if orders_1h > 0 else stars",
        "allow": {"changed_data": 0},
    }
    assert shop.check().features["score"].exceeded == {"changed_data": 0}
    shop.scene["tolerance"] = {"relative": 0.01}
    report = shop.check()
    assert (report.passed, report.mismatched_rows, report.features["score"].tolerated) == (True, 0, 1)


def test_reports_of_two_plans_far_apart_merge_into_one_time_line(shop):
    shop.files["shops"][0]["stars"] = 3.0
    shop.scene["features"] = ["stars", "seller"]
    shop.serve()
    shop.now_ms += 30 * 86_400_000
    shop.scene["features"] = ["stars"]
    shop.serve()
    report = shop.check().to_json()
    stars = report["features"]["stars"]
    assert (report["period_ms"], stars["error"]) == (86_400_000, {"count": 4, "mean": 1.25, "max": 1.25})
    assert (
        [one["mismatched"] for one in stars["over_time"]]
        == [one["rows"] for one in report["over_time"]]
        == [2, 2]
    )
    assert [finding["rows"] for finding in report["findings"]] == [4]
