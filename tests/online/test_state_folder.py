import os
import subprocess
import sys

import pytest

from skewless.errors import StateError
from skewless.offline.state_reader import StateReader
from skewless.online.state_folder import StateFolder
from tests.support.projects import write_project


def test_a_second_writer_is_told_who_holds_the_folder_until_it_is_closed(tmp_path):
    first = StateFolder(tmp_path / "new" / "state")
    with pytest.raises(StateError, match=f"in use by process {os.getpid()};"):
        StateFolder(first.path)
    first.close()
    StateFolder(first.path).close()


def test_the_lease_ends_when_its_holder_is_killed(tmp_path):
    code = (
        "import sys; from skewless.online.state_folder import *; held = StateFolder(sys.argv[1]); input('!')"
    )
    command = [sys.executable, "-c", code, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.read(1) == b"!"
        with pytest.raises(StateError, match=f"process {holder.pid};"):
            StateFolder(tmp_path)
        holder.kill()
    StateFolder(tmp_path).close()


def test_a_forked_child_does_not_keep_the_lease_once_its_parent_closes(tmp_path):
    code = """
import os, sys
from skewless.online.state_folder import StateFolder
state, (parent_is_done, parents_end) = StateFolder(sys.argv[1]), os.pipe()
if os.fork():
    state.close()
    StateFolder(sys.argv[1])
else:
    os.close(parents_end)
    os.read(parent_is_done, 1)
"""
    assert subprocess.run([sys.executable, "-c", code, tmp_path], check=False).returncode == 0


def test_a_folder_of_other_files_is_refused_and_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for opener in (StateFolder, StateReader):
        with pytest.raises(StateError, match="is not a state folder"):
            opener(tmp_path)
        with pytest.raises(StateError, match=r"notes\.txt"):
            opener(tmp_path / "notes.txt")
    assert os.listdir(tmp_path) == ["notes.txt"]


def test_a_reader_creates_nothing(tmp_path):
    with pytest.raises(StateError, match="does not exist"):
        StateReader(tmp_path / "missing")
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("opener", [StateFolder, StateReader])
@pytest.mark.parametrize(
    ("marker", "message"),
    [(b'{"version": 2}', "version 2.*upgrade"), (b"", "damaged"), (b"[]", "damaged"), (b"\xff", "damaged")],
)
def test_a_newer_or_damaged_marker_is_refused(tmp_path, opener, marker, message):
    (tmp_path / "skewless-state.json").write_bytes(marker)
    with pytest.raises(StateError, match=message):
        opener(tmp_path)


def test_a_saved_plan_is_read_back_while_the_writer_is_live(tmp_path):
    plan = write_project(tmp_path, {"scenes": {"s": {"request": {"x": "int64"}, "features": ["x"]}}})
    state = StateFolder(tmp_path / "state")
    state.save_plan(plan)
    reader = StateReader(state.path)
    assert reader.plan(plan.fingerprint).scenes == plan.scenes
    state.close()

    (state.path / "plans" / f"{plan.fingerprint}.json").write_text("{")
    with pytest.raises(StateError, match=f"{plan.fingerprint}.json"):
        reader.plan(plan.fingerprint)
    with pytest.raises(StateError, match=r"cannot read .*0000\.json"):
        reader.plan("0000")
