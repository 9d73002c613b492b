import json
import shutil

import pytest
import rocksdict

import skewless
from skewless.online.ingest.bulk_load import HistoryPart
from skewless.online.serving.runtime import Runtime
from skewless.online.state.clocks import SKEW_MS
from skewless.online.stores.rocks import RocksStore
from skewless.pipelines.intake.source_intake import source_rows
from tests.support.driver import clicks
from tests.support.projects import write_project


def served(online, feature="clicks_1h"):
    return online.request("feed", {"device": "ios"}, {"item": [1]}).to_arrow()[feature][0].as_py()


def test_a_batch_with_a_bad_row_is_not_applied_at_all(plan, state, clock):
    with skewless.Online(plan, state, clock=clock) as online:
        with pytest.raises(skewless.InputError, match="row 2"):
            online.ingest("clicks", [*clicks(1), {"e": 2, "item": "seven", "t": 10}])

        assert (served(online), online.ingest("clicks", clicks(1))) == (0, 1)


def test_two_rows_for_one_key_of_a_timeless_table_are_refused_but_a_later_batch_replaces(plan, state, clock):
    with skewless.Online(plan, state, clock=clock) as online:
        with pytest.raises(skewless.InputError, match=r"row 2.*two different rows for item=1.*row 1"):
            online.ingest("items", [{"item": 1, "price": 1.0}, {"item": 1, "price": 2.0}])
        online.ingest("items", [{"item": 1, "price": 2.0}] * 2)
        online.ingest("items", [{"item": 1, "price": 1.0}])

        assert served(online, "price") == 1.0


def test_a_lost_store_is_rebuilt_from_the_archive_with_the_ids_it_had_seen(plan, state, clock):
    with skewless.Online(plan, state, clock=clock) as online:
        online.ingest("clicks", clicks(1, 2))
        online.ingest("items", [{"item": 1, "price": 2.0}])
        online.ingest("items", [{"item": 1, "price": 1.0}])
    shutil.rmtree(state / "store")

    with skewless.Online(plan, state, clock=clock) as online:
        assert (online.ingest("clicks", clicks(2, 3)), served(online), served(online, "price")) == (1, 3, 1.0)


def test_a_batch_that_the_store_failed_to_take_is_applied_before_the_next(plan, state, clock, monkeypatch):
    def fail(self, entries):
        raise skewless.StoreUnavailable("no space")

    with skewless.Online(plan, state, clock=clock) as online:
        with monkeypatch.context() as patch:
            patch.setattr(RocksStore, "write", fail)
            assert online.ingest("clicks", clicks(1)) == 1
            with pytest.raises(skewless.StoreUnavailable, match="no space"):
                online.ingest("clicks", clicks(3))

        assert (online.ingest("clicks", clicks(1, 2)), served(online)) == (1, 2)


def test_a_group_that_comes_and_goes_is_whole_whenever_it_is_there(plan, definitions, tmp_path, state, clock):
    definitions["groups"]["response"]["features"]["greatest"] = {"agg": "max", "of": "e", "windows": ["all"]}
    definitions["scenes"]["feed"]["features"].append("greatest_all")
    wider = write_project(tmp_path / "wider", definitions)

    for count, current in enumerate([plan, wider, plan, wider], 1):
        with skewless.Online(current, state, clock=clock) as online:
            online.ingest("clicks", clicks(count))
            assert served(online) == count
            assert current is plan or served(online, "greatest_all") == count


def test_rows_ingested_under_another_definition_of_their_source_are_not_served(
    plan, definitions, tmp_path, state
):
    with skewless.Online(plan, state) as online:
        online.ingest("clicks", clicks(1))
    definitions["sources"]["clicks"]["where"] = "item > 1"

    with pytest.raises(skewless.StateError, match="source 'clicks' was defined otherwise"):
        skewless.Online(write_project(tmp_path / "changed", definitions), state)
    skewless.Online(plan, state).close()


def test_materializing_again_adds_only_what_is_new(definitions, tmp_path, state, clock):
    del definitions["sources"]["clicks"]["id"]
    plan = write_project(tmp_path / "project", definitions)
    leaf = plan.source("clicks")

    with Runtime(plan, state, clock) as runtime:
        histories = [clicks(1, 1), clicks(1, 1), clicks(2, 1, 1, 1)]
        assert [
            runtime.state.materialize(
                lambda rows=rows: [HistoryPart(leaf, source_rows(leaf, rows).rows)], {}
            ).applied["clicks"]
            for rows in histories
        ] == [2, 0, 2]


def test_a_keys_state_grows_with_its_steps_and_not_with_its_events(plan, state, clock):
    clock.now_ms = 3_600_000
    with skewless.Online(plan, state, clock=clock) as online:
        for start in range(0, 20_000, 5000):
            online.ingest(
                "clicks", [{"e": None, "item": 1, "t": 180 * n} for n in range(start, start + 5000)]
            )
        assert served(online) == 20_000
        clock.now_ms += SKEW_MS  # Events stay apart for that long.
        online.ingest("clicks", [{"e": None, "item": 1, "t": t} for t in (0, clock.now_ms)])

    store = rocksdict.Rdict(str(state / "store"), rocksdict.Options(raw_mode=True))
    assert sum(map(len, store.values())) < 1000
    store.close()


def test_bad_rows_within_the_sources_share_are_set_aside_and_counted(definitions, tmp_path, state, clock):
    definitions["sources"]["clicks"]["max_bad_rows"] = 0.4
    bad = {"e": 9, "item": "seven", "t": 10}

    with skewless.Online(write_project(tmp_path / "project", definitions), state, clock=clock) as online:
        assert online.ingest("clicks", [*clicks(1, 2), bad]) == 2
        with pytest.raises(skewless.InputError, match="max_bad_rows"):
            online.ingest("clicks", [*clicks(3), bad])
        assert (served(online), online.stats()["bad_rows"]) == (2, {"clicks": 1})

    assert json.loads((state / "quarantine/ingest.jsonl").read_text())["row"] == bad


def test_a_batch_that_is_merged_on_threads_reaches_every_state(start, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    runtime, items = start(), [{"item": item, "price": item / 2} for item in range(600)]

    assert runtime.send(clicks=clicks(*range(600)), items=items) == {"clicks": 600, "items": 600}
    assert runtime.send(clicks=clicks(*range(300, 900))) == {"clicks": 300}
    assert (runtime.served(), runtime.served("price")) == (900, 0.5)
