"""Lists the rows of a source behind one value, and says which side counted each."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skewless.consistency.causes.row_differences import STATUS_OF, RowDifferences, RowStatus, content_order
from skewless.consistency.causes.sources import SourceComparison
from skewless.consistency.differences import json_value
from skewless.feature_defs.parsing.schema import CAUSES, Cause
from skewless.offline.engines import concat_rows, take_rows
from skewless.pipelines.aggregation.groups import sort_rows
from skewless.pipelines.aggregation.state import extent_of
from skewless.pipelines.aggregation.windows import EVENT_LAG_MS, TABLE_LAG_MS, Queries, WindowEdges
from skewless.pipelines.columns import Column, key_columns, match_codes, sort_order
from skewless.pipelines.execution import evaluate
from skewless.pipelines.formats.stage_logs import DEGRADED_PIN
from skewless.pipelines.intake.values import iso_time
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Aggregation, Group, GroupRead, Window

Event = dict[str, Any]

_SHOWN_FOR_A_CAUSE = 4
_CAUSE_OF = {status: cause for cause, status in STATUS_OF.items()}


class RequestedValue(NamedTuple):
    """One stored feature at one request. `keys` are the columns that it was looked up by, with one row."""

    read: GroupRead
    name: str
    keys: Mapping[str, Column]
    time_ms: int
    pin: int

    def sides(self, entries: RowDifferences) -> tuple[Bools, Bools]:
        """Returns which entries counted online, and which offline."""
        was_seen = (entries.commit <= self.pin) & (self.pin < entries.rows.retracted_by)
        return entries.present_under(CAUSES) & was_seen, entries.present_under(())


class Events:
    """Holds the rows in a value's key and window, the newest first.

    With a `cause`, it holds only the few newest rows that one side did not count because of it.
    """

    def __init__(self, sources: SourceComparison, value: RequestedValue, cause: Cause | None = None) -> None:
        self._source, self._is_degraded = value.read.group.source, value.pin == DEGRADED_PIN
        found = sources.by_key(value.read.group).map(partial(_entries_behind, value, cause)).collect()
        self._entries = _newest_first(concat_rows(found), cause)
        self._commit_ms = sources.commit_ms(self._source)
        self.online, self.offline = value.sides(self._entries)

    def to_json(self, limit: int = _SHOWN_FOR_A_CAUSE) -> list[Event]:
        """Past the limit, the rows that only one side counted are the last to be left out."""
        entries = np.flatnonzero(self.offline | self.online)
        kept = np.argsort(self.offline[entries] == self.online[entries], kind="stable")[:limit]
        return [self._event(entry) for entry in entries[np.sort(kept)].tolist()]

    def _event(self, entry: int) -> Event:
        entries, rows = self._entries, self._entries.rows
        online, offline, commit = bool(self.online[entry]), bool(self.offline[entry]), entries.commit[entry]
        unseen = "degraded" if self._is_degraded else "late_data"
        return {
            "source": self._source.leaves[entries.member[entry]].name,
            "time": None if self._source.is_timeless else iso_time(rows.time_ms[entry]),
            "committed": iso_time(self._commit_ms[commit]) if commit else None,
            "online": online,
            "offline": offline,
            "cause": None if online == offline else _CAUSE_OF.get(RowStatus(entries.status[entry]), unseen),
            "deleted": bool(rows.are_deleted[entry]),
            "values": {name: json_value(column, entry) for name, column in rows.columns.items()},
        }


def _entries_behind(value: RequestedValue, cause: Cause | None, entries: RowDifferences) -> RowDifferences:
    entries = take_rows(entries, _of_key(entries, value.read, value.keys))
    entries = take_rows(entries, _in_window(entries, value.read.group, value.name, value.time_ms))
    if cause is not None:
        online, offline = value.sides(entries)
        has_status = entries.status == STATUS_OF.get(cause, RowStatus.SAME)
        entries = take_rows(entries, np.flatnonzero((online != offline) & has_status))
    return _newest_first(entries, cause)


def _newest_first(entries: RowDifferences, cause: Cause | None) -> RowDifferences:
    order = content_order(entries.rows)
    marks = (entries.rows.time_ms, entries.member, entries.is_online.astype(np.int64), entries.commit)
    order = order[sort_order([Column.ints(mark[order]) for mark in marks])][::-1]
    return take_rows(entries, order[: None if cause is None else _SHOWN_FOR_A_CAUSE].copy())


def _of_key(entries: RowDifferences, read: GroupRead, keys: Mapping[str, Column]) -> Ints:
    sought = {name: keys[name] for name in read.group.bindings}
    length = 1
    if read.list_binding is not None:
        sought[read.list_binding] = sought[read.list_binding].children[0]
        length = len(sought[read.list_binding])
    held = key_columns(read.group.key, entries.rows.columns, len(entries.rows))
    return np.flatnonzero(match_codes(key_columns(read.group.bindings, sought, length), held)[1] >= 0)


def _in_window(entries: RowDifferences, group: Group, name: str, time_ms: int) -> Ints:
    """Returns the entries in the feature's window, by the engine's own rules of time."""
    spec, rows = group.features[name], replace(entries.rows, commit=None)
    counted = np.zeros(len(rows), np.int64)
    if isinstance(spec, Aggregation):
        extent, lag_ms = extent_of(spec), EVENT_LAG_MS
        if spec.where is not None:
            counted[~evaluate(spec.where, rows.columns, len(rows)).is_true] = -1
    else:
        extent, lag_ms = () if group.ttl_ms is None else (Window(group.ttl_ms),), TABLE_LAG_MS
    arranged, request = sort_rows(rows, counted, 1), Queries.one_per_key(1, time_ms)
    timeline = arranged.timeline
    (spans,) = timeline.spans(request, WindowEdges([extent], lag_ms))
    return arranged.order[spans.seen_at < spans.gone_at]
