"""Spreads independent pieces of work over the cores. Kernels release the GIL, so threads are enough."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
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


def each(work: Callable[[Item], Result], items: Sequence[Item], rows: int) -> list[Result]:
    """The results in order. `rows` is the size of the whole job; a small one stays on this thread."""
    if rows < 2 * PIECE_ROWS or len(items) < 2 or thread_count() < 2:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(thread_count(), "skewless")
    try:
        results = [_started(pool, partial(work, item)) for item in items]
        return [result() for result in results]
    finally:
        pool.shutdown(cancel_futures=True)


def _started(pool: ThreadPoolExecutor, task: Callable[[], Result]) -> Callable[[], Result]:
    try:
        return pool.submit(task).result
    except RuntimeError:  # No pool takes work once the main thread has ended, though other threads go on.
        return task
