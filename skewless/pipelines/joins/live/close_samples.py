"""The last step: a sample's credits become its labels, and it leaves."""

from collections.abc import Collection, Mapping

import numpy as np

from skewless.pipelines.columns import INT64, TIMESTAMP, Column, match_codes, pack
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.joins.label_attribution import LabelValues, column_label, credited_label, is_positive
from skewless.pipelines.joins.live.channels import (
    AMOUNT,
    CALL,
    CLOSES,
    DONE,
    IMPRESSION,
    INDEX,
    IS_CORRECTION,
    JOINED,
    LABEL,
    PROVISIONAL,
    RETRACTED,
    REVISION,
    SENT_BEFORE,
    WEIGHT,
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
)
from skewless.pipelines.joins.live.label_gaps import LabelGaps
from skewless.pipelines.joins.negative_sampling import scene_weights

_REDONE = ".redone"
"""1 for a sample that was announced with another impression or win, which counts as a revision."""


class CloseSamples(JoinStep):
    """Samples and their credits wait until the sample's last window has closed.

    Those of impressions up to `closed_ms` have been closed already, by the join that this one replaces.
    Those that meet a gap in one of the `awaited` label sources are left out.
    """

    name = "closing"

    def __init__(self, channels: Channels, closed_ms: int, awaited: Collection[str]) -> None:
        self._channels, self._closed_ms = channels, closed_ms
        self._gaps = LabelGaps(channels, awaited)
        self.inputs = [*_inputs(channels), *self._gaps.inputs]
        self._waiting = {name: TimeQueue(name, channels.layouts[name], CLOSES) for name in _inputs(channels)}

    def _step(self, state: PendingState, flow: Flow, advance: WatermarkAdvance) -> None:
        channels = self._channels
        due = {
            name: queue.advance(state, flow.receive(name, channels.layouts[name]), advance.to_ms + 1)
            for name, queue in self._waiting.items()
        }
        is_open = due[JOINED].ints(TIME) > self._closed_ms
        flow.count("left_out.closed_before", (~is_open).sum())
        self._gaps.record(state, flow, advance.from_ms)
        closing = due[JOINED].where(is_open)
        due[JOINED] = closing.where(~self._gaps.set_aside(state, flow, closing))
        if len(due[JOINED]):
            closed = _labelled(channels, due)
            _count_closed(channels, flow, closed)
            flow.send(DONE, closed.where(closed[WEIGHT].values > 0))


class EmitCorrections(JoinStep):
    """A sample leaves as soon as it is announced or joined, and again whenever what was sent has changed.

    If its windows turn out to meet a gap in one of the `awaited` label sources, it is withdrawn.
    """

    name = "correcting"

    def __init__(self, channels: Channels, awaited: Collection[str]) -> None:
        self._channels, self._gaps = channels, LabelGaps(channels, awaited)
        self._keyed_inputs = [*_inputs(channels), PROVISIONAL, SENT_BEFORE, RETRACTED]
        self.inputs = [*self._keyed_inputs, *self._gaps.inputs]
        layouts = {name: channels.layouts[name] for name in _inputs(channels)}
        self._index = KeyedBuffer(
            self.name, layouts | {JOINED: RecordLayout({**layouts[JOINED].types, _REDONE: INT64})}
        )

    def _step(self, state: PendingState, flow: Flow, advance: WatermarkAdvance) -> None:
        channels = self._channels
        new = {name: flow.receive(name, channels.layouts[name]) for name in self._keyed_inputs}
        self._gaps.record(state, flow, advance.from_ms)
        flow.send(DONE, _marked(self._kept(new.pop(PROVISIONAL)), False))
        self._retract(flow, self._kept(new.pop(RETRACTED)))
        is_sent, is_redone = self._as_announced(new[JOINED], self._kept(new.pop(SENT_BEFORE)))
        new[JOINED] = new[JOINED].plus({_REDONE: Column.ints(is_redone.astype(np.int64))})
        held = self._index.open(state, new.values(), advance.to_ms)
        tables = {
            name: self._index.layouts[name].concat(held.tables[name], rows.plus({EXPIRES: rows[CLOSES]}))
            for name, rows in new.items()
        }
        if len(samples := tables[JOINED]):
            # A credit can overtake its sample, and then it has not been told of either.
            known = held.tables[JOINED]
            told = {name: rows.where(_owners(known, rows) >= 0) for name, rows in held.tables.items()}
            before, after = _labelled(channels, {**told, JOINED: samples}), _labelled(channels, tables)
            firsts = before.take(np.arange(len(known), len(samples)))
            is_due = is_redone | (~is_sent & (firsts[WEIGHT].values > 0))
            flow.send(DONE, _marked(firsts, is_redone).where(is_due))
            flow.count("corrections", is_redone.sum())
            self._correct(flow, before, after)
            closing = after.where(samples.ints(CLOSES) <= advance.to_ms)
            in_gap = self._gaps.set_aside(state, flow, closing)
            self._retract(flow, closing.where(in_gap & (closing[WEIGHT].values > 0)))
            _count_closed(channels, flow, closing.where(~in_gap))
        self._index.save(state, held, tables, advance.to_ms)

    def _kept(self, samples: RecordRows) -> RecordRows:
        """Those that are sent before any event has credited them."""
        if not len(samples):
            return samples
        credits = {name: self._channels.layouts[name].concat() for name in _inputs(self._channels)}
        samples = _labelled(self._channels, {**credits, JOINED: samples})
        return samples.where(samples[WEIGHT].values > 0)

    def _retract(self, flow: Flow, sent: RecordRows) -> None:
        if not len(sent):
            return
        gone = {WEIGHT: Column.floats(np.zeros(len(sent))), REVISION: Column.ints(sent.ints(REVISION) + 1)}
        flow.send(DONE, _marked(sent, True).plus(gone))
        flow.count("corrections", len(sent))

    def _as_announced(self, samples: RecordRows, sent: RecordRows) -> tuple[Bools, Bools]:
        """Which samples have been sent, and which of those with another impression or win."""
        names = [KEY, TIME, CALL, INDEX, IMPRESSION]
        is_sent = _owners(sent, samples) >= 0
        return is_sent, is_sent & (match_codes(sent.each(names), samples.each(names))[1] < 0)

    def _correct(self, flow: Flow, before: RecordRows, after: RecordRows) -> None:
        was_kept, is_kept = before[WEIGHT].values > 0, after[WEIGHT].values > 0
        names = [WEIGHT, *(LABEL + name for name in self._channels.selected)]
        old_codes, new_codes, _ = match_codes([pack(before.each(names))], [pack(after.each(names))])
        is_news = (old_codes != new_codes) & (was_kept | is_kept)
        flow.send(DONE, _marked(after, was_kept).where(is_news))
        flow.count("corrections", (is_news & was_kept).sum())


def _marked(samples: RecordRows, is_correction: Bools | bool) -> RecordRows:
    return samples.plus({IS_CORRECTION: Column.bools(np.full(len(samples), is_correction))})


def _inputs(channels: Channels) -> list[str]:
    return [JOINED, *(f"credits {name}" for name in channels.event_labels)]


def _owners(samples: RecordRows, credits: RecordRows) -> Ints:
    return match_codes([samples[KEY]], [credits[KEY]])[1]


def _labelled(channels: Channels, tables: Mapping[str, RecordRows]) -> RecordRows:
    """The samples with their labels and weights. A sample's revision is how many events have credited it."""
    samples = tables[JOINED]
    shown_at = samples[TIME].retyped(TIMESTAMP)
    outcomes: dict[str, LabelValues] = {}
    revisions = np.zeros(len(samples), np.int64) + (
        samples.ints(_REDONE) if _REDONE in samples.columns else 0
    )
    for name, label in channels.labels.items():
        start = shown_at if label.after is None else outcomes[label.after].first
        if label.source is None:
            own = channels.impression.unpack(samples[IMPRESSION])
            outcomes[name] = column_label(label, own.columns, start)
            continue
        owners = _owners(samples, tables[f"credits {name}"])
        credits, owners = tables[f"credits {name}"].where(owners >= 0), owners[owners >= 0]
        outcomes[name] = credited_label(label, start, owners, credits.ints(TIME), credits.columns.get(AMOUNT))
        revisions += np.bincount(owners, minlength=len(samples))
    identity = samples.each(channels.identity)
    weights = scene_weights(channels.scene, channels.selected, outcomes, identity, samples.ints(TIME))
    labels = {LABEL + name: outcomes[name].values for name in channels.selected}
    return samples.plus({**labels, WEIGHT: Column.floats(weights), REVISION: Column.ints(revisions)})


def _count_closed(channels: Channels, flow: Flow, closed: RecordRows) -> None:
    is_kept = closed[WEIGHT].values > 0
    flow.count("samples", is_kept.sum())
    flow.count("left_out.sampled_out", (~is_kept).sum())
    for name in channels.selected:
        flow.count(f"labels.{name}.positives", (is_kept & is_positive(closed[LABEL + name])).sum())
