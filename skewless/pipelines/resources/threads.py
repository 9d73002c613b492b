"""Spreads independent pieces of work over the cores. Kernels release the GIL, so threads are enough."""

import functools
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

PIECE_ROWS = 1 << 16
"""Enough to dwarf Python's share of the work, and few enough for a piece's arrays to stay in the cache."""

_MOST_THREADS = 8


def thread_count() -> int:
    """`OMP_NUM_THREADS` caps it, as it does Arrow's threads. Spark sets that to a task's cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    chosen = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(chosen), 1) if chosen.isdecimal() else min(cores, _MOST_THREADS)


def parallel_map(work: Callable[[Item], Result], items: Sequence[Item], rows: int) -> list[Result]:
    """The results in order. `rows` is the size of the whole job; a small one stays on this thread.

    This thread takes items too, and waits for no helper that has yet to start, so calls may nest.
    """
    if rows < 2 * PIECE_ROWS or len(items) < 2 or (helpers := thread_count() - 1) < 1:
        return [work(item) for item in items]
    waiting = deque(enumerate(functools.partial(work, item) for item in items))
    results: dict[int, Result] = {}
    failures: dict[int, BaseException] = {}

    def drain() -> None:
        with suppress(IndexError):  # None is left.
            while not failures:
                place, task = waiting.popleft()
                try:
                    results[place] = task()
                except BaseException as error:
                    failures[place] = error

    started: list[Future[None]] = []
    try:
        with suppress(RuntimeError):  # No pool takes work once the main thread has ended; others go on.
            for _ in range(min(helpers, len(items) - 1)):
                started.append(_pool(os.getpid(), helpers).submit(copy_context().run, drain))
        drain()
        wait([helper for helper in started if not helper.cancel()])
        if failures:  # An interrupt goes before any error, which the caller might catch.
            raise failures[min(failures, key=lambda place: (isinstance(failures[place], Exception), place))]
        return [results[place] for place in range(len(items))]
    finally:  # A cancelled `drain` stays in the queue of a busy pool, and an error's traceback holds it too.
        waiting.clear()
        results.clear()
        failures.clear()


@functools.cache
def _pool(process: int, size: int) -> ThreadPoolExecutor:
    """Kept, since starting a thread can take a millisecond. A forked process needs its own."""
    return ThreadPoolExecutor(size, "skewless")
