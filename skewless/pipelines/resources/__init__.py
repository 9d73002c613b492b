"""Threads and memory for the engine."""

from skewless.pipelines.resources.allocation import unfilled, unfilled_matrix
from skewless.pipelines.resources.lazy_property import lazy
from skewless.pipelines.resources.memory_budget import OverBudget, active_budget, budget, reserve, transient
from skewless.pipelines.resources.threads import PIECE_ROWS, each, thread_count

__all__ = [
    "PIECE_ROWS",
    "OverBudget",
    "active_budget",
    "budget",
    "each",
    "lazy",
    "reserve",
    "thread_count",
    "transient",
    "unfilled",
    "unfilled_matrix",
]
