"""The aggregates that definitions can name, such as `count` and `last_k`.

`registry` declares an aggregate: the family of state that it keeps, from `families`, and a function that
finishes a `window_view` of that state. The other modules hold the aggregates themselves, by theme, and
importing one registers them.
"""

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
