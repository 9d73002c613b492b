"""The third step of the live join, once for each label: credits each event to a sample's window."""

import numpy as np

from skewless.pipelines.columns import BOOL, Column
from skewless.pipelines.joins.label_attribution import credited_rows, first_times, match_columns
from skewless.pipelines.joins.live.channels import CLOSES, SAMPLE, SIDE_OUTPUT, Channels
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
from skewless.pipelines.joins.tie_breaking import order_by

_HAPPENED = ".happened"


class AttributeLabel(JoinStep):
    """Holds one label's open windows. An event behind the watermark counts if its sample is still open."""

    def __init__(self, channels: Channels, label: str) -> None:
        self._channels, self._label = channels, label
        self.name = f"label {label}"
        self.inputs = self._starts, self._events = f"starts {label}", f"events {label}"
        self._match = match_columns(channels.scene, channels.labels[label])
        self._waiting = TimeQueue(self._events, channels.layouts[self._events], TIME)
        layout = RecordLayout({**channels.layouts[self._starts].types, _HAPPENED: BOOL})
        self._index = KeyedBuffer(self.name, {self._starts: layout})

    def _step(self, state: PendingState, flow: Flow, advance: WatermarkAdvance) -> None:
        channels = self._channels
        new, events = (flow.receive(name, channels.layouts[name]) for name in (self._starts, self._events))
        new = new.where(have_no_null(new.each(self._match)))
        new = new.plus({EXPIRES: new[CLOSES], _HAPPENED: Column.bools(np.zeros(len(new), np.bool_))})
        events = self._waiting.advance(state, events, advance.to_ms - channels.lag_ms[self._label])
        held = self._index.open(state, [new, events], advance.to_ms)
        starts = self._index.layouts[self._starts].concat(held.tables[self._starts], new)
        starts = starts.where(starts.ints(CLOSES) > advance.from_ms)
        if len(events):
            starts = self._credit(flow, starts, events, advance)
        self._index.save(state, held, {self._starts: starts}, advance.to_ms)

    def _credit(
        self, flow: Flow, starts: RecordRows, events: RecordRows, advance: WatermarkAdvance
    ) -> RecordRows:
        channels, name = self._channels, self._label
        starts = starts.take(order_by([starts[TIME]], starts.each(channels.identity)))
        time_ms = events.ints(TIME)
        owners = credited_rows(
            channels.labels[name], starts.each(self._match), starts[TIME], events.each(self._match), time_ms
        )
        is_matched = owners >= 0
        is_late = ~is_matched & (time_ms < advance.from_ms - channels.lag_ms[name])
        flow.count(f"labels.{name}.matched", is_matched.sum())
        flow.count(f"labels.{name}.unmatched", (~is_matched & ~is_late).sum())
        flow.count(f"labels.{name}.late", is_late.sum())
        flow.count("late.label_events", is_late.sum())
        flow.send(f"{SIDE_OUTPUT}late/label-{name}", events.where(is_late))

        owners, credits = owners[is_matched], events.where(is_matched)
        credits = credits.plus({KEY: starts[SAMPLE].take(owners), CLOSES: starts[CLOSES].take(owners)})
        flow.send(f"credits {name}", channels.layouts[f"credits {name}"].concat(credits))
        first = first_times(owners, credits.ints(TIME), len(starts))
        is_first = first.valid & ~starts[_HAPPENED].is_true
        channels.send_starts(flow, name, starts.where(is_first), Column.ints(first.values[is_first]))
        return starts.plus({_HAPPENED: Column.bools(first.valid | starts[_HAPPENED].is_true)})
