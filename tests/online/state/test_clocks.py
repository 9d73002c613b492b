"""One process's wrong clock harms no other, on each store."""

from contextlib import ExitStack

import numpy as np
import pytest

from skewless.clock import wall_clock_ms
from skewless.errors import StateError
from skewless.online.ingest import progress
from skewless.online.state import clocks
from skewless.online.state.clocks import SKEW_MS
from tests.support.cli import run
from tests.support.driver import Driver, clicks, values, winners_in
from tests.support.waiting import eventually

MINUTE, HOUR, YEAR = 60_000, 3_600_000, 365 * 86_400_000
PAST_MS = 1_700_000_100_000


@pytest.fixture
def at(plan, state, store):
    """Opens the state in a process whose clock stands at that time."""
    with ExitStack() as opened:
        yield lambda time_ms: opened.enter_context(Driver(plan, state, lambda: time_ms, store=store))


@pytest.mark.parametrize("how", ["send", "load"])
def test_a_wild_clock_is_refused_by_name_and_commits_nothing(at, how):
    now_ms = wall_clock_ms()
    healthy, wild = at(now_ms), at(now_ms + YEAR)
    healthy.send(clicks=clicks(1, 2, 3, t=now_ms - MINUTE))

    with pytest.raises(StateError, match=r"the clock of process \d+ on \S+ says 20.*but the file system"):
        getattr(wild, how)(clicks=clicks(4, t=now_ms + YEAR))
    assert (healthy.served(), healthy.stats()["commits"]) == (3, 1)


def test_a_machine_whose_own_clock_goes_wild_serves_nothing_until_it_is_right(
    plan, state, store, monkeypatch
):
    with Driver(plan, state, wall_clock_ms, store=store) as runtime:
        with monkeypatch.context() as patch:
            patch.setattr(clocks, "file_system_ms", lambda _: wall_clock_ms() - YEAR)
            with pytest.raises(StateError, match="set the clock right"):
                eventually(runtime.served)
            for attempt in (runtime.ping, lambda: Driver(plan, state, wall_clock_ms, store=store)):
                with pytest.raises(StateError, match="set the clock right"):
                    attempt()
        assert runtime.served() == 0


def test_a_wild_clock_that_no_file_system_gives_away_needs_an_event_to_agree(at):
    at(PAST_MS).send(clicks=clicks(1, 2, 3, t=PAST_MS - MINUTE))
    wild = at(PAST_MS + YEAR)
    wild.send(clicks=clicks(4, t=PAST_MS - 1))
    wild.expire()

    assert at(PAST_MS).served() == 4


@pytest.mark.parametrize(("is_past", "fast_ms"), [(True, 5000), (True, SKEW_MS), (False, 4 * MINUTE)])
def test_a_fast_writer_moves_no_request_and_changes_no_value(at, state, is_past, fast_ms):
    now_ms = PAST_MS if is_past else wall_clock_ms() + 5000
    times = [now_ms - HOUR - 1000, now_ms - 2, now_ms - 1, now_ms, now_ms + 1, now_ms + fast_ms - 1]
    rows = [{"e": e, "item": 1, "t": t} for e, t in enumerate(times)]
    at(now_ms + fast_ms).send(clicks=rows)
    server = at(now_ms)
    server.won(call := server.call(1), np.arange(1), {})
    server.flush()

    in_window = sum((now_ms - HOUR) // 300_000 * 300_000 <= t < now_ms for t in times)
    assert call.time_ms == now_ms
    assert (values(call.columns["clicks_1h"]), values(call.columns["recent_all"])) == ([in_window], [[2, 1]])
    assert winners_in(state)[0].verified.tolist() == [True]


def test_a_time_that_the_store_can_no_longer_answer_for_is_an_error(at):
    at(PAST_MS).send(clicks=clicks(1, t=PAST_MS))
    late = at(PAST_MS - SKEW_MS - 1)

    assert at(PAST_MS - SKEW_MS).served() == 0
    for attempt in (late.served, late.ping):
        with pytest.raises(StateError, match="says 2023-11-14T22:14:29Z, but the store can answer only for"):
            attempt()


@pytest.mark.parametrize("how", ["send", "load"])
def test_an_event_from_the_future_is_not_the_newest(at, state, store, how):
    now_ms = wall_clock_ms()
    with at(now_ms) as runtime:
        getattr(runtime, how)(clicks=clicks(1, t=now_ms - HOUR) + clicks(2, t=now_ms + YEAR))
        live = runtime.stats()["sources"]["clicks"]["newest_event_ms"]
    run("rebuild", "--state", state, *(["--store", store] if store else []))

    assert live == at(now_ms).stats()["sources"]["clicks"]["newest_event_ms"] == now_ms - HOUR


def test_rebuild_mends_a_store_that_a_future_commit_emptied(at, state, store, monkeypatch):
    now_ms = wall_clock_ms()
    with at(now_ms) as healthy:
        healthy.send(clicks=clicks(1, 2, 3, t=now_ms - MINUTE))
    with monkeypatch.context() as patch:  # As release 0.1.0 did.
        patch.setattr(clocks, "file_system_ms", lambda _: now_ms + YEAR)
        patch.setattr(progress, "SKEW_MS", 0)
        with at(now_ms + YEAR) as wild:
            wild.send(clicks=clicks(4, t=now_ms + YEAR))
    with at(now_ms) as poisoned, pytest.raises(StateError, match="run `skewless rebuild`"):
        poisoned.served()

    run("rebuild", "--state", state, *(["--store", store] if store else []))

    assert at(now_ms).served() == 3


def test_a_bulk_load_is_merged_up_to_its_newest_event(at):
    at(PAST_MS).load(clicks=clicks(1, t=PAST_MS - HOUR))

    assert at(PAST_MS - HOUR - SKEW_MS).served() == 0
    with pytest.raises(StateError, match="can answer only for"):
        at(PAST_MS - HOUR - SKEW_MS - 1).served()
