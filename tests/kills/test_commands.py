"""`kill -9` in the middle of each command's writes. With SKEWLESS_TEST_EVERY_STEP=1, at every step of them.

The stream jobs are killed in tests/jobs/streaming and tests/flink.
"""

import pytest

from skewless.jobs.cli.root import main
from tests.kills.stepping import KILLED, killed_at
from tests.kills.workspace import COMMANDS, IS_THOROUGH

pytestmark = pytest.mark.slow

READ_ONLY = {"validate", "plan", "schema", "test", "explain", "advise"}
# For these a second run is no repeat: it is refused once the first has taken effect.
ONCE_ONLY = {"init", "replay", "restore", "rollback"}


def moments(steps: list[str]) -> list[int]:
    last = len(steps) - 1
    return list(range(len(steps))) if IS_THOROUGH else sorted({last // 2, last * 9 // 10})


def test_every_command_that_writes_is_killed_somewhere():
    assert {command[0] for command in COMMANDS.values()} == set(main.commands) - READ_ONLY - {
        "serve",
        "stream",
    }


@pytest.mark.parametrize("name", COMMANDS)
def test_nothing_is_half_written_and_a_rerun_finishes_without_litter(name, workspace, launcher):
    def attempt(step=None):
        return launcher.submit(killed_at, workspace.folder, COMMANDS[name], step).result()

    whole = attempt()
    assert whole.status == 0 and whole.steps, whole.said
    before, after, names = workspace.before, workspace.seen(), workspace.names()
    kills = 0
    for step in moments(whole.steps):
        workspace.reset()
        killed = attempt(step)
        assert killed.status in (KILLED, 0), killed.said
        kills += killed.status == KILLED  # Work in the background can make a run a step shorter.
        moment = f"killed at step {step} of {len(whole.steps)}: {killed.steps[-1]}"

        left = workspace.seen()
        for what in {*before, *after, *left}:
            assert left.get(what) in (before.get(what), after.get(what)), f"{what}, {moment}"

        rerun = attempt()
        assert rerun.status == (2 if name in ONCE_ONLY and left == after else 0), f"{rerun.said}, {moment}"
        assert workspace.seen() == after, moment
        # A refused run opens no state, and it is opening one that removes the locks of dead processes.
        litter = {name for name in workspace.names() - names if not (rerun.status and "/serving/" in name)}
        assert litter == set(), moment
    assert kills
