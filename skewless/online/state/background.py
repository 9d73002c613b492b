"""Runs a process's periodic tasks on background threads."""

import atexit
import logging
import threading
import time
from collections.abc import Callable

from skewless.errors import StateError

_BUSY_S = 0.001
_logger = logging.getLogger("skewless")


class Background:
    """Repeats tasks, each on a thread of its own, until it is closed. A failure is logged and tried again."""

    def __init__(self) -> None:
        self._closed = threading.Event()
        self._threads: list[threading.Thread] = []
        atexit.register(self.close)

    def repeat(self, name: str, task: Callable[[], object], every_s: float) -> None:
        """Runs the task every `every_s`, or sooner while it returns True to say that it found work."""
        thread = threading.Thread(target=self._run, args=(name, task, every_s), name=name, daemon=True)
        self._threads.append(thread)
        thread.start()

    def sleep(self, seconds: float) -> None:
        """Sleeps, but raises `StateError` once this is closed, so that a long task ends."""
        if self._closed.wait(seconds):
            raise StateError("the online store is closed")

    def close(self) -> None:
        atexit.unregister(self.close)
        self._closed.set()
        for thread in self._threads:
            thread.join()

    def _run(self, name: str, task: Callable[[], object], every_s: float) -> None:
        wait_s, quiet_until = every_s, 0.0
        while not self._closed.wait(wait_s):
            try:
                wait_s = _BUSY_S if task() is True else min(2 * wait_s, every_s)
            except Exception as error:  # Whatever went wrong, the thread must live to try again.
                wait_s = every_s
                if time.monotonic() > quiet_until and not self._closed.is_set():
                    quiet_until = time.monotonic() + 10
                    _logger.warning("%s failed, and will be tried again: %s", name, error)
