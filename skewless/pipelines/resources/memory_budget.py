"""Stops work whose lists, maps and text would outgrow the memory that it was given.

The size of a fixed-width column follows from the number of rows, so a job can plan for it. That of a list is
known only once the data is seen. So code that is about to build many elements calls `reserve` first, and a
job that set a `budget` catches `OverBudget` and works in smaller pieces. With none set, nothing is counted.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class OverBudget(Exception):
    """Raised when work does not fit its budget. The work needs at least `needed_bytes`."""

    def __init__(self, needed_bytes: float) -> None:
        super().__init__(needed_bytes)
        self.needed_bytes = needed_bytes


class Budget:
    """Counts the bytes that the threads of one job have reserved. With a `parent`, they count there too."""

    def __init__(self, limit_bytes: float, parent: Budget | None = None) -> None:
        self.used_bytes = self.peak_bytes = 0.0
        self._limit_bytes, self._parent, self._lock = limit_bytes, parent, threading.Lock()

    def add(self, size: float) -> None:
        with self._lock:
            self.used_bytes = used = self.used_bytes + size
            self.peak_bytes = max(self.peak_bytes, used)
        if self._parent is not None:
            self._parent.add(size)
        elif size > 0 and used > self._limit_bytes:
            raise OverBudget(used)


_ACTIVE: ContextVar[Budget | None] = ContextVar("budget", default=None)

active_budget = _ACTIVE.get
"""Returns the current budget, or None if none is set."""


def reserve(size: float) -> None:
    """Counts `size` bytes against the budget, if there is one. Raises `OverBudget` if they do not fit."""
    if (active := _ACTIVE.get()) is not None and size > 0:
        active.add(float(size))


@contextmanager
def budget(limit_bytes: float, parent: Budget | None = None) -> Iterator[Budget]:
    """Sets the budget for the block, and for the threads that `parallel_map` uses within it."""
    token = _ACTIVE.set(own := Budget(limit_bytes, parent))
    try:
        yield own
    finally:
        _ACTIVE.reset(token)


@contextmanager
def temporary_reservations() -> Iterator[None]:
    """Releases all that the block reserves when it ends. The caller reserves again what it keeps."""
    if (parent := _ACTIVE.get()) is None:
        yield
        return
    with budget(float("inf"), parent) as own:
        yield
    parent.add(-own.used_bytes)
