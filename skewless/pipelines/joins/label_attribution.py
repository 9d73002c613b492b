"""Computes labels by last-touch attribution: each event credits at most one impression."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from skewless.pipelines.aggregation.groups import aggregate_by_code
from skewless.pipelines.columns import INT64, TIMESTAMP, Column, from_arrow, match_codes, to_arrow
from skewless.pipelines.execution import evaluate
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.joins.as_of_search import AsOfIndex, within
from skewless.pipelines.specs import Label, Scene, Source, SourceRows, names_in

REQUEST_ID = "request_id"
_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class LabelValues:
    """The values of one label for some impressions.

    `start` is when each window opens, and `first` is the time of the first event in it. `events` counts the
    events that pass the label's `where`, and `matched` those that credit an impression.
    """

    values: Column
    start: Column
    first: Column
    events: int = 0
    matched: int = 0


def needed_labels(scene: Scene, selected: Collection[str]) -> dict[str, Label]:
    """Returns the selected labels and those that they run `after`, in dependency order."""
    needed = set(selected)
    for name, label in reversed(list(scene.labels.items())):
        if name in needed and label.after is not None:
            needed.add(label.after)
    return {name: label for name, label in scene.labels.items() if name in needed}


def joined_leaves(scene: Scene, labels: Mapping[str, Label]) -> list[Source]:
    """Returns the sources of the impressions and of these labels, each once, with unions expanded."""
    assert scene.impressions is not None
    sources = [scene.impressions.source, *(label.source for label in labels.values() if label.source)]
    return list({leaf.name: leaf for source in sources for leaf in source.leaves}.values())


def closing_delay_ms(labels: Mapping[str, Label]) -> int:
    """Returns how long after its impression a sample closes. Windows add up along `after`."""
    delays: dict[str | None, int] = {None: 0}
    for name, label in labels.items():
        delays[name] = delays[label.after] + label.within_ms
    return max(delays.values())


def match_columns(scene: Scene, label: Label) -> tuple[str, ...]:
    """Returns the columns on which a label's events are joined to impressions."""
    return label.match or (REQUEST_ID, *scene.key)


def with_text_request_id(rows: SourceRows) -> SourceRows:
    """Converts an integer `request_id` to decimal text, which is how request ids are served."""
    ids = rows.columns.get(REQUEST_ID)
    if ids is None or ids.type != INT64:
        return rows
    text = from_arrow(to_arrow(ids).cast(pa.large_string()))
    return replace(rows, columns={**rows.columns, REQUEST_ID: text})


def event_label(label: Label, keys: Mapping[str, Column], start: Column, events: SourceRows) -> LabelValues:
    """Computes a label for impressions that have these `keys`, and whose windows open at `start`.

    The label is null where `start` is. An event credits the latest impression whose window holds it, and of
    impressions with the same time, the later row.
    """
    events = events_of(label, events)
    event_keys = [events.columns[name] for name in keys]
    credited = credited_rows(label, list(keys.values()), start, event_keys, events.time_ms)
    matched = np.flatnonzero(credited >= 0)
    amounts = amounts_of(label, events, matched)
    outcome = credited_label(label, start, credited[matched], events.time_ms[matched], amounts)
    return replace(outcome, events=len(events), matched=len(matched))


def events_of(label: Label, rows: SourceRows) -> SourceRows:
    """Returns the rows that pass the label's `where`."""
    if label.where is None:
        return rows
    return rows.take(np.flatnonzero(evaluate(label.where, rows.columns, len(rows)).is_true))


def amounts_of(label: Label, events: SourceRows, rows: Ints) -> Column | None:
    """Returns the values that the label aggregates for these events, or None if it has no `of`."""
    if label.of is None:
        return None
    return evaluate(
        label.of, {name: events.columns[name].take(rows) for name in names_in(label.of)}, len(rows)
    )


def credited_rows(
    label: Label, keys: Sequence[Column], start: Column, event_keys: Sequence[Column], time_ms: Ints
) -> Ints:
    """Returns, for each event, the row of the impression that it credits, or -1."""
    codes, event_codes, distinct = match_codes(keys, event_keys)
    timeline = AsOfIndex(np.where(start.valid, codes, -1), distinct, start.values)
    latest = timeline.latest(event_codes, time_ms + label.early_ms)
    return within(latest, start.values, time_ms, label.early_ms, label.within_ms)


def first_times(owners: Ints, time_ms: Ints, count: int) -> Column:
    """Returns, for each of `count` impressions, the time of the first event that credits it, or null."""
    first_ms = np.full(count, _NEVER)
    np.minimum.at(first_ms, owners, time_ms)
    happened = first_ms != _NEVER
    return Column.ints(np.where(happened, first_ms, 0), happened, TIMESTAMP)


def credited_label(
    label: Label, start: Column, owners: Ints, time_ms: Ints, amounts: Column | None
) -> LabelValues:
    """Computes a label from events that are already attributed. `owners` has each one's impression."""
    first = first_times(owners, time_ms, len(start))
    if label.agg is None:
        values = Column.bools(first.valid)
    else:
        values = aggregate_by_code(label.agg, amounts, time_ms, owners, len(start))
    return LabelValues(values.retyped(label.type).null_unless(start.valid), start, first)


def column_label(label: Label, columns: Mapping[str, Column], start: Column) -> LabelValues:
    """Computes a label from the impression's own `columns`. A positive one happened at `start`."""
    assert label.of is not None
    values = evaluate(label.of, columns, len(start)).retyped(label.type).null_unless(start.valid)
    return LabelValues(values, start, start.null_unless(is_positive(values)))


def is_positive(values: Column) -> Bools:
    return values.valid & (values.values > 0)
