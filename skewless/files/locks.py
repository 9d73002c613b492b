"""Locks between processes. Each is an `flock`, so it is released when its process ends, even by `kill -9`."""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from skewless.errors import StateError, StoreUnavailable

_RETRY_S = 0.001


class LockBusy(StoreUnavailable):
    """Another writer did not release a lock in time."""


class FileLock:
    """A lock that one thread of one process holds at a time. Its file is created if need be."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._pid = os.getpid()
        self._thread_lock = threading.Lock()
        try:
            self.file = open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise StateError(f"cannot open {path}: {error.strerror}") from error

    def acquire(self, wait_s: float = 0) -> bool:
        deadline = time.monotonic() + wait_s
        if not self._thread_lock.acquire(timeout=min(wait_s, threading.TIMEOUT_MAX)):
            return False
        acquired = False
        try:
            while not (acquired := self._try_flock()) and time.monotonic() < deadline:
                time.sleep(_RETRY_S)
        finally:
            if not acquired:
                self._thread_lock.release()
        return acquired

    def release(self) -> None:
        # A forked child shares the lock, and must not let go of it for its parent.
        if os.getpid() == self._pid:
            fcntl.flock(self.file, fcntl.LOCK_UN)
        self._thread_lock.release()

    @contextmanager
    def held(self, wait_s: float) -> Iterator[None]:
        if not self.acquire(wait_s):
            raise LockBusy(f"another writer has held {self.path} for over {wait_s:g} s; try again")
        try:
            yield
        finally:
            self.release()

    def close(self) -> None:
        """Closes the file, after waiting until no thread holds the lock."""
        with self._thread_lock:
            self.file.close()

    def _try_flock(self) -> bool:
        if self.file.closed:
            raise StateError("the online store is closed")
        try:
            fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError as error:
            raise StateError(f"cannot lock {self.path}: {error.strerror}") from error
        return True


def is_locked(path: Path) -> bool:
    """Whether a `FileLock` on the file is held. Two processes that ask at once do not block each other."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except OSError:
        return True
    return False
