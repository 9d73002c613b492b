"""Computes a group's features, from a source's rows or from each key's stored state."""

from skewless.pipelines.aggregation.groups.by_source_kind import group_engine
from skewless.pipelines.aggregation.groups.interface import GroupValues
from skewless.pipelines.aggregation.groups.point_in_time import read_as_of, read_one_key
from skewless.pipelines.aggregation.groups.sorted_rows import sort_rows
from skewless.pipelines.aggregation.groups.without_window import aggregate_by_code

__all__ = ["GroupValues", "aggregate_by_code", "group_engine", "read_as_of", "read_one_key", "sort_rows"]
