"""Computes a group's features, from a source's rows or from each key's stored state."""

from skewless.pipelines.aggregation.groups.by_source_kind import stored_group
from skewless.pipelines.aggregation.groups.interface import GroupValues
from skewless.pipelines.aggregation.groups.point_in_time import read_as_of, read_carried
from skewless.pipelines.aggregation.groups.sorted_rows import arrange
from skewless.pipelines.aggregation.groups.without_window import aggregate_by_code

__all__ = ["GroupValues", "aggregate_by_code", "arrange", "read_as_of", "read_carried", "stored_group"]
