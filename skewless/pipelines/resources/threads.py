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
"""The number of rows in one piece of work: enough to dwarf Python's overhead, and few enough for the piece's
arrays to stay in the CPU cache.
"""

_MOST_THREADS = 8


def thread_count() -> int:
    """Returns how many threads to use: one for each core, up to 8.

    `OMP_NUM_THREADS` overrides that, as it does for Arrow. Spark sets it to a task's cores.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    chosen = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(chosen), 1) if chosen.isdecimal() else min(cores, _MOST_THREADS)


def parallel_map(work: Callable[[Item], Result], items: Sequence[Item], rows: int) -> list[Result]:
    """Returns `work(item)` for each item, in order, using several threads.

    `rows` is the size of the whole job, and a small job stays on the calling thread. Calls may nest, because
    the calling thread takes items too and never waits for a worker that has not started.
    """
    if rows < 2 * PIECE_ROWS or len(items) < 2 or (helpers := thread_count() - 1) < 1:
        return [work(item) for item in items]
    waiting = deque(enumerate(functools.partial(work, item) for item in items))
    results: dict[int, Result] = {}
    failures: dict[int, BaseException] = {}

    def drain() -> None:
        with suppress(IndexError):  # The queue is empty.
            while not failures:
                place, task = waiting.popleft()
                try:
                    results[place] = task()
                except BaseException as error:
                    failures[place] = error

    started: list[Future[None]] = []
    try:
        with suppress(RuntimeError):  # Pools refuse work once the main thread has ended.
            for _ in range(min(helpers, len(items) - 1)):
                started.append(_pool(os.getpid(), helpers).submit(copy_context().run, drain))
        drain()
        wait([helper for helper in started if not helper.cancel()])
        if failures:  # An interrupt is raised in preference to an error, which the caller might catch.
            raise failures[min(failures, key=lambda place: (isinstance(failures[place], Exception), place))]
        return [results[place] for place in range(len(items))]
    finally:  # Frees the data now: a busy pool's queue or a traceback may keep `drain` alive.
        waiting.clear()
        results.clear()
        failures.clear()


@functools.cache
def _pool(process: int, size: int) -> ThreadPoolExecutor:
    """Returns the process's thread pool. It is reused because starting a thread can take a millisecond."""
    return ThreadPoolExecutor(size, "skewless")
