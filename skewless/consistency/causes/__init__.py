"""Finds why a served value differs. A cause is proved by recomputing under it and getting the served value.

1. `sources` compares a source's files with its archive, and `row_differences` says how each row differs.
2. `replays` recomputes a group's features with some of those differences applied.
3. `tracing` follows each mismatch down the scene's features to the ones at fault.
4. `events` lists the rows behind one value, and `lag` finds the `delay` that would explain late rows.
"""

from skewless.consistency.causes.events import Events, RequestedValue
from skewless.consistency.causes.lag import lags
from skewless.consistency.causes.sources import SourceComparison
from skewless.consistency.causes.tracing import Blame, Cases, Root, trace_causes

__all__ = ["Blame", "Cases", "Events", "RequestedValue", "Root", "SourceComparison", "lags", "trace_causes"]
