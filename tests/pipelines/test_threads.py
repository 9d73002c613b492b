import os
import subprocess
import sys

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
