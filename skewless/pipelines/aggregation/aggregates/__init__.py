"""The aggregates. Importing a module of them registers them."""

from skewless.pipelines.aggregation.aggregates import (  # noqa: F401
    decayed,
    frequencies,
    moments,
    selections,
    sketches,
)
from skewless.pipelines.aggregation.aggregates.families import Family, StateColumns, Sums, Tally, within_cap
from skewless.pipelines.aggregation.aggregates.registry import AGGREGATES, aggregation
from skewless.pipelines.aggregation.aggregates.window_view import FamilyRows, WindowView

__all__ = [
    "AGGREGATES",
    "Family",
    "FamilyRows",
    "StateColumns",
    "Sums",
    "Tally",
    "WindowView",
    "aggregation",
    "within_cap",
]
