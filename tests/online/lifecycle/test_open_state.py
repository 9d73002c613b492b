"""Many processes on one state, on each store."""

import errno
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import get_ident

import numpy as np
import pytest

from skewless.errors import Fenced, InputError, OperatorError
from skewless.offline.lookup.state_reader import StateReader
from skewless.online.stores.redis import RedisStore
from tests.support.cli import summary_of
from tests.support.driver import Driver, clicks, values, winners_in
from tests.support.projects import write_project
from tests.support.waiting import eventually

INGESTER = """
import itertools, sys, skewless
project, state, store = sys.argv[1:]
with skewless.Online(skewless.load(project), state, clock=lambda: 1000, store=store or None) as online:
    for n in itertools.count():
        online.ingest("clicks", [{"e": None, "item": item, "t": 10} for item in (1, 2)])
        print(flush=True)
"""
PICKY = """
import skewless

@skewless.operator("(e: int64) -> bool", version=1, arrays="numpy")
def unless_13(e):
    assert 13 not in e, "unlucky"
    return e > 0
"""


def test_any_process_ingests_and_sees_its_own_batch_at_once_and_the_others_soon(start):
    first, second = start(), start()

    assert (second.send(clicks=clicks(1, 2)), second.served()) == ({"clicks": 2}, 2)
    assert (first.send(clicks=clicks(2, 3)), first.served()) == ({"clicks": 1}, 3)
    eventually(lambda: second.served() == 3)


def test_a_batch_that_the_primary_would_refuse_is_refused_anywhere(start):
    _, second = start(), start()
    with pytest.raises(InputError, match="two different rows"):
        second.send(clicks=clicks(1), items=[{"item": 1, "price": 1.0}, {"item": 1, "price": 2.0}])

    assert (second.stats()["commits"], second.served()) == (0, 0)


def test_a_batch_on_which_a_users_operator_fails_is_never_archived(start, definitions, tmp_path):
    (tmp_path / "picky").mkdir()
    (tmp_path / "picky" / "picky_ops.py").write_text(PICKY)
    definitions["operators"] = ["picky_ops"]
    definitions["groups"]["response"]["features"]["clicks"]["where"] = "unless_13(e)"
    plan = write_project(tmp_path / "picky", definitions)
    primary, other = start(plan), start(plan)

    for attempt in (primary.send, other.send, primary.load, other.load):
        with pytest.raises(OperatorError, match="unlucky"):
            attempt(clicks=clicks(1, 13))
    assert (other.send(clicks=clicks(1)), other.served()) == ({"clicks": 1}, 1)


def test_parallel_writers_count_each_event_once_and_every_pin_is_true(start, state):
    runtimes = [start() for _ in range(3)]

    def work(number):
        runtime, applied = runtimes[number % 3], 0
        for n in range(15):
            seller = f"s{number}-{n}"
            applied += runtime.send(
                clicks=clicks(n, 100 * (number + 1) + n),
                items=[{"item": 1, "price": float(n), "seller": seller}],
                sellers=[{"seller": seller, "stars": n}],
            )["clicks"]
            runtime.won(runtimes[number % 3].call(1, 2), np.arange(2), {})
        return applied

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(work, range(4))) == 75
    for runtime in runtimes:
        eventually(lambda runtime=runtime: runtime.served() == 75)
        runtime.flush()
    [winners] = winners_in(state)
    assert winners.verified.tolist() == [True] * 120
    assert None not in values(winners.columns["stars"])[::2]


@pytest.mark.slow
def test_when_a_writer_is_killed_another_goes_on_with_all_that_it_acknowledged(start, tmp_path, state, store):
    command = [sys.executable, "-c", INGESTER, tmp_path / "project", state, store or ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            survivor = start()
            assert survivor.stats()["store"]["role"] == ("shared" if store else "follower")
            for n in range(10):
                survivor.send(clicks=clicks(n, item=3))
        finally:
            writer.kill()
        acknowledged = 1 + len(writer.stdout.read())

    survivor.send(clicks=clicks(10, item=3))
    one, two, three = values(survivor.call(1, 2, 3).columns["clicks_1h"])
    assert one == two in (acknowledged, acknowledged + 1)
    assert (three, survivor.stats()["store"]["role"]) == (11, "shared" if store else "holder")


def test_a_new_plan_is_built_beside_the_old_and_both_stay_whole(start, definitions, tmp_path):
    definitions["groups"]["response"]["features"]["greatest"] = {"agg": "max", "of": "e", "windows": ["all"]}
    definitions["scenes"]["feed"]["features"].append("greatest_all")
    old = start()
    old.send(clicks=clicks(5))

    new = start(write_project(tmp_path / "wider", definitions))
    assert new.served("greatest_all") == 5
    new.send(clicks=clicks(6))
    old.send(clicks=clicks(7))
    assert old.served() == 3
    eventually(lambda: (new.served(), new.served("greatest_all")) == (3, 7))


def test_offsets_move_with_their_rows_and_fence_a_stale_writer(start):
    first, stale = start(), start()
    first.send({("mixed", 0): (None, 2)}, clicks=clicks(1), items=[{"item": 1, "price": 2.0}])
    first.send({("mixed", 1): (None, 7)})

    for offsets in ({("mixed", 0): (None, 2)}, {("mixed", 0): (2, 3), ("mixed", 1): (6, 8)}):
        for rows in ({"clicks": clicks(2)}, {}):
            with pytest.raises(Fenced, match=r"partition \d of topic 'mixed' is stored at offset"):
                stale.send(offsets, **rows)
    assert stale.send({("mixed", 0): (2, 3)}, clicks=clicks(1)) == {"clicks": 0}
    assert first.offsets() == {("mixed", 0): 3, ("mixed", 1): 7}
    assert (stale.served(), stale.served("price")) == (1, 2.0)


def test_another_store_gets_the_rows_and_offsets_from_the_archive(plan, state, clock, shared_redis):
    with Driver(plan, state, clock) as runtime:
        runtime.send({("t", 0): (None, 2)}, clicks=clicks(1, 2))
        runtime.send({("t", 0): (2, 5)})

    summary_of("rebuild", "--state", state, "--store", shared_redis.url, "--move")
    with Driver(plan, state, clock, store=shared_redis.url) as runtime:
        assert (runtime.offsets(), runtime.served()) == ({("t", 0): 5}, 2)
    assert len(StateReader(state).archived(plan.source("clicks"))) == 2


def test_stats_tell_freshness_hits_and_nulls(start, clock):
    runtime = start()
    runtime.send(clicks=clicks(1, t=900), items=[{"item": 1, "price": 2.0}])
    runtime.call(1, 2, 3, 4)

    stats = runtime.stats()
    assert stats["sources"] == {
        "clicks": {"committed_ms": 1000, "newest_event_ms": 900},
        "items": {"committed_ms": 1000, "newest_event_ms": None},
    }
    assert stats["groups"]["profile"] == {"keys": 4, "hits": 1, "values": 8, "nulls": 7}
    assert stats["store"]["commit"] == stats["commits"] == 2


def test_a_request_takes_one_round_trip_to_redis_for_each_level(
    plan, state, clock, shared_redis, monkeypatch
):
    with Driver(plan, state, clock, store=shared_redis.url) as runtime:
        runtime.send(items=[{"item": 1, "seller": "s"}], sellers=[{"seller": "s", "stars": 4}])
        runtime.ping()
        callers, get = [], RedisStore.get
        monkeypatch.setattr(RedisStore, "get", lambda *given: callers.append(get_ident()) or get(*given))

        assert values(runtime.call(*range(200)).columns["stars"])[1] == 4
        assert callers.count(get_ident()) == 2


def test_the_materialize_command_loads_the_store_of_a_live_runtime(
    start, definitions, tmp_path, state, store
):
    folder = tmp_path / "history"
    runtime = start(write_project(folder, definitions, {"items": [{"item": 1, "price": 2.0, "seller": "s"}]}))
    loaded = summary_of("materialize", folder, "--state", state, *(["--store", store] if store else []))

    assert (loaded["sources"]["items"]["applied"], runtime.served("price")) == (1, 2.0)
    assert (state / "store").exists() == (store is None)


def test_a_commit_that_could_not_be_announced_is_applied_all_the_same(start, monkeypatch):
    def no_space(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    first, second = start(), start()
    monkeypatch.setattr("os.pwrite", no_space)
    second.send(clicks=clicks(1))

    assert (first.served(), second.served()) == (1, 1)
