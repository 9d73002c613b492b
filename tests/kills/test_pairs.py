"""A second command starts on a state while the first is in the middle of its writes.

With SKEWLESS_TEST_EVERY_STEP=1, every pair is tried, at several steps.
"""

from contextlib import chdir
from itertools import permutations, product

import pytest

from skewless.online.ingest.checks import WriteChecks
from skewless.online.lifecycle.locked_state import lock_state
from tests.kills.stepping import killed_at, overlapped
from tests.kills.workspace import COMMANDS, IS_THOROUGH
from tests.support.cli import refusal_of, run

pytestmark = pytest.mark.slow

ONE_AT_A_TIME = ["apply", "rollback", "gc", "forget", "backup", "rebuild"]
ON_A_NEW_STATE = ["replay", "restore", "materialize anew"]
EVERY_PAIR = [
    *product([*ONE_AT_A_TIME, "materialize", "samples", "check"], repeat=2),
    *product(ON_A_NEW_STATE, repeat=2),
]
PAIRS = [
    ("materialize", "materialize"),
    ("materialize", "rebuild"),
    ("materialize", "backup"),
    ("apply", "samples"),
    ("gc", "materialize"),
    ("forget", "materialize"),
    ("rebuild", "materialize"),
    ("samples", "samples"),
    ("replay", "restore"),
    ("restore", "materialize anew"),
    ("materialize anew", "replay"),
]
CLEAR_REFUSALS = (
    "is at work on state; try again after it",
    "has state open; stop it",
    "keeps no earlier plan to go back to",
    "another command is filling new",
    "needs a new or empty state folder",
    "is not a state folder, and it is not empty",
)


def states_in(workspace, pair):
    # Whether a load brings back rows that gc frees beside it changes no answer.
    may_vary = "state: rows" if {*pair} == {"gc", "materialize"} else ()
    seen = {what: fact for what, fact in workspace.seen().items() if not what.startswith(may_vary)}
    return {what: fact for what, fact in seen.items() if what.startswith(("state:", "new:"))}


@pytest.mark.parametrize(("first", "second"), EVERY_PAIR if IS_THOROUGH else PAIRS)
def test_each_works_or_is_told_why_not_and_the_state_is_as_if_they_took_turns(
    first, second, workspace, launcher
):
    def in_turn(names):
        workspace.reset()
        ended = [launcher.submit(killed_at, workspace.folder, COMMANDS[n], None).result() for n in names]
        return ended, states_in(workspace, (first, second))

    [alone], _ = in_turn([first])
    for share in (0.2, 0.5, 0.8) if IS_THOROUGH else (0.5,):
        workspace.reset()
        step = int(share * len(alone.steps))
        both = launcher.submit(overlapped, workspace.folder, COMMANDS[first], step, COMMANDS[second]).result()
        found = states_in(workspace, (first, second))

        worked = [name for name, ended in zip((first, second), both, strict=True) if ended.status != 2]
        assert worked
        for name, ended in zip((first, second), both, strict=True):
            assert ended.status in ((0, 1, 2) if name == "check" else (0, 2)), ended.said
            assert ended.status != 2 or any(words in ended.said for words in CLEAR_REFUSALS), ended.said
        assert any(found == in_turn(order)[1] for order in permutations(worked)), both[0].steps[step]


@pytest.mark.parametrize("name", ["backup", "rebuild"])
def test_one_that_must_run_alone_is_refused_while_another_is_at_work(name, workspace):
    with chdir(workspace.folder), lock_state(workspace.folder / "state", None):
        assert CLEAR_REFUSALS[0] in refusal_of(*COMMANDS[name])


def test_a_load_does_not_bring_back_a_key_that_is_forgotten_meanwhile(workspace, monkeypatch):
    check, waiting = WriteChecks.check_rows, [COMMANDS["forget"]]

    def overtaken(*arguments):
        check(*arguments)
        if waiting:
            run(*waiting.pop())

    monkeypatch.setattr(WriteChecks, "check_rows", overtaken)
    monkeypatch.setattr("skewless.jobs.admin.changes.forget_key._FLUSH_S", 0)
    with chdir(workspace.folder):
        with open("data/clicks.csv", "a") as clicks:
            clicks.write("r99,u2,1,1.0,2025-03-01T12:00:00Z\n")
        run(*COMMANDS["materialize"])

    assert workspace.seen()["state: answers"][2]["user_clicks_all"][0] == 0
