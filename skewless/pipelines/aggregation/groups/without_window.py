"""Aggregates whole sets of events with no window, as a label with `agg` needs."""

import numpy as np

from skewless.pipelines.aggregation.aggregates import aggregation
from skewless.pipelines.aggregation.groups.events import EventGroup
from skewless.pipelines.aggregation.groups.sorted_rows import sort_rows
from skewless.pipelines.aggregation.windows import Queries
from skewless.pipelines.columns import Column
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Group, Ref, Source, SourceRows, Window


def aggregate_by_code(function: str, values: Column | None, time_ms: Ints, codes: Ints, count: int) -> Column:
    """Returns the aggregate of the events of each code below `count`. Events of code -1 are left out."""
    spec = aggregation(function, Window(None), of=None if values is None else Ref("value", values.type))
    group = Group("", Source("", "events", {}), (), (), {"total": spec})
    rows = SourceRows({} if values is None else {"value": values}, time_ms, time_ms)
    queries = Queries.one_per_key(count, int(np.max(time_ms, initial=0)) + 1)
    return EventGroup(group).read_rows(sort_rows(rows, codes, count), queries, ["total"]).features["total"]
