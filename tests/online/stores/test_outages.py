"""A Redis that is slow, dead, empty or stale."""

import time

import pytest

import skewless
from skewless.files.locks import is_locked
from skewless.offline.lookup.history import History
from skewless.offline.samples.build import build_samples
from skewless.online.ingest.commit import Committer
from skewless.online.ingest.state_catalog import StateCatalog
from skewless.online.lifecycle.open_state import OpenState
from skewless.online.stores.redis import RedisStore
from skewless.pipelines.formats.state_folder import layout
from tests.support.driver import clicks, winners_in
from tests.support.projects import write_project
from tests.support.redis_server import PASSWORD
from tests.support.waiting import eventually


@pytest.fixture
def store(own_redis):
    return own_redis.url


@pytest.mark.parametrize("has_snapshot", [False, True])
def test_a_restarted_redis_is_refilled_and_nothing_untrue_is_served(start, own_redis, has_snapshot):
    first, second = start(), start()
    first.send({("t", 0): (None, 1)}, clicks=clicks(1))
    if has_snapshot:
        own_redis.command("SAVE")
    first.send({("t", 0): (1, 2)}, clicks=clicks(2))
    assert second.served() == 2

    own_redis.kill()
    for attempt in (first.served, first.ping, lambda: first.send(clicks=clicks(9))):
        with pytest.raises(skewless.StoreUnavailable) as error:
            attempt()
        assert PASSWORD not in str(error.value)
    own_redis.start()

    for runtime in (second, first):
        assert eventually(lambda runtime=runtime: [runtime.served()], despite=skewless.StoreUnavailable) == [
            2
        ]
    assert second.send({("t", 0): (2, 3)}, clicks=clicks(1, 2, 3)) == {"clicks": 1}


def test_a_state_that_redis_lost_part_of_while_it_was_built_is_built_again(
    start, own_redis, definitions, tmp_path, monkeypatch
):
    slices = []

    def go_back_to_a_snapshot(self):
        slices.append(None)
        if len(slices) == 1:
            own_redis.command("SAVE")
        if len(slices) == 2:
            own_redis.kill()
            own_redis.start()

    monkeypatch.setattr("skewless.online.ingest.maintenance.building.SLICE_KEYS", 1)
    monkeypatch.setattr(OpenState, "_pause", go_back_to_a_snapshot)
    runtime = start()
    runtime.send(clicks=[{"e": item, "item": item, "t": 10} for item in range(4)])
    own_redis.command("FLUSHALL")

    counts = eventually(lambda: [runtime.served(item=n) for n in range(4)], despite=skewless.StoreUnavailable)
    assert counts == [1] * 4


def test_a_frozen_redis_fails_a_request_at_its_deadline_and_its_late_reply_is_not_used(start, own_redis):
    runtime = start()
    runtime.send(clicks=clicks(1))
    with own_redis.frozen():
        started = time.monotonic()
        with pytest.raises(skewless.StoreUnavailable):
            runtime.call(2, deadline=started + 0.05)
        assert time.monotonic() - started < 4  # The store's own timeout is longer.

    assert (runtime.served(), runtime.stats()["requests"]) == (1, {"degraded": 0, "unavailable": 1})


def test_a_scene_that_opts_in_gets_empty_values_and_its_samples_say_so(
    definitions, tmp_path, state, clock, own_redis
):
    columns = {"request_id": "string", "item": "int64"}
    definitions["sources"]["shows"] = {
        "kind": "events",
        "time": {"column": "t", "unit": "ms"},
        "columns": columns,
    }
    definitions["scenes"]["feed"] |= {
        "when_unavailable": "empty",
        "impressions": {"source": "shows", "within": "1m"},
    }
    shows = [{"request_id": id, "item": 1, "t": 2000} for id in "ab"]
    plan = write_project(tmp_path / "degrading", definitions, {"shows": shows})

    with skewless.Online(plan, state, clock=clock, store=own_redis.url) as online:
        online.ingest("clicks", clicks(1))
        online.ingest("items", [{"item": 1, "price": 2.0}])
        with own_redis.frozen():
            empty = online.request("feed", {"device": "ios"}, {"item": [1]}, request_id="b", deadline_ms=20)
        whole = online.request("feed", {"device": "ios"}, {"item": [1]}, request_id="a")
        online.won(whole)
        online.won(empty)

    assert (whole.degraded, empty.degraded) == (False, True)
    assert winners_in(state)[0].degraded.tolist() == [True, False]
    samples = build_samples(plan, "feed", History(plan), state=state, until_ms=10**6).table
    assert samples.select(["price", "clicks_1h", "on_ios", "verified", "degraded"]).to_pydict() == {
        "price": [2.0, None],
        "clicks_1h": [1, 0],
        "on_ios": [True, True],
        "verified": [True, True],
        "degraded": [False, True],
    }


@pytest.mark.parametrize("deadline_ms", [0, -1, float("nan"), "20", True])
def test_a_deadline_must_be_a_positive_number(plan, state, deadline_ms):
    with skewless.Online(plan, state) as online, pytest.raises(skewless.InputError, match="`deadline_ms`"):
        online.request("feed", {"device": "ios"}, {"item": [1]}, deadline_ms=deadline_ms)


def test_a_dropped_state_that_a_snapshot_brings_back_is_whole(
    start, own_redis, definitions, tmp_path, monkeypatch
):
    def remove_after_a_restart(store, *arguments, remove=RedisStore.remove_prefix):
        own_redis.kill()
        own_redis.start()
        remove(store, *arguments)

    with start() as runtime:
        runtime.send(clicks=clicks(1))
    own_redis.command("SAVE")
    definitions["groups"]["response"]["features"]["clicks"]["windows"].append("7d")
    with monkeypatch.context() as patch, pytest.raises(skewless.StoreUnavailable, match="has changed"):
        patch.setattr(RedisStore, "remove_prefix", remove_after_a_restart)
        start(write_project(tmp_path / "changed", definitions))

    assert start().served() == 1


def test_keys_that_a_snapshot_brings_back_after_their_removal_are_not_built_upon(
    start, own_redis, definitions, tmp_path, monkeypatch
):
    def remove_in_vain(store, *arguments, remove=RedisStore.remove_prefix):
        own_redis.command("SAVE")
        remove(store, *arguments)
        own_redis.kill()
        own_redis.start()

    with start() as runtime:
        runtime.send(clicks=clicks(1))
    definitions["groups"]["response"]["features"]["clicks"]["windows"].append("7d")
    with monkeypatch.context() as patch, pytest.raises(skewless.StoreUnavailable, match="gone back"):
        patch.setattr(RedisStore, "remove_prefix", remove_in_vain)
        start(write_project(tmp_path / "changed", definitions))

    assert start().served() == 1


def test_a_redis_emptied_just_before_a_build_has_every_state_built(
    start, own_redis, definitions, tmp_path, monkeypatch
):
    def empty_once_wanted(catalog, manifest, wanted=StateCatalog.wanted):
        own_redis.command("FLUSHALL")
        return wanted(catalog, manifest)

    with start() as runtime:
        runtime.send(items=[{"item": 1, "price": 2.0}])
    definitions["groups"]["response"]["features"]["clicks"]["windows"].append("7d")
    changed = write_project(tmp_path / "changed", definitions)
    with monkeypatch.context() as patch, pytest.raises(skewless.StoreUnavailable, match="lost data"):
        patch.setattr(StateCatalog, "wanted", empty_once_wanted)
        start(changed)

    assert start(changed).served("price") == 2.0


@pytest.mark.parametrize("how", ["send", "load"])
def test_a_redis_emptied_while_a_batch_is_checked_lets_no_repeat_in(start, own_redis, monkeypatch, how):
    def emptied_first(*arguments, counted_ids=StateCatalog.counted_ids):
        if is_locked(runtime.state.folder.path / layout.COMMIT_LOCK):
            own_redis.command("FLUSHALL")
        return counted_ids(*arguments)

    runtime = start()
    runtime.send(clicks=clicks(1))
    with monkeypatch.context() as patch, pytest.raises(skewless.StoreUnavailable):
        patch.setattr(Committer, "_is_still_valid", lambda *_: False)
        patch.setattr(StateCatalog, "counted_ids", emptied_first)
        getattr(runtime, how)(clicks=clicks(1, t=11))

    assert eventually(lambda: [runtime.served()], despite=skewless.StoreUnavailable) == [1]
