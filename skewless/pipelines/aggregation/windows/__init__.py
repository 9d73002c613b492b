"""Decides which rows each request sees, and aggregates over them. No aggregate is known here by name.

`sweep` explains the algorithm, so read it first. `timeline` sorts the rows, and `window_edges` decides where
each window starts and ends. `sweep` then computes counts and sums, `pick_sweeps` the first, last and top
rows, and `frequency_sweeps` the modes and quantiles. `categories` splits any of these for `by`.
"""

from skewless.pipelines.aggregation.windows.categories import Categories
from skewless.pipelines.aggregation.windows.frequency_sweeps import most_frequent, nth_least
from skewless.pipelines.aggregation.windows.pick_sweeps import (
    Picks,
    greatest,
    least,
    newest_row,
    oldest_row,
    top_rows,
)
from skewless.pipelines.aggregation.windows.sweep import Spans
from skewless.pipelines.aggregation.windows.timeline import Timeline, by_key_and_time
from skewless.pipelines.aggregation.windows.window_edges import (
    EVENT_LAG_MS,
    NEVER,
    TABLE_LAG_MS,
    Extent,
    Queries,
    WindowEdges,
)

__all__ = [
    "EVENT_LAG_MS",
    "NEVER",
    "TABLE_LAG_MS",
    "Categories",
    "Extent",
    "Picks",
    "Queries",
    "Spans",
    "Timeline",
    "WindowEdges",
    "by_key_and_time",
    "greatest",
    "least",
    "most_frequent",
    "newest_row",
    "nth_least",
    "oldest_row",
    "top_rows",
]
