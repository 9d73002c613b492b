"""The aggregates. Importing a module of them registers them."""

from skewless.pipelines.aggregates import decayed, frequencies, moments, selections, sketches  # noqa: F401
from skewless.pipelines.aggregates.registry import AGGREGATES, Aggregate, Option, aggregation

__all__ = ["AGGREGATES", "Aggregate", "Option", "aggregation"]
