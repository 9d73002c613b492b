"""Wins by token."""

import base64
import shutil

import numpy as np
import pytest

from skewless.errors import InputError, StateError
from skewless.offline.lookup.state_reader import StateReader
from skewless.online.stage_logs import tokens
from tests.support.driver import Driver, clicks, values, winners_in
from tests.support.full_disk import files_limited_to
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
    names = ("device", "item", "clicks_1h", "recent_all", "price", "score")
    [row] = zip(*(values(winners.columns[name]) for name in names), winners.verified, strict=True)
    return row


@pytest.mark.parametrize("receivers", [[0], [1], [1, 0, 1]])
def test_a_win_gets_the_served_values_wherever_and_however_often_it_comes(start, state, receivers):
    runtimes = [start(), start()]
    token = token_of_values_that_then_change(runtimes[0])
    for receiver in receivers:
        runtimes[receiver].win(token, [1], score=[0.5])

    assert the_winner(state, *runtimes) == ("ios", 1, 1, [1], 2.0, 0.5, True)
    assert runtimes[1].stats()["wins"] == {"matched": receivers.count(1), "values_gone": 0}


@pytest.mark.parametrize("log_is_lost", [False, True])
def test_a_win_after_a_restart_under_a_new_plan_has_the_served_values(
    start, state, definitions, tmp_path, log_is_lost
):
    with start() as first:
        token = token_of_values_that_then_change(first)
    if log_is_lost:
        shutil.rmtree(state / "logs")
    definitions["scenes"]["feed"]["features"].pop()
    second = start(write_project(tmp_path / "new", definitions))
    second.win(token, [1], score=[0.5])

    assert the_winner(state, second) == ("ios", 1, 1, [1], 2.0, 0.5, True)


@pytest.mark.parametrize("audit", [0, 1])
def test_a_win_by_token_logs_just_what_a_win_in_the_serving_process_does(definitions, tmp_path, clock, audit):
    definitions["features"]["place"] = "request_rank(price)"
    scene = definitions["scenes"]["feed"]
    scene |= {"audit": audit, "features": [*scene["features"], "place", "device"]}
    plan, places = write_project(tmp_path / "project", definitions), np.array([2, 0])

    def logged(state, win):
        with Driver(plan, state, clock) as runtime:
            runtime.send(clicks=clicks(1, 2), items=[{"item": n, "price": 9.0 - n} for n in (1, 2, 3)])
            win(runtime, runtime.call(1, 2, 3))
        [logs] = StateReader(state).logs("feed")
        kinds = (logs.wins, logs.audits)
        columns = [{name: values(column) for name, column in kind.columns.items()} for kind in kinds]
        return columns, [kind.index.tolist() for kind in kinds], values(logs.wins.digest)

    direct = logged(tmp_path / "direct", lambda runtime, call: runtime.won(call, places, {}))
    by_token = logged(tmp_path / "token", lambda runtime, call: runtime.win(runtime.token(call), [2, 0]))

    assert by_token == direct
    assert direct[1] == [[2, 0], [2, 0] * audit]


def test_with_a_full_disk_wins_are_refused_and_those_accepted_are_written_later(start, state):
    runtime = start()
    accepted, refused = (runtime.token(runtime.call(1, request_id=id)) for id in "ab")
    with files_limited_to(0):
        runtime.win(accepted, [0])
        failure = runtime.logs_written().exception(60)
        for attempt in (lambda: runtime.win(refused, [0]), runtime.ping, runtime.flush):
            with pytest.raises(StateError, match="the stage logs cannot be written: File too large"):
                attempt()
    runtime.flush()
    runtime.ping()

    [winners] = winners_in(state)
    assert isinstance(failure, StateError)
    assert (values(winners.request_id), winners.verified.tolist()) == (["a"], [True])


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
            runtime.parsed_token(token)


def test_a_token_of_another_state_or_a_newer_format_is_refused(start, plan, tmp_path, clock, monkeypatch):
    runtime = start()
    with Driver(plan, tmp_path / "other", clock) as other, pytest.raises(InputError, match="was not issued"):
        runtime.parsed_token(other.token(other.call(1)))

    with monkeypatch.context() as patch:
        patch.setattr(tokens, "TOKEN_VERSION", 3)
        newer = start()
    with pytest.raises(InputError, match=r"format version 3.*upgrade"):
        runtime.parsed_token(newer.token(newer.call(1)))
