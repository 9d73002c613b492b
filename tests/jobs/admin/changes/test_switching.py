import json
from contextlib import closing
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

import skewless
from skewless.online.state import live_plans
from skewless.online.state.background import Background
from skewless.online.state.live_plans import LivePlans
from skewless.pipelines.aggregation.state.summaries import state_fingerprint
from skewless.pipelines.specs.definitions import DAY_MS
from tests.support.cli import refusal_of, run, summary_of


def apply(project, *options):
    project.write()
    return summary_of("apply", project.folder, "--state", project.state, *options)


def samples(project):
    project.write()
    out = project.state.with_name("samples.parquet")
    until = project.now_ms + DAY_MS
    run(
        "samples", project.folder, "--scene", "feed", "--state", project.state, "--out", out, "--until", until
    )
    return pq.read_table(out)


def test_only_the_new_group_is_built_and_it_has_history_that_was_never_ingested(now):
    now.data["clicks"] = [now.click(3 * DAY_MS)]
    with now.online() as online:
        now.ingest(online, "clicks", now.click(5), now.click(5))
        online.ingest("clicks", [now.click(4)])
    week = now.add("week", "clicks", "item", agg="count", windows=["7d"])

    summary = apply(now)

    assert (summary["built"], summary["loaded"]) == (["of_week"], {"clicks": 1})
    with now.online() as online:
        assert (now.serve(online)[week], now.serve(online)["clicks_1d"]) == (4, 3)
    assert (apply(now)["changed"], apply(now)["built"]) == (False, [])


def test_a_new_column_invalidates_nothing_and_is_not_loaded_twice(now):
    with now.online() as online:
        now.ingest(online, "clicks", now.click(5, page="home"))
    now.definitions["sources"]["clicks"]["columns"]["page"] = "string"
    now.write()

    assert summary_of("plan", now.folder, "--against", now.state, status=1)["rebuild"] == []
    assert summary_of("materialize", now.folder, "--state", now.state)["sources"]["clicks"]["applied"] == 0
    with now.online() as online:
        assert now.serve(online)["clicks_1d"] == 1


def test_a_new_column_that_no_file_has_is_null_there(now):
    with now.online() as online:
        now.ingest(online, "clicks", now.click(5))
    now.definitions["sources"]["clicks"]["columns"]["page"] = "string"
    pages = now.add("pages", "clicks", "user", agg="count", of="page", windows=["1d"])

    assert any("has no column 'page'" in warning for warning in apply(now)["warnings"])
    with now.online() as online:
        now.serve(online)
        online.flush()
        run("check", now.folder, "--scene", "feed", "--state", now.state, "--out", now.state.parent / "out")
        online.ingest("clicks", [now.click(4, page="home")])
        assert now.serve(online).items() >= {pages: 1, "clicks_1d": 2}.items()

    assert "no column 'page'" in refusal_of("materialize", now.folder, "--state", now.state)
    now.definitions["sources"]["clicks"]["columns"]["page"] = {"type": "string", "optional": True}
    now.write()
    run("plan", now.folder, "--against", now.state)
    assert summary_of("materialize", now.folder, "--state", now.state)["sources"]["clicks"]["applied"] == 0


def test_a_column_that_only_the_files_have_is_filled_in_and_old_samples_still_verify(now):
    with now.online() as online:
        now.ingest(online, "clicks", now.click(5, page="home"), now.click(6, page="cart"))
        now.ingest(online, "items", {"t": now.now_ms - 9, "item": 1, "price": 2.0, "brand": "acme"})
        online.ingest("clicks", [now.click(7, page="lost")])
        now.serve(online)
    now.definitions["sources"]["clicks"]["columns"]["page"] = "string"
    now.definitions["sources"]["items"]["columns"]["brand"] = "string"
    pages = now.add("pages", "clicks", "user", agg="last_k", of="page", k=5, windows=["1d"])
    now.add("brand", "items", "item", column="brand")

    summary = apply(now)

    assert summary["filled"] == {"clicks": 2, "items": 1}
    assert "column 'page' is null in the rows that were ingested without it: 1" in summary["warnings"][0]
    with now.online() as online:
        assert now.serve(online).items() >= {"brand": "acme", "clicks_1d": 3}.items()
    found = samples(now).to_pydict()
    assert (found[pages], found["verified"]) == ([["home", "cart"]] * 2, [True] * 2)


@pytest.mark.parametrize(
    ("change", "dwell"),
    [
        ({"where": "dwell > 1"}, 2.0),
        (
            {
                "columns": {
                    "user": "string",
                    "item": "int64",
                    "dwell": {"type": "float64", "expr": "dwell * 10"},
                }
            },
            30.0,
        ),
    ],
)
def test_a_source_that_changes_in_meaning_is_rebuilt_and_can_be_rolled_back(now, change, dwell):
    old = now.write()
    with now.online() as online:
        now.ingest(online, "clicks", now.click(5), now.click(6, dwell=2.0))
    now.definitions["sources"]["clicks"] |= change
    with pytest.raises(skewless.StateError, match="run `skewless apply`"):
        now.online()

    apply(now)
    with now.online() as online:
        assert now.serve(online)["dwell_1d"] == dwell
        now.ingest(online, "clicks", now.click(4, dwell=4.0))
    now.write()

    assert summary_of("rollback", "--state", now.state)["plan"] == old.fingerprint
    with now.online(old) as online:
        assert now.serve(online)["dwell_1d"] == 7.0
    assert "no earlier plan" in refusal_of("rollback", "--state", now.state)


def test_a_rollback_finds_its_state_kept_up_to_date(now):
    old = now.write()
    now.online().close()
    now.definitions["groups"]["by_user"]["features"]["dwell"]["agg"] = "max"
    apply(now)
    with now.online() as online:
        online.ingest("clicks", [now.click(5), now.click(6)])

    assert summary_of("rollback", "--state", now.state)["built"] == []
    with now.online(old) as online:
        assert now.serve(online)["dwell_1d"] == 2.0


def test_old_samples_gain_a_feature_as_its_data_had_then_arrived(now):
    now.data["clicks"] = [now.click(3 * DAY_MS)]
    with now.online() as online:
        now.ingest(online, "clicks", now.click(9))
        now.serve(online)
        now.ingest(online, "clicks", now.click(8))
        now.now_ms += 1000
        now.serve(online)
    week = now.add("week", "clicks", "item", agg="count", windows=["7d"])

    before = samples(now)
    apply(now)

    assert before[week].to_pylist() == samples(now)[week].to_pylist() == [2, 3]
    manifest = json.loads(before.schema.metadata[b"skewless"])
    assert (manifest["served"], manifest["backfilled"]) == (["clicks_1d", "dwell_1d", "price"], [week])


def test_a_table_with_no_time_keeps_its_live_rows_and_old_samples_see_the_version_of_their_time(now):
    del now.definitions["sources"]["items"]["time"]
    now.definitions["sources"]["items"]["columns"]["brand"] = "string"
    now.data["items"] = [{"item": 1, "price": 1.0, "brand": "first"}]
    apply(now)
    with now.online() as online:
        now.serve(online)
        online.ingest("items", [{"item": 1, "price": 2.0, "brand": "second"}])
        now.serve(online)
    now.definitions["groups"]["profile"]["features"]["brand"] = {"column": "brand"}
    now.definitions["scenes"]["feed"]["features"].append("brand")
    now.definitions["sources"]["items"]["columns"]["size"] = "int64"

    assert apply(now)["built"] == ["profile"]
    assert summary_of("gc", "--state", now.state, "--now", now.now_ms)["archive_rows"] == {}

    with now.online() as online:
        now.serve(online)
    found = samples(now).to_pydict()
    assert (found["brand"], found["verified"]) == (["first", "second", "second"], [True] * 3)


def test_a_group_over_a_union_is_built_from_the_archive_and_the_files_of_each_member(now):
    with now.online() as online:
        online.ingest("clicks", [now.click(5)])
    now.definitions["sources"]["taps"] = {**now.definitions["sources"]["clicks"], "id": "event"}
    now.definitions["sources"]["both"] = {"union": ["clicks", "taps"]}
    now.data["taps"] = [now.click(6, event="a"), now.click(6, event="a"), now.click(7, event="b")]
    total = now.add("total", "both", "item", agg="count", windows=["1d"])

    apply(now)

    with now.online() as online:
        assert now.serve(online)[total] == 3


def test_roles_and_versions_of_a_scene_share_one_state(now):
    now.online().close()
    now.definitions["groups"]["seller"] = {"use": "by_user", "key": {"user": "seller"}, "prefix": "seller_"}
    feed = now.definitions["scenes"]["feed"]
    now.definitions["scenes"]["feed_b"] = {
        "request": {**feed["request"], "seller": "string"},
        "features": ["dwell_1d", "seller_dwell_1d"],
    }

    assert apply(now)["built"] == []
    groups = now.write().groups
    assert state_fingerprint(groups["seller"]) == state_fingerprint(groups["by_user"])
    with now.online() as online:
        online.ingest("clicks", [now.click(5), now.click(5, user="u2", dwell=3.0)])
        served = online.request("feed_b", {"user": "u1", "seller": "u2"})
    assert served.to_arrow().to_pylist() == [{"dwell_1d": 1.0, "seller_dwell_1d": 3.0}]


def test_a_plan_beside_another_cannot_need_what_that_does_not_ingest(now):
    now.online().close()
    now.definitions["sources"]["clicks"]["columns"]["page"] = "string"
    now.add("pages", "clicks", "page", agg="count", windows=["1d"])
    now.definitions["scenes"]["feed"]["request"]["page"] = "string"
    now.write()

    assert "needs column 'page'" in refusal_of("apply", now.folder, "--state", now.state, "--beside")


def test_nothing_switches_unless_every_watcher_can_open_the_plan(now, monkeypatch):
    monkeypatch.setattr(live_plans, "LINGER_S", 0)
    old, refused, closed = now.write(), [True], []
    now.online().close()

    def open(plan):
        if plan.fingerprint != old.fingerprint and refused:
            raise skewless.InputError("no such operator")
        return SimpleNamespace(plan=plan, close=lambda: closed.append(plan.fingerprint))

    now.add("week", "clicks", "item", agg="count", windows=["7d"])
    new = now.write()
    with closing(LivePlans(old, now.state, open)) as plans, closing(Background()) as background:
        plans.refresh()
        background.repeat("following", plans.refresh, 0.01)
        assert "no such operator" in refusal_of("apply", now.folder, "--state", now.state)
        assert plans.current.plan == old
        refused.clear()
        assert len(apply(now)["switched"]) == 1
        assert plans.current.plan.fingerprint == new.fingerprint
    assert set(closed) == {old.fingerprint, new.fingerprint}


@pytest.mark.parametrize(
    ("fail_on", "added", "changed"), [("any", 1, 1), ("breaking", 0, 1), ("never", 0, 0)]
)
def test_the_exit_status_of_a_plan_against_the_live_state(now, fail_on, added, changed):
    now.online().close()
    arguments = ["plan", now.folder, "--against", now.state, "--fail-on", fail_on]
    now.definitions["groups"]["by_user"]["description"] = "Only words."
    now.write()
    assert summary_of(*arguments)["changes"] == []
    now.definitions["groups"]["by_user"]["features"]["visits"] = {"agg": "count", "windows": ["1d"]}
    now.write()
    run(*arguments, status=added)
    now.definitions["groups"]["by_user"]["features"]["dwell"]["agg"] = "max"
    now.write()
    assert summary_of(*arguments, status=changed)["scenes"] == ["feed"]


@pytest.mark.parametrize("change", ["where", "column"])
def test_a_source_that_is_read_anew_waits_for_files_that_lag_its_live_rows(now, change):
    with now.online() as online:
        now.ingest(online, "clicks", now.click(9, depth=1))
        online.ingest("clicks", [late := now.click(5, depth=2)])
    if change == "where":
        now.definitions["sources"]["clicks"]["where"] = "dwell > 0"
        feature, whole = "clicks_1d", 2
    else:
        now.definitions["sources"]["clicks"]["columns"]["depth"] = "int64"
        feature, whole = now.add("depths", "clicks", "item", agg="sum", of="depth", windows=["1d"]), 3
    now.write()

    assert "its files lack the latest rows" in refusal_of("apply", now.folder, "--state", now.state)
    now.data["clicks"].append(late)
    now.write()
    apply(now)
    with now.online() as online:
        assert now.serve(online)[feature] == whole
