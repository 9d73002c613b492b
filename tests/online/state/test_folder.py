import os
import subprocess
import sys

import pytest

from skewless.errors import StateError
from skewless.offline.lookup.state_reader import StateReader
from skewless.online.state.folder import StateFolder
from tests.support.projects import write_project


def test_a_plan_is_in_use_until_its_process_closes_or_is_killed(tmp_path):
    plan = write_project(tmp_path, {"scenes": {"s": {"request": {"x": "int64"}, "features": ["x"]}}})
    folder = StateFolder(tmp_path / "state")
    folder.use(plan)
    assert folder.plans_in_use() == {plan.fingerprint}
    folder.close()
    assert folder.plans_in_use() == set()

    code = """
import sys
from skewless.online.state.folder import StateFolder
folder = StateFolder(sys.argv[1])
folder.use(folder.plan(sys.argv[2]))
input("!")
"""
    command = [sys.executable, "-c", code, folder.path, plan.fingerprint]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as user:
        assert user.stdout.read(1) == b"!"
        assert folder.plans_in_use() == {plan.fingerprint}
        user.kill()
    folder.remove_dead_processes()
    assert (folder.plans_in_use(), os.listdir(folder.path / "serving")) == (set(), [])


def test_a_forked_child_does_not_keep_a_lock_once_its_parent_lets_go(tmp_path):
    code = """
import os, sys
from skewless.files.locks import FileLock
lock, (parent_is_done, parents_end) = FileLock(sys.argv[1]), os.pipe()
lock.acquire()
if os.fork():
    lock.release()
    lock.close()
    assert FileLock(sys.argv[1]).acquire()
else:
    os.close(parents_end)
    os.read(parent_is_done, 1)
"""
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "lock"], check=False).returncode == 0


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
