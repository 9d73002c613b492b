"""Computes a group's features, from a source's rows or from each key's stored state."""

from skewless.pipelines.aggregation.stored.compaction import EVENT_LAG_MS
from skewless.pipelines.aggregation.stored.groups import stored_group
from skewless.pipelines.aggregation.stored.interface import GroupValues
from skewless.pipelines.aggregation.stored.point_in_time import read_as_of, read_carried
from skewless.pipelines.aggregation.stored.sorted_rows import arrange
from skewless.pipelines.aggregation.stored.summaries import (
    extent_of,
    lifetime_ms,
    state_fingerprint,
    summaries_of,
)
from skewless.pipelines.aggregation.stored.totals import aggregate_by_code

__all__ = [
    "EVENT_LAG_MS",
    "GroupValues",
    "aggregate_by_code",
    "arrange",
    "extent_of",
    "lifetime_ms",
    "read_as_of",
    "read_carried",
    "state_fingerprint",
    "stored_group",
    "summaries_of",
]
