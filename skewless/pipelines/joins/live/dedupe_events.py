"""The first step of the live join: drops repeated rows, and sends on impressions and label events."""

import numpy as np

from skewless.pipelines.columns import INT64, Column, group_rows, match_codes, pack
from skewless.pipelines.intake import counted_rows, has_repeats, repeats_of
from skewless.pipelines.jit import Bools
from skewless.pipelines.joins.label_attribution import REQUEST_ID, amounts_of, events_of, with_text_request_id
from skewless.pipelines.joins.live.channels import (
    AMOUNT,
    ARRIVAL,
    IS_REPEAT,
    SHOWN,
    SIDE_OUTPUT,
    UNSETTLED,
    Channels,
)
from skewless.pipelines.joins.live.dataflow import (
    EXPIRES,
    KEY,
    TIME,
    Flow,
    JoinStep,
    KeyedBuffer,
    PendingState,
    RecordLayout,
    RecordRows,
    TimeQueue,
    WatermarkAdvance,
    have_no_null,
)
from skewless.pipelines.specs import Source, SourceRows


class DedupeEvents(JoinStep):
    """Marks repeated impressions, drops repeated label events, and sets late impressions aside."""

    name = "arrivals"

    def __init__(self, channels: Channels, *, eager: bool) -> None:
        self._channels, self._eager = channels, eager
        self.inputs = [f"source {name}" for name in channels.leaves]
        self._ids = {
            name: _SeenIds(leaf, channels.layouts[f"source {name}"])
            for name, leaf in channels.leaves.items()
            if has_repeats(leaf)
        }

    def _step(self, state: PendingState, flow: Flow, advance: WatermarkAdvance) -> None:
        channels = self._channels
        for name, leaf in channels.leaves.items():
            rows = flow.receive(f"source {name}", channels.layouts[f"source {name}"])
            is_shown = leaf in channels.impressions.source.leaves
            if is_shown:
                flow.count("impressions", len(rows))
            is_repeat = np.zeros(len(rows), np.bool_)
            if is_shown and self._eager:
                waits = rows.ints(TIME) >= max(advance.from_ms, advance.to_ms - channels.lag_ms[None])
                fresh = _as_impressions(leaf, rows, is_repeat).where(waits)
                flow.send(UNSETTLED, channels.layouts[UNSETTLED].concat(fresh))
            if name in self._ids:
                rows, is_repeat = self._ids[name].released(state, rows, advance.to_ms)
            if not len(rows):
                continue
            if is_shown:
                self._send_impressions(flow, leaf, _as_impressions(leaf, rows, is_repeat), advance)
            self._send_events(flow, leaf, with_text_request_id(_source_rows(leaf, rows)), is_repeat)

    def _send_impressions(
        self, flow: Flow, leaf: Source, rows: RecordRows, advance: WatermarkAdvance
    ) -> None:
        # The events of its labels may be gone, so a late impression could only be a false negative.
        is_late = rows.ints(TIME) < advance.from_ms
        if is_late.any():
            flow.count("left_out.arrived_late", is_late.sum())
            flow.count("late.impressions", is_late.sum())
            flow.send(f"{SIDE_OUTPUT}late/{leaf.name}", rows.where(is_late))
        flow.send(SHOWN, self._channels.layouts[SHOWN].concat(rows.where(~is_late)))

    def _send_events(self, flow: Flow, leaf: Source, rows: SourceRows, is_repeat: Bools) -> None:
        channels = self._channels
        for name, label in channels.event_labels.items():
            if label.source is None or leaf not in label.source.leaves:
                continue
            events = events_of(label, rows.take(np.flatnonzero(~is_repeat)) if is_repeat.any() else rows)
            if len(events):
                found = RecordRows({**events.columns, TIME: Column.ints(events.time_ms)})
                amounts = amounts_of(label, events, np.arange(len(events)))
                added = {
                    KEY: channels.match_key(name, found),
                    **({} if amounts is None else {AMOUNT: amounts}),
                }
                flow.send(f"events {name}", channels.layouts[f"events {name}"].concat(found.plus(added)))


class _SeenIds:
    """Remembers a source's ids. Rows wait for the watermark, so their order does not decide which counts."""

    def __init__(self, leaf: Source, layout: RecordLayout) -> None:
        self._leaf = leaf
        self._waiting = TimeQueue(f"source {leaf.name}", layout, TIME)
        self._index = KeyedBuffer(f"ids {leaf.name}", {"ids": RecordLayout({ARRIVAL: INT64})})

    def released(self, state: PendingState, rows: RecordRows, watermark_ms: int) -> tuple[RecordRows, Bools]:
        """Returns the rows that are now behind the watermark, and which of them are repeats."""
        leaf = self._leaf
        rows = self._waiting.advance(state, rows, watermark_ms)
        held = self._index.open(state, [rows], watermark_ms)
        known, is_counted = held.tables["ids"], np.zeros(len(rows), np.bool_)
        if len(rows):
            known_codes, codes, count = match_codes([known[KEY]], [rows[KEY]])
            order, offsets = group_rows(known_codes, count)
            arrivals = Column.lists(offsets, known[ARRIVAL].take(order)).take(codes)
            fresh = np.flatnonzero(~repeats_of(leaf, rows.ints(ARRIVAL), arrivals))
            is_counted[fresh[counted_rows(leaf, _source_rows(leaf, rows).take(fresh))]] = True
        expires = Column.ints(rows.ints(ARRIVAL) + leaf.dedupe_ms)
        ids = RecordRows({KEY: rows[KEY], ARRIVAL: rows[ARRIVAL], EXPIRES: expires})
        counted = ids.where(is_counted & have_no_null(rows.each(leaf.id)))
        self._index.save(
            state, held, {"ids": self._index.layouts["ids"].concat(known, counted)}, watermark_ms
        )
        return rows, ~is_counted


def _as_impressions(leaf: Source, rows: RecordRows, is_repeat: Bools) -> RecordRows:
    columns = with_text_request_id(_source_rows(leaf, rows)).columns
    return rows.plus({**columns, IS_REPEAT: Column.bools(is_repeat), KEY: pack([columns[REQUEST_ID]])})


def _source_rows(leaf: Source, rows: RecordRows) -> SourceRows:
    return SourceRows({name: rows[name] for name in leaf.columns}, rows.ints(TIME), rows.ints(ARRIVAL))
