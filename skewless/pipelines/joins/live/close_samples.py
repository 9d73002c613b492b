"""The last step of the live join: computes each sample's labels from its credits, and sends it out."""

from collections.abc import Collection, Mapping

import numpy as np

from skewless.pipelines.columns import TIMESTAMP, Column, match_codes
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins.label_attribution import LabelValues, column_label, credited_label, is_positive
from skewless.pipelines.joins.live.channels import (
    AMOUNT,
    CLOSES,
    DONE,
    IMPRESSION,
    JOINED,
    LABEL,
    REVISION,
    WEIGHT,
    Channels,
)
from skewless.pipelines.joins.live.dataflow import (
    KEY,
    TIME,
    Flow,
    JoinStep,
    PendingState,
    RecordRows,
    TimeQueue,
    WatermarkAdvance,
)
from skewless.pipelines.joins.live.label_gaps import LabelGaps
from skewless.pipelines.joins.negative_sampling import scene_weights

REJOINED = ".redone"
"""In an eager join, 1 for a sample that was first sent with another impression or win."""


class CloseSamples(JoinStep):
    """Holds each sample and its credits until its last window has ended.

    Impressions up to `closed_ms` are skipped, because the join that this one replaces has closed them.
    Samples whose windows meet a gap in one of the `awaited` label sources are left out.
    """

    name = "closing"

    def __init__(self, channels: Channels, closed_ms: int, awaited: Collection[str]) -> None:
        self._channels, self._closed_ms = channels, closed_ms
        self._gaps = LabelGaps(channels, awaited)
        self.inputs = [*closing_inputs(channels), *self._gaps.inputs]
        self._waiting = {
            name: TimeQueue(name, channels.layouts[name], CLOSES) for name in closing_inputs(channels)
        }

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
            closed = with_labels(channels, due)
            count_closed(channels, flow, closed)
            flow.send(DONE, closed.where(closed[WEIGHT].values > 0))


def closing_inputs(channels: Channels) -> list[str]:
    """Returns the channels of the samples and of their credits."""
    return [JOINED, *(f"credits {name}" for name in channels.event_labels)]


def sample_rows(samples: RecordRows, credits: RecordRows) -> Ints:
    """Returns, for each credit, the row of its sample, or -1."""
    return match_codes([samples[KEY]], [credits[KEY]])[1]


def with_labels(channels: Channels, tables: Mapping[str, RecordRows]) -> RecordRows:
    """Returns the samples with their labels, weights and revisions. Each credit adds one to a revision."""
    samples = tables[JOINED]
    shown_at = samples[TIME].retyped(TIMESTAMP)
    outcomes: dict[str, LabelValues] = {}
    revisions = np.zeros(len(samples), np.int64) + (
        samples.ints(REJOINED) if REJOINED in samples.columns else 0
    )
    for name, label in channels.labels.items():
        start = shown_at if label.after is None else outcomes[label.after].first
        if label.source is None:
            own = channels.impression.unpack(samples[IMPRESSION])
            outcomes[name] = column_label(label, own.columns, start)
            continue
        owners = sample_rows(samples, tables[f"credits {name}"])
        credits, owners = tables[f"credits {name}"].where(owners >= 0), owners[owners >= 0]
        outcomes[name] = credited_label(label, start, owners, credits.ints(TIME), credits.columns.get(AMOUNT))
        revisions += np.bincount(owners, minlength=len(samples))
    identity = samples.each(channels.identity)
    weights = scene_weights(channels.scene, channels.selected, outcomes, identity, samples.ints(TIME))
    labels = {LABEL + name: outcomes[name].values for name in channels.selected}
    return samples.plus({**labels, WEIGHT: Column.floats(weights), REVISION: Column.ints(revisions)})


def count_closed(channels: Channels, flow: Flow, closed: RecordRows) -> None:
    """Adds closed samples to the job's counts."""
    is_kept = closed[WEIGHT].values > 0
    flow.count("samples", is_kept.sum())
    flow.count("left_out.sampled_out", (~is_kept).sum())
    for name in channels.selected:
        flow.count(f"labels.{name}.positives", (is_kept & is_positive(closed[LABEL + name])).sum())
