"""A state keeps to its own store, and a copy of it keeps out of that."""

import shutil
import time

import pytest

from skewless.clock import wall_clock_ms
from skewless.errors import StateError
from skewless.online.lifecycle import store_binding
from skewless.online.lifecycle.store_binding import Binding
from skewless.online.state.folder import StateFolder
from skewless.online.stores.keyspace import KEEPALIVE_KEY
from skewless.pipelines.formats.state_folder import layout
from tests.support.cli import refusal_of, run, summary_of
from tests.support.driver import Driver, clicks
from tests.support.redis_server import PASSWORD
from tests.support.waiting import eventually


@pytest.fixture
def store(own_redis):
    return own_redis.url


def snapshot(state, copy):
    """As a volume's snapshot, it passes for the same folder."""
    shutil.copytree(state, copy)
    binding = Binding.read(copy)._replace(inode=copy.stat().st_ino)
    StateFolder(copy).write_notes(layout.BINDING, binding._asdict())


def test_no_store_or_another_one_is_refused_and_the_message_names_the_right_one(
    start, shared_redis, own_redis
):
    with start() as runtime:
        runtime.send(clicks=clicks(1))

    for other in (None, shared_redis.url):
        with pytest.raises(StateError, match=f"has its store in redis://127.0.0.1:{own_redis.port}") as error:
            start(store=other)
        assert PASSWORD not in str(error.value)
    assert start().served() == 1


def test_an_embedded_state_is_not_moved_to_redis_by_opening_it(start):
    start(store=None).close()

    with pytest.raises(StateError, match=r"has an embedded store.*rebuild --state \S+ --move --store URL"):
        start()


def test_another_name_for_the_same_server_is_accepted(start, store):
    start().send(clicks=clicks(1))

    assert start(store=store.replace("127.0.0.1", "localhost")).served() == 1


def test_rebuild_moves_a_state_when_asked_to(start, state, store):
    with start(store=None) as runtime:
        runtime.send(clicks=clicks(1))

    assert "has an embedded store" in refusal_of("rebuild", "--state", state, "--store", store)
    run("rebuild", "--state", state, "--store", store, "--move")
    with start() as on_redis:
        assert (on_redis.send(clicks=clicks(1, 2)), (state / "store").exists()) == ({"clicks": 1}, False)
    run("rebuild", "--state", state, "--move")
    assert start(store=None).served() == 2


@pytest.mark.parametrize("copy", [shutil.copytree, snapshot])
@pytest.mark.parametrize("is_live", [True, False])
def test_a_copy_and_its_original_each_keep_their_own_data(start, plan, state, clock, store, copy, is_live):
    original = start()
    original.send(clicks=clicks(1, 2, 3))
    if not is_live:
        original.close()
    copy(state, staging := state.with_name("staging"))

    with Driver(plan, staging, clock, store=store) as copied:
        copied.send(clicks=clicks(*range(10, 20)))
        original = original if is_live else start()
        assert (original.served(), original.send(clicks=clicks(4))) == (3, {"clicks": 1})
        assert (original.served(), copied.served()) == (4, 13)


def test_rebuilding_a_copy_leaves_the_original_alone(start, state, store, own_redis):
    with start() as original:
        original.send(clicks=clicks(1))
    [name] = own_redis.command("KEYS", "*")
    before = own_redis.command("HGETALL", name)

    run("rebuild", "--state", shutil.copytree(state, state.with_name("copy")), "--store", store)

    assert own_redis.command("HGETALL", name) == before


def test_a_restart_after_a_kill_keeps_the_hash(start, own_redis, monkeypatch):
    monkeypatch.setattr(store_binding, "_KEEPALIVE_WAIT_S", 0.1)
    with monkeypatch.context() as patch:
        patch.setattr("skewless.online.lifecycle.open_state.end_keepalive", lambda *_: None)
        with start() as killed:
            killed.send(clicks=clicks(1))

    assert (start().served(), len(own_redis.command("KEYS", "*"))) == (1, 1)


@pytest.mark.parametrize("is_live", [True, False])
def test_a_snapshot_of_redis_does_not_bring_back_a_forgotten_key(start, state, store, own_redis, is_live):
    runtime = start()
    runtime.send(clicks=clicks(1) + clicks(2, item=2))
    own_redis.command("SAVE")
    run("forget", "--state", state, "--store", store, "--key", "item=1")
    assert runtime.served() == 0
    if not is_live:
        runtime.close()
    own_redis.kill()
    own_redis.start()

    runtime = runtime if is_live else start()
    assert eventually(lambda: [runtime.served(item=n) for n in (1, 2)], despite=StateError) == [0, 1]


def test_a_state_of_the_last_release_keeps_its_hash_and_a_copy_of_it_does_not(plan, state, store, own_redis):
    def served_after_a_click(folder, click):
        with Driver(plan, folder, wall_clock_ms, store=store) as runtime:
            runtime.send(clicks=clicks(click, t=wall_clock_ms() - 1000))
            return runtime.served()

    served_after_a_click(state, 1)
    (state / layout.BINDING).unlink()
    own_redis.command("HDEL", *own_redis.command("KEYS", "*"), KEEPALIVE_KEY)
    time.sleep(0.02)  # A file's time is that coarse.
    staging = shutil.copytree(state, state.with_name("staging"))

    assert [served_after_a_click(folder, n) for n, folder in enumerate((staging, state), 2)] == [2, 2]
    assert (len(Binding.read(staging).former), len(Binding.read(state).former)) == (1, 0)
    report = summary_of("forget", "--state", staging, "--store", store, "--key", "item=1")
    assert any("which this folder used before" in place for place in report["not_reached"])


def test_a_server_that_outlives_many_jobs_is_still_known(start, own_redis, monkeypatch):
    monkeypatch.setattr("skewless.online.lifecycle.store_binding._OPENERS_KEPT", 1)
    with start() as server:
        server.send(clicks=clicks(1))
        for _ in range(3):
            start().close()

    assert (start().served(), len(own_redis.command("KEYS", "*"))) == (1, 1)
