"""Keeps one machine's wrong clock from harming the others that share a state.

A request's time is always that of its own process. Three rules make that safe:

1. The store merges and expires events only up to its *horizon*, which trails the newest commit by `SKEW_MS`.
   So it answers exactly for a clock that is behind by less than that, and refuses an earlier time.
2. A commit's time is never later than the clock of the state folder's file system, which all processes
   share. So a fast clock does not move the horizon.
3. A clock that is over `WILD_MS` ahead of the file system's is refused.
"""

import os
import socket
from collections.abc import Callable
from pathlib import Path

import numpy as np

from skewless.clock import wall_clock_ms
from skewless.errors import StateError

SKEW_MS = 30_000
WILD_MS = 300_000


class WrongClock(StateError):
    """This process's clock is too far from the state's time."""


def file_system_ms(path: Path) -> int:
    """The time by the clock of the file system that holds `path`. On a network mount, that is the server."""
    try:
        os.utime(path)
        return os.stat(path).st_mtime_ns // 1_000_000
    except OSError as error:
        raise StateError(f"cannot write to {path}: {error.strerror}") from error


class StateClock:
    """A process's own clock, checked against the clock of the file system that holds the file `probe`.

    A clock that is `replaying` history is set by the history's rows, and so is allowed to be in the future.
    """

    def __init__(self, own_ms: Callable[[], int], probe: Path, *, replaying: bool = False) -> None:
        self._own_ms, self._probe, self._replaying = own_ms, probe, replaying
        self._is_suspect = False

    def shared_ms(self) -> int:
        """The time by the file system's clock, which all processes of the state share."""
        return file_system_ms(self._probe)

    def latest_credible_ms(self) -> int:
        """The latest time that the clock of any process may show now without being refused."""
        return self.shared_ms() + WILD_MS

    def commit_ms(self) -> int:
        """The time for a commit. Raises `WrongClock` if this process's clock is over `WILD_MS` ahead."""
        own_ms, shared_ms = self._own_ms(), self.shared_ms()
        if own_ms > shared_ms + WILD_MS and not self._replaying:
            raise WrongClock(
                f"{_this_clock(own_ms)}, but the file system of {self._probe.parent} says {_iso(shared_ms)}; "
                "set the clock right, or start a simulated one in the past"
            )
        return min(own_ms, shared_ms)

    def request_ms(self) -> int:
        """The time for a request. Once `check` has failed, this raises too until the clock is right."""
        if self._is_suspect:
            self.check()
        return self._own_ms()

    def check(self) -> None:
        """Raises `WrongClock` if the real clock is over `WILD_MS` ahead. A simulated one always passes."""
        if self._own_ms is wall_clock_ms:
            try:
                self.commit_ms()
            except WrongClock:
                self._is_suspect = True
                raise
            self._is_suspect = False

    def require_at_least(self, horizon_ms: int) -> None:
        """Raises `WrongClock` if a request now would be earlier than the store can answer for."""
        if (now_ms := self.request_ms()) < horizon_ms:
            raise self._before_horizon(now_ms, horizon_ms) from None

    def _before_horizon(self, time_ms: int, horizon_ms: int) -> WrongClock:
        if horizon_ms > self.shared_ms():
            return WrongClock(
                f"the store was written by a clock that said {_iso(horizon_ms)}, and {_this_clock(time_ms)}; "
                "if this one is right, stop the state's processes and run `skewless rebuild`"
            )
        return WrongClock(
            f"{_this_clock(time_ms)}, but the store can answer only for {_iso(horizon_ms)} and later; "
            "set the clock right, or use `skewless.backfill` for past times"
        )


def _this_clock(time_ms: int) -> str:
    return f"the clock of process {os.getpid()} on {socket.gethostname()} says {_iso(time_ms)}"


def _iso(time_ms: int) -> str:
    return f"{np.datetime64(time_ms // 1000, 's')}Z"
