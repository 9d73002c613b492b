"""Chooses the engine for a group by the kind of its source."""

from skewless.pipelines.aggregation.groups.events import EventGroup
from skewless.pipelines.aggregation.groups.interface import GroupEngine
from skewless.pipelines.aggregation.groups.tables import TableGroup
from skewless.pipelines.specs import Group


def group_engine(group: Group) -> GroupEngine:
    return TableGroup(group) if group.source.kind == "table" else EventGroup(group)
