"""Monitors a scene's samples: declared expectations, drift, freshness, volume and rates.

`run` is the job. It reads `tables` of samples, measures them into `profiles`, tests their `expectations`, and
returns `results`.
"""

from skewless.consistency.monitor.results import FILE_NAMES, Results, write_results
from skewless.consistency.monitor.run import Monitor, MonitoredSamples

__all__ = ["FILE_NAMES", "Monitor", "MonitoredSamples", "Results", "write_results"]
