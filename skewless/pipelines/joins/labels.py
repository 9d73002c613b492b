"""Impressions to labels: each event credits at most one impression."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from skewless.pipelines.column import Column
from skewless.pipelines.datatypes import TIMESTAMP
from skewless.pipelines.expressions import names_in
from skewless.pipelines.grouping import match_codes
from skewless.pipelines.joins.timeline import Timeline, within
from skewless.pipelines.kernel import Bools
from skewless.pipelines.program import evaluate
from skewless.pipelines.source_rows import SourceRows
from skewless.pipelines.specs import Label, Scene
from skewless.pipelines.stored.totals import aggregate_by_code

REQUEST_ID = "request_id"
_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Outcome:
    """One label of some impressions. `start` is when its window opens, and `first` when it first happened.

    `events` counts those that pass the label's `where`, and `matched` those that credit an impression.
    """

    values: Column
    start: Column
    first: Column
    events: int = 0
    matched: int = 0


def needed_labels(scene: Scene, selected: Collection[str]) -> dict[str, Label]:
    """The selected labels and all that they run after, in dependency order."""
    needed = set(selected)
    for name, label in reversed(list(scene.labels.items())):
        if name in needed and label.after is not None:
            needed.add(label.after)
    return {name: label for name, label in scene.labels.items() if name in needed}


def closing_delay_ms(labels: Mapping[str, Label]) -> int:
    """How long after its impression a sample closes: the longest window, summed along `after`."""
    delays: dict[str | None, int] = {None: 0}
    for name, label in labels.items():
        delays[name] = delays[label.after] + label.within_ms
    return max(delays.values())


def match_columns(scene: Scene, label: Label) -> tuple[str, ...]:
    """The columns on which a label's events meet impressions."""
    return label.match or (REQUEST_ID, *scene.key)


def event_label(label: Label, keys: Mapping[str, Column], start: Column, events: SourceRows) -> Outcome:
    """The label of impressions with the given `keys`, whose windows open at `start`; null where that is null.

    An event credits the latest impression whose window holds it, and of those tied, the later row.
    """
    count = len(start)
    if label.where is not None:
        events = events.take(np.flatnonzero(evaluate(label.where, events.columns, len(events)).is_true))
    codes, event_codes, distinct = match_codes(list(keys.values()), [events.columns[name] for name in keys])
    timeline = Timeline(np.where(start.valid, codes, -1), distinct, start.values)
    latest = timeline.latest(event_codes, events.time_ms + label.early_ms)
    credited = within(latest, start.values, events.time_ms, label.early_ms, label.within_ms)

    matched = np.flatnonzero(credited >= 0)
    owners, time_ms = credited[matched], events.time_ms[matched]
    first_ms = np.full(count, _NEVER)
    np.minimum.at(first_ms, owners, time_ms)
    happened = first_ms != _NEVER
    if label.agg is None:
        values = Column.bools(happened)
    else:
        columns = {name: events.columns[name].take(matched) for name in names_in(label.of)}
        amounts = None if label.of is None else evaluate(label.of, columns, len(matched))
        values = aggregate_by_code(label.agg, amounts, time_ms, owners, count)
    first = Column.ints(np.where(happened, first_ms, 0), happened, TIMESTAMP)
    return Outcome(
        values.retyped(label.type).null_unless(start.valid), start, first, len(events), len(matched)
    )


def column_label(label: Label, columns: Mapping[str, Column], start: Column) -> Outcome:
    """A label that is read from the impression's own `columns`. Where positive, it happened at `start`."""
    assert label.of is not None
    values = evaluate(label.of, columns, len(start)).retyped(label.type).null_unless(start.valid)
    return Outcome(values, start, start.null_unless(is_positive(values)))


def is_positive(values: Column) -> Bools:
    return values.valid & (values.values > 0)
