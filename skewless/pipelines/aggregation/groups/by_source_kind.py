"""Chooses the engine for a group by the kind of its source."""

from skewless.pipelines.aggregation.groups.events import EventGroup
from skewless.pipelines.aggregation.groups.interface import StoredGroup
from skewless.pipelines.aggregation.groups.tables import TableGroup
from skewless.pipelines.specs import Group


def stored_group(group: Group) -> StoredGroup:
    return TableGroup(group) if group.source.kind == "table" else EventGroup(group)
