import os
import subprocess
import sys

import pytest

from skewless.pipelines.threads import PIECE_ROWS, each

LARGE = 2 * PIECE_ROWS

LATE_WORK = """
import atexit, threading
from skewless.pipelines.threads import PIECE_ROWS, each

def work():
    print(each(abs, [-1, -2, -3], 2 * PIECE_ROWS))

atexit.register(work)
threading.Thread(target=lambda: threading.main_thread().join() or work()).start()
"""


def test_work_is_done_after_the_main_thread_has_ended():
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    run = subprocess.run([sys.executable, "-c", LATE_WORK], env=environment, capture_output=True, text=True)

    assert run.stdout == "[1, 2, 3]\n" * 2, run.stderr


def test_calls_nest_and_keep_their_order(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")

    found = each(lambda row: each(lambda column: row * column, range(9), LARGE), range(50), LARGE)

    assert found == [[row * column for column in range(9)] for row in range(50)]


def test_the_first_item_to_fail_gives_the_error(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")

    with pytest.raises(ValueError, match="'first'"):
        each(int, ["1"] * 99 + ["first"] + ["later"] * 99, LARGE)
