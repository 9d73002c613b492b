"""Wins by token."""

import base64
import shutil

import pytest

from skewless.errors import InputError
from skewless.online.wins import tokens
from tests.support.driver import Driver, clicks, values, winners_in
from tests.support.projects import write_project


@pytest.fixture
def store():
    return None


def token_of_values_that_then_change(runtime):
    runtime.send(clicks=clicks(1), items=[{"item": 1, "price": 2.0}])
    token = runtime.token(runtime.call(7, 1, 9))
    runtime.send(clicks=clicks(2), items=[{"item": 1, "price": 3.0}])
    return token


def the_winner(state, *runtimes):
    for runtime in runtimes:
        runtime.flush()
    [winners] = winners_in(state)
    names = ("device", "item", "clicks_1h", "price", "score")
    [row] = zip(*(values(winners.columns[name]) for name in names), winners.verified, strict=True)
    return row


@pytest.mark.parametrize("receivers", [[0], [1], [1, 0, 1]])
def test_a_win_gets_the_served_values_wherever_and_however_often_it_comes(start, state, receivers):
    runtimes = [start(), start()]
    token = token_of_values_that_then_change(runtimes[0])
    for receiver in receivers:
        runtimes[receiver].win(token, [1], score=[0.5])

    assert the_winner(state, *runtimes) == ("ios", 1, 1, 2.0, 0.5, True)
    assert runtimes[0].stats()["wins"]["matched"] == len(receivers)
    assert runtimes[1].stats()["wins"]["forwarded"] == receivers.count(1)


@pytest.mark.parametrize("log_is_lost", [False, True])
def test_a_win_after_a_restart_under_a_new_plan_is_counted_and_unverified(
    start, state, definitions, tmp_path, log_is_lost
):
    with start() as first:
        token = token_of_values_that_then_change(first)
    if log_is_lost:
        shutil.rmtree(state / "logs")
    definitions["scenes"]["feed"]["features"].pop()
    second = start(write_project(tmp_path / "new", definitions))
    second.win(token, [1], score=[0.5])

    assert the_winner(state, second) == ("ios", 1, None, 2.0, 0.5, False)
    assert second.stats()["wins"]["values_gone"] == 1


@pytest.mark.parametrize("receiver", [0, 1])
def test_pending_values_stay_within_their_bound_and_the_oldest_go(start, state, receiver):
    runtimes = [start(pending_bytes=50_000), start()]
    token = token_of_values_that_then_change(runtimes[0])
    for _ in range(50):
        runtimes[0].token(runtimes[0].call(1, 2, 3))
    runtimes[receiver].win(token, [1])

    assert the_winner(state, *runtimes) == ("ios", 1, None, 2.0, None, False)
    wins = runtimes[0].stats()["wins"]
    assert wins["values_gone"] == 1
    assert 25_000 < wins["pending_bytes"] <= 50_000


def test_a_token_with_any_byte_changed_or_cut_is_refused(start):
    runtime = start()
    data = base64.urlsafe_b64decode(runtime.token(runtime.call(1, 2)))
    changed = [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in range(len(data))]
    cut = [data[:at] for at in range(len(data))]

    for token in [
        *(base64.urlsafe_b64encode(bad).decode() for bad in changed + cut),
        "é",
        "a",
        "\ud800",
        None,
        7,
    ]:
        with pytest.raises(InputError, match="`token` was not issued"):
            runtime.ticket(token)


def test_a_token_of_another_state_or_a_newer_format_is_refused(start, plan, tmp_path, clock, monkeypatch):
    runtime = start()
    with Driver(plan, tmp_path / "other", clock) as other, pytest.raises(InputError, match="was not issued"):
        runtime.ticket(other.token(other.call(1)))

    with monkeypatch.context() as patch:
        patch.setattr(tokens, "TOKEN_VERSION", 2)
        newer = start()
    with pytest.raises(InputError, match=r"format version 2.*upgrade"):
        runtime.ticket(newer.token(newer.call(1)))
