"""The last step: a sample's credits become its labels, and it leaves."""

from collections.abc import Mapping

import numpy as np

from skewless.pipelines.column import Column
from skewless.pipelines.datatypes import TIMESTAMP
from skewless.pipelines.grouping import match_codes
from skewless.pipelines.joins.labels import Outcome, column_label, credited_label, is_positive
from skewless.pipelines.joins.sampling import scene_weights
from skewless.pipelines.kernel import Ints
from skewless.pipelines.live.channels import (
    AMOUNT,
    CLOSES,
    DONE,
    IMPRESSION,
    IS_CORRECTION,
    JOINED,
    LABEL,
    REVISION,
    WEIGHT,
    Channels,
)
from skewless.pipelines.live.index import EXPIRES, Index
from skewless.pipelines.live.queue import TimeQueue
from skewless.pipelines.live.rows import KEY, TIME, Flow, Rows
from skewless.pipelines.live.state import Draft
from skewless.pipelines.live.steps import Advance, Step
from skewless.pipelines.packing import pack


class Closing(Step):
    """Samples and their credits wait until the sample's last window has closed."""

    name = "closing"

    def __init__(self, channels: Channels) -> None:
        self._channels = channels
        self.inputs = _inputs(channels)
        self._waiting = {name: TimeQueue(name, channels.layouts[name], CLOSES) for name in self.inputs}

    def _step(self, draft: Draft, flow: Flow, advance: Advance) -> None:
        channels = self._channels
        due = {
            name: queue.advance(draft, flow.receive(name, channels.layouts[name]), advance.to_ms + 1)
            for name, queue in self._waiting.items()
        }
        if len(due[JOINED]):
            closed = _labelled(channels, due)
            _keep_books(channels, flow, closed)
            flow.send(DONE, closed.where(closed[WEIGHT].values > 0))


class Correcting(Step):
    """A sample leaves as soon as it is joined, and again whenever a credit changes its labels."""

    name = "correcting"

    def __init__(self, channels: Channels) -> None:
        self._channels = channels
        self.inputs = _inputs(channels)
        self._index = Index(self.name, {name: channels.layouts[name] for name in self.inputs})

    def _step(self, draft: Draft, flow: Flow, advance: Advance) -> None:
        channels = self._channels
        new = {name: flow.receive(name, channels.layouts[name]) for name in self.inputs}
        held = self._index.open(draft, new.values(), advance.to_ms)
        tables = {
            name: self._index.layouts[name].concat(held.tables[name], rows.plus({EXPIRES: rows[CLOSES]}))
            for name, rows in new.items()
        }
        if len(samples := tables[JOINED]):
            # A credit can overtake its sample, and then it has not been announced either.
            sent = held.tables[JOINED]
            announced = {name: rows.where(_owners(sent, rows) >= 0) for name, rows in held.tables.items()}
            before, after = _labelled(channels, {**announced, JOINED: samples}), _labelled(channels, tables)
            self._announce(flow, before, after, len(sent))
            _keep_books(channels, flow, after.where(samples.ints(CLOSES) <= advance.to_ms))
        self._index.save(draft, held, tables, advance.to_ms)

    def _announce(self, flow: Flow, before: Rows, after: Rows, sent_count: int) -> None:
        was_kept, is_kept = before[WEIGHT].values > 0, after[WEIGHT].values > 0
        firsts = before.plus({IS_CORRECTION: Column.bools(np.zeros(len(before), np.bool_))})
        flow.send(DONE, firsts.where(was_kept & (np.arange(len(before)) >= sent_count)))
        names = [WEIGHT, *(LABEL + name for name in self._channels.selected)]
        old_codes, new_codes, _ = match_codes([pack(before.each(names))], [pack(after.each(names))])
        is_news = (old_codes != new_codes) & (was_kept | is_kept)
        flow.send(DONE, after.plus({IS_CORRECTION: Column.bools(was_kept)}).where(is_news))
        flow.count("corrections", (is_news & was_kept).sum())


def _inputs(channels: Channels) -> list[str]:
    return [JOINED, *(f"credits {name}" for name in channels.event_labels)]


def _owners(samples: Rows, credits: Rows) -> Ints:
    return match_codes([samples[KEY]], [credits[KEY]])[1]


def _labelled(channels: Channels, tables: Mapping[str, Rows]) -> Rows:
    """The samples with their labels and weights. A sample's revision is how many events have credited it."""
    samples = tables[JOINED]
    shown_at = samples[TIME].retyped(TIMESTAMP)
    outcomes: dict[str, Outcome] = {}
    revisions = np.zeros(len(samples), np.int64)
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


def _keep_books(channels: Channels, flow: Flow, closed: Rows) -> None:
    is_kept = closed[WEIGHT].values > 0
    flow.count("samples", is_kept.sum())
    flow.count("left_out.sampled_out", (~is_kept).sum())
    for name in channels.selected:
        flow.count(f"labels.{name}.positives", (is_kept & is_positive(closed[LABEL + name])).sum())
