"""Stored features: read from a source's rows for a backfill, or from merged state for a request."""

from skewless.pipelines.specs import Group
from skewless.pipelines.stored.contract import Reading, StoredGroup
from skewless.pipelines.stored.events import EventGroup
from skewless.pipelines.stored.summaries import state_fingerprint
from skewless.pipelines.stored.tables import TableGroup

__all__ = ["Reading", "StoredGroup", "state_fingerprint", "stored_group"]


def stored_group(group: Group) -> StoredGroup:
    return TableGroup(group) if group.source.kind == "table" else EventGroup(group)
