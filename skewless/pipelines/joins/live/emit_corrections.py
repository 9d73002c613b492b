"""The last step of an eager join: sends each sample at once, and corrects it when it changes."""

from collections.abc import Collection

import numpy as np

from skewless.pipelines.columns import INT64, Column, match_codes, pack
from skewless.pipelines.jit import Bools
from skewless.pipelines.joins.live.channels import (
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
from skewless.pipelines.joins.live.close_samples import (
    REJOINED,
    closing_inputs,
    count_closed,
    sample_rows,
    with_labels,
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
    WatermarkAdvance,
)
from skewless.pipelines.joins.live.label_gaps import LabelGaps


class EmitCorrections(JoinStep):
    """Sends a sample as soon as it is joined, and again whenever its labels, impression or win change.

    If its windows turn out to meet a gap in one of the `awaited` label sources, it is withdrawn.
    """

    name = "correcting"

    def __init__(self, channels: Channels, awaited: Collection[str]) -> None:
        self._channels, self._gaps = channels, LabelGaps(channels, awaited)
        self._keyed_inputs = [*closing_inputs(channels), PROVISIONAL, SENT_BEFORE, RETRACTED]
        self.inputs = [*self._keyed_inputs, *self._gaps.inputs]
        layouts = {name: channels.layouts[name] for name in closing_inputs(channels)}
        self._index = KeyedBuffer(
            self.name, layouts | {JOINED: RecordLayout({**layouts[JOINED].types, REJOINED: INT64})}
        )

    def _step(self, state: PendingState, flow: Flow, advance: WatermarkAdvance) -> None:
        channels = self._channels
        new = {name: flow.receive(name, channels.layouts[name]) for name in self._keyed_inputs}
        self._gaps.record(state, flow, advance.from_ms)
        flow.send(DONE, _marked(self._sent_without_credits(new.pop(PROVISIONAL)), False))
        self._retract(flow, self._sent_without_credits(new.pop(RETRACTED)))
        is_sent, is_rejoined = self._already_sent(
            new[JOINED], self._sent_without_credits(new.pop(SENT_BEFORE))
        )
        new[JOINED] = new[JOINED].plus({REJOINED: Column.ints(is_rejoined.astype(np.int64))})
        held = self._index.open(state, new.values(), advance.to_ms)
        tables = {
            name: self._index.layouts[name].concat(held.tables[name], rows.plus({EXPIRES: rows[CLOSES]}))
            for name, rows in new.items()
        }
        if len(samples := tables[JOINED]):
            # A credit that came before its sample is in no row that has been sent.
            known = held.tables[JOINED]
            counted = {name: rows.where(sample_rows(known, rows) >= 0) for name, rows in held.tables.items()}
            before, after = with_labels(channels, {**counted, JOINED: samples}), with_labels(channels, tables)
            firsts = before.take(np.arange(len(known), len(samples)))
            is_due = is_rejoined | (~is_sent & (firsts[WEIGHT].values > 0))
            flow.send(DONE, _marked(firsts, is_rejoined).where(is_due))
            flow.count("corrections", is_rejoined.sum())
            self._correct(flow, before, after)
            closing = after.where(samples.ints(CLOSES) <= advance.to_ms)
            in_gap = self._gaps.set_aside(state, flow, closing)
            self._retract(flow, closing.where(in_gap & (closing[WEIGHT].values > 0)))
            count_closed(channels, flow, closing.where(~in_gap))
        self._index.save(state, held, tables, advance.to_ms)

    def _sent_without_credits(self, samples: RecordRows) -> RecordRows:
        """Labels the samples as if they had no events, and returns those that negative sampling keeps."""
        if not len(samples):
            return samples
        credits = {name: self._channels.layouts[name].concat() for name in closing_inputs(self._channels)}
        samples = with_labels(self._channels, {**credits, JOINED: samples})
        return samples.where(samples[WEIGHT].values > 0)

    def _retract(self, flow: Flow, sent: RecordRows) -> None:
        """Withdraws samples that have been sent, by sending them again with a weight of 0."""
        if not len(sent):
            return
        gone = {WEIGHT: Column.floats(np.zeros(len(sent))), REVISION: Column.ints(sent.ints(REVISION) + 1)}
        flow.send(DONE, _marked(sent, True).plus(gone))
        flow.count("corrections", len(sent))

    def _already_sent(self, samples: RecordRows, sent: RecordRows) -> tuple[Bools, Bools]:
        """Returns which samples have been sent, and which were sent with another impression or win."""
        names = [KEY, TIME, CALL, INDEX, IMPRESSION]
        is_sent = sample_rows(sent, samples) >= 0
        return is_sent, is_sent & (match_codes(sent.each(names), samples.each(names))[1] < 0)

    def _correct(self, flow: Flow, before: RecordRows, after: RecordRows) -> None:
        was_kept, is_kept = before[WEIGHT].values > 0, after[WEIGHT].values > 0
        names = [WEIGHT, *(LABEL + name for name in self._channels.selected)]
        old_codes, new_codes, _ = match_codes([pack(before.each(names))], [pack(after.each(names))])
        has_changed = (old_codes != new_codes) & (was_kept | is_kept)
        flow.send(DONE, _marked(after, was_kept).where(has_changed))
        flow.count("corrections", (has_changed & was_kept).sum())


def _marked(samples: RecordRows, is_correction: Bools | bool) -> RecordRows:
    return samples.plus({IS_CORRECTION: Column.bools(np.full(len(samples), is_correction))})
