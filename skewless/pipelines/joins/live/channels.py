"""Defines the records that the steps of the live join send each other, and each step's delay.

Channel names and column names are part of a job's stored state, and must not change.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from skewless.pipelines.columns import BOOL, BYTES, INT64, STRING, Column, DataType, pack
from skewless.pipelines.formats.encoding import FrameKind
from skewless.pipelines.formats.stage_logs import RequestRecords, StageBatch, WinRecords
from skewless.pipelines.intake import has_repeats
from skewless.pipelines.joins.completeness import Activity
from skewless.pipelines.joins.label_attribution import (
    REQUEST_ID,
    closing_delay_ms,
    joined_leaves,
    match_columns,
    needed_labels,
)
from skewless.pipelines.joins.live.dataflow import KEY, TIME, Flow, RecordLayout, RecordRows
from skewless.pipelines.specs import Scene, Source, SourceRows

REQUESTS, WINS, SHOWN, JOINED, DONE = "requests", "wins", "shown", "joined", "done"
"""Logged requests and wins, impressions, samples that have no labels yet, and samples to write."""
UNSETTLED, PROVISIONAL, SENT_BEFORE, RETRACTED = "fresh", "announced", "earlier", "retracted"
"""The channels that only an eager join has. `JoinEagerly` explains them."""
SIDE_OUTPUT = "aside "
"""The prefix of the channels for records that the join could not use. The rest names their folder."""
ACTIVITY = "activity "
"""The prefix of the channels that say when a source had rows. They go to every bucket of the last step."""
ACTIVITY_LAYOUT = RecordLayout({"first_ms": INT64, "last_ms": INT64, "rows": INT64})

ARRIVAL, IS_REPEAT, AMOUNT = ".arrival", ".is_repeat", ".amount"
PLAN, CALL, PIN, INDEX, DIGEST, IS_STAND_IN = ".plan", ".call", ".pin", ".index", ".digest", ".is_stand_in"
REQUEST_TIME, REQUEST_VALUES, WIN_VALUES = ".request_time", ".request_values", ".win_values"
IMPRESSION, SAMPLE, CLOSES = ".impression", ".sample", ".closes"
LABEL, WEIGHT, REVISION, IS_CORRECTION = ".label ", ".weight", ".revision", ".is_correction"
HAS = ".has "

OF_REQUEST = {PLAN: STRING, CALL: INT64, REQUEST_TIME: INT64, PIN: INT64, REQUEST_VALUES: BYTES}
OF_WIN = {INDEX: INT64, DIGEST: INT64, WIN_VALUES: BYTES}


class Channels:
    """The channels of the join of `scene` for the `selected` labels. `layouts` has the columns of each.

    Served values travel packed, as their own plan logged them, so the join's state does not depend on the
    features. Only the columns that the join needs as keys, `served`, are unpacked.

    Each label with a source has three channels: its `events`, the `starts` of its windows, and its `credits`,
    which are the events that have been attributed to a sample.
    """

    def __init__(self, scene: Scene, selected: Sequence[str]) -> None:
        assert scene.impressions is not None
        self.scene, self.selected, self.impressions = scene, tuple(selected), scene.impressions
        self.labels = needed_labels(scene, selected)
        self.event_labels = {name: label for name, label in self.labels.items() if label.source}
        self.leaves = {leaf.name: leaf for leaf in joined_leaves(scene, self.labels)}

        # A record waits `lag_ms` past the watermark, as a later one may still open an `early` window over it.
        self.lag_ms: dict[str | None, int] = {None: self.impressions.early_ms}
        for name, label in self.labels.items():
            self.lag_ms[name] = self.lag_ms[label.after] + label.early_ms
        self.slack_ms = max(self.lag_ms.values()) + 1
        self.closing_ms = closing_delay_ms(self.labels) + self.slack_ms

        self.identity = (REQUEST_ID, *scene.key)
        self.impression = RecordLayout({**self.impressions.source.types, REQUEST_ID: STRING})
        known = {**self.impression.types, **scene.columns, **scene.win, REQUEST_ID: STRING}
        matched = [name for label in self.event_labels.values() for name in match_columns(scene, label)]
        self.carried = {name: known[name] for name in (*self.identity, *matched)}
        of_scene = {*scene.columns, *scene.win} - {REQUEST_ID}
        self.served = {name: type for name, type in self.carried.items() if name in of_scene}
        self.layouts = {name: RecordLayout({**types, KEY: BYTES}) for name, types in self._types().items()}

    def send_source(self, flow: Flow, leaf: Source, rows: SourceRows) -> None:
        times = {TIME: Column.ints(rows.time_ms), ARRIVAL: Column.ints(rows.arrival_ms)}
        key = pack([rows.columns[name] for name in leaf.id] if has_repeats(leaf) else [times[TIME]])
        flow.send(f"source {leaf.name}", RecordRows({**rows.columns, **times, KEY: key}))

    def send_activity(self, flow: Flow, leaf: Source, activity: Activity) -> None:
        columns = {name: Column.ints(getattr(activity, name)) for name in ACTIVITY_LAYOUT.types}
        flow.send(ACTIVITY + leaf.name, RecordRows(columns))

    def send_log(self, flow: Flow, batch: StageBatch, read_at_ms: int) -> None:
        """Sends logged requests or wins. A win has no time, so it uses `read_at_ms` until it is joined."""
        records = batch.records
        if not isinstance(records, RequestRecords | WinRecords) or not (count := len(records.call)):
            return
        logged = RecordLayout({name: column.type for name, column in records.columns.items()})
        values = logged.pack(records.columns, np.arange(count))
        columns = {KEY: pack([records.request_id]), REQUEST_ID: records.request_id}
        columns[CALL] = Column.ints(records.call)
        for name, type in self.served.items():
            has = logged.types.get(name) == type
            columns[name] = records.columns[name] if has else Column.nulls(type, count)
            columns[HAS + name] = Column.bools(np.full(count, has))
        if isinstance(records, WinRecords):
            columns |= {INDEX: Column.ints(records.index), DIGEST: records.digest, WIN_VALUES: values}
            flow.send(WINS, RecordRows({**columns, TIME: Column.ints(np.full(count, read_at_ms))}))
            return
        columns |= {REQUEST_TIME: Column.ints(records.time_ms), PIN: Column.ints(records.pin)}
        columns |= {PLAN: _repeated(batch.plan, count), REQUEST_VALUES: values}
        columns[IS_STAND_IN] = Column.bools(np.full(count, batch.kind != FrameKind.REQUESTS))
        flow.send(REQUESTS, RecordRows(columns))

    def match_key(self, label: str, rows: RecordRows) -> Column:
        """Returns the rows' state key for a label. If that has the request id, candidates share a key."""
        names = match_columns(self.scene, self.labels[label])
        return pack(rows.each([REQUEST_ID] if REQUEST_ID in names else sorted(names)))

    def send_starts(self, flow: Flow, after: str | None, samples: RecordRows, start_ms: Column) -> None:
        """Opens these samples' windows for each label that runs `after` that label, or the impression."""
        for name, label in self.event_labels.items():
            if label.after == after and len(samples):
                starts = samples.plus({TIME: start_ms, KEY: self.match_key(name, samples)})
                flow.send(f"starts {name}", self.layouts[f"starts {name}"].concat(starts))

    def _types(self) -> dict[str, Mapping[str, DataType]]:
        served = {**self.served, **{HAS + name: BOOL for name in self.served}, REQUEST_ID: STRING}
        identity = {name: self.carried[name] for name in self.identity}
        times = {TIME: INT64, ARRIVAL: INT64}
        types: dict[str, Mapping[str, DataType]] = {
            REQUESTS: {**served, **OF_REQUEST, IS_STAND_IN: BOOL},
            WINS: {**served, **OF_WIN, CALL: INT64, TIME: INT64},
            SHOWN: {**self.impression.types, **times, IS_REPEAT: BOOL},
            JOINED: {**identity, **OF_REQUEST, **OF_WIN, IMPRESSION: BYTES, TIME: INT64, CLOSES: INT64},
            **{f"source {name}": {**leaf.types, **times} for name, leaf in self.leaves.items()},
        }
        types |= {
            UNSETTLED: types[SHOWN],
            **dict.fromkeys((PROVISIONAL, SENT_BEFORE, RETRACTED), types[JOINED]),
        }
        for name, label in self.event_labels.items():
            amount = {} if label.of is None else {AMOUNT: label.of.type}
            keys = {column: self.carried[column] for column in match_columns(self.scene, label)}
            types[f"events {name}"] = {**keys, **amount, TIME: INT64}
            types[f"starts {name}"] = {**self.carried, SAMPLE: BYTES, TIME: INT64, CLOSES: INT64}
            types[f"credits {name}"] = {**amount, TIME: INT64, CLOSES: INT64}
        return types


def _repeated(text: str, count: int) -> Column:
    data = np.frombuffer(text.encode(), np.uint8)
    return Column(STRING, np.ones(1, np.bool_), data, np.array([0, len(data)])).broadcast(count)
