"""Summarizes the rows of one part of an input. A summary holds times, counts and hashes, and no values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from skewless.offline.engines import FOREVER_MS, Span, concat_rows, take_rows
from skewless.offline.index.cache import Arrays
from skewless.offline.index.readings import Reading, number_of
from skewless.pipelines.columns import NO_INTS, STRING, Column, hash_text, sort_order
from skewless.pipelines.intake import RawBatch
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.joins import REQUEST_ID
from skewless.pipelines.joins.completeness import MINUTE_MS, Activity
from skewless.pipelines.specs import DAY_MS, Source, SourceRows

EntryKind = Literal["outline", "minutes", "activity", "ids", "id rows"]
PartSummary = dict[EntryKind, Arrays]
"""A part's entries. `ids` are the sorted hashes of its request ids, and `id rows` the minutes of those."""


class Outline(NamedTuple):
    """What decides whether a job reads a part. Its rows lie within `times`, and arrive within `arrivals`.

    Every job reads a part that `is_faulty`, since the times of its bad rows are unknown. `rows` is about
    how many good ones it has, or 0 if that is not known.
    """

    times: Span
    arrivals: Span
    layout: int
    rows: int = 0
    is_faulty: bool = False

    def to_array(self) -> Ints:
        return np.array([*self.times, *self.arrivals, self.layout, self.rows, self.is_faulty], np.int64)

    @staticmethod
    def from_array(array: Ints) -> Outline:
        numbers = array.tolist()
        return Outline(Span(*numbers[:2]), Span(*numbers[2:4]), numbers[4], numbers[5], bool(numbers[6]))


class Minutes(NamedTuple):
    """Has an entry for the rows of each minute that arrived on one day. `digest` is the sum of their hashes.

    `id_digest` is that of their `id_hashes`. A sum does not depend on the order of the rows, or on how they
    are divided among files.
    """

    first_ms: Ints
    last_ms: Ints
    first_arrival_ms: Ints
    last_arrival_ms: Ints
    digest: Ints
    id_digest: Ints
    rows: Ints

    @staticmethod
    def total(parts: Iterable[Minutes]) -> Minutes:
        whole = concat_rows([Minutes(*[NO_INTS] * 7), *parts])
        order, starts = sorted_runs(whole.first_ms // MINUTE_MS, whole.first_arrival_ms // DAY_MS)
        merges = (np.minimum, np.maximum, np.minimum, np.maximum, np.add, np.add, np.add)
        return Minutes(*(merge.reduceat(of[order], starts) for merge, of in zip(merges, whole, strict=True)))

    def where(self, keep: Bools) -> Minutes:
        return take_rows(self, np.flatnonzero(keep))

    def happened_in(self, span: Span) -> Bools:
        return (self.first_ms <= span.last_ms) & (self.last_ms >= span.first_ms)

    def arrived_in(self, span: Span) -> Bools:
        return (self.first_arrival_ms <= span.last_ms) & (self.last_arrival_ms >= span.first_ms)

    @property
    def times(self) -> Span:
        return Span.of(np.append(self.first_ms, self.last_ms))

    @property
    def arrivals(self) -> Span:
        return Span.of(np.append(self.first_arrival_ms, self.last_arrival_ms))


def sorted_runs(*keys: Ints) -> tuple[Ints, Ints]:
    """Returns the order that sorts rows by these keys, and where each run of equal keys starts in it."""
    order = sort_order([Column.ints(key) for key in keys])
    is_first = np.arange(len(order)) == 0
    for key in keys:
        is_first[1:] |= np.diff(key[order]) != 0
    return order, np.flatnonzero(is_first)


def summarize(reading: Reading, batches: Iterable[RawBatch], now_ms: int, span: Span) -> PartSummary:
    """Summarizes the rows in `span`, a batch at a time. The activity is that of the rows arrived by now."""
    leaf, summaries, layouts = reading.spec.leaf, [], set()
    assert leaf is not None
    rows, has_bad_rows, is_refused = 0, False, False
    for seen in map(reading.observe, batches):
        inside = np.flatnonzero(span.holds(seen.rows.time_ms))
        summaries.append(
            _summary_of(leaf, seen.rows.take(inside), [seen.hashes[inside], seen.id_hashes[inside]], now_ms)
        )
        layouts.add(seen.layout)
        rows += len(inside)
        has_bad_rows, is_refused = has_bad_rows or seen.has_bad_rows, is_refused or seen.is_refused
    whole = joined_summaries(summaries)
    minutes, layout = Minutes(*whole["minutes"]), number_of(str(sorted(layouts)))
    is_faulty = is_refused or (has_bad_rows and not len(minutes.digest))
    return whole | {"outline": [Outline(minutes.times, minutes.arrivals, layout, rows, is_faulty).to_array()]}


def joined_summaries(summaries: Sequence[PartSummary]) -> PartSummary:
    """Returns the summary of all of these rows, without an outline."""
    activities = [_activity_of(one["activity"]) for one in summaries]
    holds_in = Span(
        max((span.first_ms for _, span in activities), default=-FOREVER_MS),
        min((span.last_ms for _, span in activities), default=FOREVER_MS),
    )
    ids = concat_rows([[NO_INTS, NO_INTS], *([*one["ids"], *one["id rows"]] for one in summaries)])
    return {
        "minutes": Minutes.total(Minutes(*one["minutes"]) for one in summaries),
        "activity": _activity_entry(Activity.total(activity for activity, _ in activities), holds_in),
        **_id_entries(*ids),
    }


def activity_at(entry: Arrays, now_ms: int) -> Activity | None:
    """Returns the activity in a part's entry, or None if other rows have arrived by now than by then."""
    activity, holds_in = _activity_of(entry)
    return activity if holds_in.first_ms <= now_ms <= holds_in.last_ms else None


def _summary_of(leaf: Source, rows: SourceRows, hashes: Arrays, now_ms: int) -> PartSummary:
    time_ms, arrival_ms, (digest, id_digest) = rows.time_ms, rows.arrival_ms, hashes
    holds_in = Span(
        int(arrival_ms[arrival_ms <= now_ms].max(initial=-FOREVER_MS)),
        int(arrival_ms[arrival_ms > now_ms].min(initial=FOREVER_MS)) - 1,
    )
    ids = rows.columns.get(REQUEST_ID) or Column.nulls(STRING, len(rows))
    return {
        "minutes": Minutes.total(
            [Minutes(time_ms, time_ms, arrival_ms, arrival_ms, digest, id_digest, np.ones_like(time_ms))]
        ),
        "activity": _activity_entry(Activity.of(leaf, rows, now_ms), holds_in),
        **_id_entries(hash_text(ids)[ids.valid], time_ms[ids.valid] // MINUTE_MS),
    }


def _activity_entry(activity: Activity, holds_in: Span) -> Arrays:
    """The activity is the same at any time in `holds_in`, as no row arrives in between."""
    ends_ms = np.array([activity.arrived_ms, *holds_in])
    return [activity.first_ms, activity.last_ms, activity.rows, activity.lags, ends_ms]


def _activity_of(entry: Arrays) -> tuple[Activity, Span]:
    first_ms, last_ms, rows, lags, ends_ms = entry
    return Activity(first_ms, last_ms, rows, int(ends_ms[0]), lags), Span(*ends_ms[1:].tolist())


def _id_entries(ids: Ints, minutes: Ints) -> PartSummary:
    order, starts = sorted_runs(ids, minutes)
    return {"ids": [ids[order[starts]]], "id rows": [minutes[order[starts]]]}
