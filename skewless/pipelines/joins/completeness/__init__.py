"""Decides when a sample may close, so that a label event which is missing is never taken for a negative.

1. `activity` counts each source's rows a minute.
2. `trickles` removes the stray rows that a broken source still lets through.
3. `gaps` finds the silences that chance does not explain.
4. `shortfalls` turns a source's gaps and its end into the impressions that they concern.
5. `closing` says which samples of a batch run close, and `days` whether a daily run has finished a day.
"""

from skewless.pipelines.joins.completeness.activity import MINUTE_MS, Activity
from skewless.pipelines.joins.completeness.closing import Completeness
from skewless.pipelines.joins.completeness.days import DailyCompleteness
from skewless.pipelines.joins.completeness.gaps import CONTEXT_MS, SHORTEST_GAP_MS, Gap
from skewless.pipelines.joins.completeness.shortfalls import (
    LabelReach,
    Shortfall,
    concerned_by,
    label_shortfalls,
    reaches_of,
)

__all__ = [
    "CONTEXT_MS",
    "MINUTE_MS",
    "SHORTEST_GAP_MS",
    "Activity",
    "Completeness",
    "DailyCompleteness",
    "Gap",
    "LabelReach",
    "Shortfall",
    "concerned_by",
    "label_shortfalls",
    "reaches_of",
]
