"""The rows of a source that stand behind one value, on each side."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from skewless.consistency.causes.records import Records
from skewless.consistency.causes.row_differences import STATUS_OF, RowDifferences, RowStatus
from skewless.consistency.differences import json_value
from skewless.feature_defs.parsing.schema import CAUSES
from skewless.pipelines.aggregation.groups import sort_rows
from skewless.pipelines.aggregation.state import extent_of
from skewless.pipelines.aggregation.windows import EVENT_LAG_MS, Queries, WindowEdges
from skewless.pipelines.columns import Column, key_columns, match_codes
from skewless.pipelines.execution import evaluate
from skewless.pipelines.formats.stage_logs import DEGRADED_PIN
from skewless.pipelines.intake.values import iso_time
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Aggregation, Group, GroupRead, Window

Event = dict[str, Any]

_CAUSE_OF = {status: cause for cause, status in STATUS_OF.items()}


class Events:
    """What a stored feature's key and window held at one request, newest first. `keys` have one row."""

    def __init__(
        self, records: Records, read: GroupRead, name: str, keys: Mapping[str, Column], time_ms: int, pin: int
    ) -> None:
        ledger = records.ledger(read.group)
        ledger = ledger.take(_of_key(ledger, read, keys))
        self._ledger = ledger = ledger.take(_in_window(ledger, read.group, name, time_ms)[::-1].copy())
        self._records, self._is_degraded = records, pin == DEGRADED_PIN
        self.offline: Bools = ledger.present_under(())
        self.online: Bools = ledger.present_under(CAUSES) & (ledger.commit <= pin)

    def all(self, limit: int) -> list[Event]:
        """Past the limit, those that only one side counted are the last to go."""
        entries = np.flatnonzero(self.offline | self.online)
        kept = np.argsort(self.offline[entries] == self.online[entries], kind="stable")[:limit]
        return [self._event(entry) for entry in entries[np.sort(kept)].tolist()]

    def behind(self, cause: str, limit: int) -> list[Event]:
        status = next((status for status, its in _CAUSE_OF.items() if its == cause), RowStatus.SAME)
        entries = np.flatnonzero((self.offline != self.online) & (self._ledger.status == status))
        return [self._event(entry) for entry in entries[:limit].tolist()]

    def _event(self, entry: int) -> Event:
        ledger, rows = self._ledger, self._ledger.rows
        online, offline, commit = bool(self.online[entry]), bool(self.offline[entry]), ledger.commit[entry]
        unseen = "degraded" if self._is_degraded else "late_data"
        return {
            "source": ledger.source.leaves[ledger.member[entry]].name,
            "time": None if ledger.source.is_timeless else iso_time(rows.time_ms[entry]),
            "committed": iso_time(self._records.commit_ms[commit]) if commit else None,
            "online": online,
            "offline": offline,
            "cause": None if online == offline else _CAUSE_OF.get(RowStatus(ledger.status[entry]), unseen),
            "deleted": bool(rows.are_deleted[entry]),
            "values": {name: json_value(column, entry) for name, column in rows.columns.items()},
        }


def _of_key(ledger: RowDifferences, read: GroupRead, keys: Mapping[str, Column]) -> Ints:
    sought = {name: keys[name] for name in read.group.bindings}
    length = 1
    if read.list_binding is not None:
        sought[read.list_binding] = sought[read.list_binding].children[0]
        length = len(sought[read.list_binding])
    held = key_columns(read.group.key, ledger.rows.columns, len(ledger.rows))
    return np.flatnonzero(match_codes(key_columns(read.group.bindings, sought, length), held)[1] >= 0)


def _in_window(ledger: RowDifferences, group: Group, name: str, time_ms: int) -> Ints:
    """Oldest first, by the engine's own rules of time."""
    spec, rows = group.features[name], replace(ledger.rows, commit=None)
    counted = np.zeros(len(rows), np.int64)
    if isinstance(spec, Aggregation):
        extent, lag_ms = extent_of(spec), EVENT_LAG_MS
        if spec.where is not None:
            counted[~evaluate(spec.where, rows.columns, len(rows)).is_true] = -1
    else:
        extent, lag_ms = () if group.ttl_ms is None else (Window(group.ttl_ms),), 0
    arranged, request = sort_rows(rows, counted, 1), Queries.one_per_key(1, time_ms)
    timeline = arranged.timeline
    (spans,) = timeline.spans(request, WindowEdges([extent], lag_ms))
    return arranged.order[spans.seen_at < spans.gone_at]
