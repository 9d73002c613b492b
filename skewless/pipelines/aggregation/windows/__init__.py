"""Which rows each request sees, and the sweeps over them. Knows no aggregate by name."""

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
from skewless.pipelines.aggregation.windows.window_edges import (
    NEVER,
    Extent,
    Queries,
    Timeline,
    WindowEdges,
    by_key_and_time,
    lifetimes_of,
)

__all__ = [
    "NEVER",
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
    "lifetimes_of",
    "most_frequent",
    "newest_row",
    "nth_least",
    "oldest_row",
    "top_rows",
]
