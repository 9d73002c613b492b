"""The health of a scene's samples: declared expectations, drift, freshness, volume and rates."""

from skewless.consistency.monitor.results import FILE_NAMES, Results, write_results
from skewless.consistency.monitor.run import Monitor, Watched
from skewless.consistency.monitor.tables import LocalTable, SampleTable, SparkTable

__all__ = [
    "FILE_NAMES",
    "LocalTable",
    "Monitor",
    "Results",
    "SampleTable",
    "SparkTable",
    "Watched",
    "write_results",
]
