"""Spreads independent pieces of work over the cores. Kernels release the GIL, so threads are enough."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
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
    with ThreadPoolExecutor(thread_count(), "skewless") as pool:
        return list(pool.map(work, items))
