"""Computes a feature group, from a source's rows offline or from each key's stored state online.

`interface` says what a group's engine does. `events` and `tables` implement that, over `sorted_rows`, and
`by_source_kind` chooses between them. `point_in_time` is the point-in-time join that backfill runs.
`without_window` aggregates the events of a label.
"""

from skewless.pipelines.aggregation.groups.by_source_kind import group_engine
from skewless.pipelines.aggregation.groups.interface import GroupValues
from skewless.pipelines.aggregation.groups.point_in_time import read_as_of, read_one_key
from skewless.pipelines.aggregation.groups.sorted_rows import sort_rows
from skewless.pipelines.aggregation.groups.without_window import aggregate_by_code

__all__ = ["GroupValues", "aggregate_by_code", "group_engine", "read_as_of", "read_one_key", "sort_rows"]
