import gc
import os
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

from skewless.pipelines.resources.threads import PIECE_ROWS, parallel_map

LARGE = 2 * PIECE_ROWS

LATE_WORK = """
import atexit, threading
from skewless.pipelines.resources.threads import PIECE_ROWS, parallel_map

def work():
    print(parallel_map(abs, [-1, -2, -3], 2 * PIECE_ROWS))

atexit.register(work)
threading.Thread(target=lambda: threading.main_thread().join() or work()).start()
"""


def test_work_is_done_after_the_main_thread_has_ended():
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    run = subprocess.run([sys.executable, "-c", LATE_WORK], env=environment, capture_output=True, text=True)

    assert run.stdout == "[1, 2, 3]\n" * 2, run.stderr


def test_calls_nest_and_keep_their_order(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")

    found = parallel_map(
        lambda row: parallel_map(lambda column: row * column, range(9), LARGE), range(50), LARGE
    )

    assert found == [[row * column for column in range(9)] for row in range(50)]


def test_the_first_item_to_fail_gives_the_error(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")

    with pytest.raises(ValueError, match="'first'"):
        parallel_map(int, ["1"] * 99 + ["first"] + ["later"] * 99, LARGE)


def test_a_call_that_found_the_helpers_busy_does_not_keep_its_items(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    both = threading.Barrier(2, timeout=30)

    def is_freed(_):
        both.wait()
        array = np.zeros(1)
        kept = weakref.ref(array)
        parallel_map(len, [array, array], LARGE)
        del array
        freed = kept() is None
        both.wait()
        return freed

    assert parallel_map(is_freed, range(2), LARGE) == [True, True]


def test_a_failed_call_frees_its_results_without_the_collector(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    kept = []

    def make(size):
        kept.append(weakref.ref(array := np.zeros(size)))
        return array

    gc.disable()
    try:
        with pytest.raises(ValueError, match="negative"):
            parallel_map(make, [1, 1, 1, -1], LARGE)
        assert [array() for array in kept] == [None] * 3
    finally:
        gc.enable()


def test_an_interrupt_is_not_lost_to_the_error_of_an_earlier_item(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    both = threading.Barrier(2, timeout=30)

    def fail(error):
        both.wait()
        raise error

    with pytest.raises(KeyboardInterrupt):
        parallel_map(fail, [ValueError, KeyboardInterrupt], LARGE)
