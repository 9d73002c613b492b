import random

import pytest

from skewless.online.state.clocks import SKEW_MS
from tests.support.driver import Driver, clicks, values
from tests.support.projects import write_project

HOUR, DAY = 3_600_000, 86_400_000


@pytest.fixture
def definitions(definitions):
    del definitions["groups"]["response"]["features"]["recent"]
    definitions["scenes"]["feed"]["features"].remove("recent_all")
    definitions["sources"]["items"]["time"] = {"column": "t", "unit": "ms"}
    definitions["groups"]["profile"]["ttl"] = "2h"
    return definitions


def commit_at(runtime, clock, time_ms):
    """Moves the store's horizon to that time, with a row that has no key and so leaves no state."""
    clock.now_ms = time_ms + SKEW_MS
    runtime.send(items=[{"item": None, "price": 1.0, "t": clock.now_ms}])


def test_each_kind_of_key_goes_just_when_it_can_no_longer_matter(start, clock):
    runtime = start()
    runtime.send(clicks=clicks(1), items=[{"item": 1, "price": 1.0, "t": 10}])
    runtime.load(clicks=clicks(None))
    window, ttl, loaded, counted = HOUR + 300_000, 2 * HOUR + 11, DAY + 60_000, 2 * DAY + 10

    for time_ms in (window, ttl, loaded, counted):
        commit_at(runtime, clock, time_ms - 1)
        assert runtime.expire() == 0
        commit_at(runtime, clock, time_ms)
        assert runtime.expire() == 1


def test_the_clock_alone_expires_nothing_since_it_may_go_back(start, clock):
    runtime = start()
    runtime.send(clicks=clicks(1))
    clock.now_ms = 10 * DAY
    assert runtime.expire() == 0

    clock.now_ms = 2000
    assert runtime.served() == 1


def test_a_longer_ttl_gets_back_the_rows_that_had_expired(start, clock, definitions, tmp_path):
    runtime = start()
    runtime.send(items=[{"item": 1, "price": 1.0, "t": 10}])
    commit_at(runtime, clock, 3 * HOUR)
    assert runtime.expire() == 1

    definitions["groups"]["profile"]["ttl"] = "4h"
    assert start(write_project(tmp_path / "longer", definitions)).served("price") == 1.0


def test_ids_are_kept_for_a_window_with_no_end(start, clock, definitions, tmp_path):
    definitions["groups"]["response"]["features"]["clicks"]["windows"].append("all")
    runtime = start(write_project(tmp_path / "endless", definitions))
    runtime.send(clicks=clicks(1))
    commit_at(runtime, clock, 1000 * DAY)

    assert (runtime.expire(), runtime.send(clicks=clicks(1))) == (0, {"clicks": 0})


def test_expiry_changes_no_answer(start, plan, tmp_path, clock):
    rng, sent, expired = random.Random(7), [], 0
    expiring = start()
    with Driver(plan, tmp_path / "kept", clock) as keeping:
        for step in range(40):
            clock.now_ms += rng.choice([1000, HOUR // 2, 2 * HOUR, DAY])
            t = max(1, clock.now_ms - rng.choice([1, HOUR, 3 * HOUR, 3 * DAY, -HOUR]))
            sent += clicks(step, item=rng.randrange(5), t=t)
            row = {"item": rng.randrange(5), "price": float(step), "t": t}
            batch = [sent[-1], rng.choice(sent)]
            for runtime in (expiring, keeping):
                runtime.send(clicks=batch, items=[row])
            expired += expiring.expire()
            ours, theirs = (runtime.call(*range(5)).columns for runtime in (expiring, keeping))
            assert all(values(ours[name]) == values(theirs[name]) for name in ("clicks_1h", "price"))
    assert expired > 20
