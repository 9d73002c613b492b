"""Threads and memory for the engine.

`threads` spreads work over the cores. `allocation` makes large arrays, and `memory_budget` stops a job before
its lists and text outgrow its memory. `lazy_property` caches a property without a lock.
"""

from skewless.pipelines.resources.allocation import unfilled, unfilled_matrix
from skewless.pipelines.resources.lazy_property import lazy
from skewless.pipelines.resources.memory_budget import (
    OverBudget,
    active_budget,
    budget,
    reserve,
    temporary_reservations,
)
from skewless.pipelines.resources.threads import PIECE_ROWS, parallel_map, thread_count

__all__ = [
    "PIECE_ROWS",
    "OverBudget",
    "active_budget",
    "budget",
    "lazy",
    "parallel_map",
    "reserve",
    "temporary_reservations",
    "thread_count",
    "unfilled",
    "unfilled_matrix",
]
