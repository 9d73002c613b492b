"""Attributes label events to the joined impressions, one label after another.

The events of a label that matches on `request_id` go to the partitions that have those impressions already.
For any other label, impressions and events meet in a shuffle of their own. There a hot value of the match is
cut at times when one of its windows opens. An event counts for the window that opened last, so it finds that
one in its own slice, and nothing is carried from slice to slice.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from skewless.offline.engines import (
    Emitted,
    HotKeys,
    Partitioned,
    RowSample,
    Span,
    TaskInput,
    Ticketed,
    add_up,
    key_partitions,
    new_tag,
    received_answers,
    scatter,
    send_answers,
    slice_limit,
    take_rows,
    work_bytes,
)
from skewless.offline.lookup import JoinSide, SourceScan, why_no_match
from skewless.offline.samples.counts import LabelCounts
from skewless.offline.samples.joined import JoinedImpressions
from skewless.pipelines.columns import TIMESTAMP, Column, sort_order
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins import (
    REQUEST_ID,
    LabelValues,
    column_label,
    event_label,
    match_columns,
    with_text_request_id,
)
from skewless.pipelines.specs import Label, Scene, Source, SourceRows, names_in

Labels = dict[str, LabelValues]
_EVENTS, _WINDOWS = "events", "windows"


class _Windows(NamedTuple):
    """The impressions' side of a label: the columns that it matches on, and when each window opens.

    Of impressions that are tied in time, an event counts for the last in the order of `ties`.
    """

    keys: dict[str, Column]
    start: Column
    ties: list[Column]


@dataclass(frozen=True)
class _Attributed:
    """A task's count of the events that it saw, and of those that counted for an impression."""

    events: int
    matched: int


class LabelJoin:
    """Holds the `values` of some labels for the joined impressions. `scans` has their sources, by name."""

    def __init__(
        self,
        scene: Scene,
        labels: Mapping[str, Label],
        joined: Partitioned[JoinedImpressions],
        scans: Mapping[str, Sequence[SourceScan]],
        span: Span,
    ) -> None:
        self._scene, self._labels, self._joined, self._scans, self._span = scene, labels, joined, scans, span
        self._by_request: dict[str, Partitioned[SourceRows]] = {}
        self.values: Partitioned[Labels] = joined.map(lambda _: {})
        for name, label in labels.items():
            self.values = self.values.combine(self._attribute(label), partial(_with_label, name))

    def warnings(self, counts: Mapping[str, LabelCounts]) -> Iterator[str]:
        """Warns of each label that never happened, and says why."""
        for name, label in self._labels.items():
            if label.source is None and not counts[name].happened:
                yield f"label {name!r} is positive for no impression"
            elif label.source is not None and not counts[name].matched:
                cause = self._why_unmatched(label, label.source, counts[name])
                yield f"label {name!r} matched no event: {cause}"

    def _attribute(self, label: Label) -> Partitioned[LabelValues]:
        if label.source is None:
            return self._joined.combine(self.values, partial(_from_own_columns, label))
        if REQUEST_ID not in match_columns(self._scene, label) and not self._joined.engine.in_memory:
            return self._attribute_in_shuffle(label, label.source)
        return self._windows(label).combine(
            self._events_by_request(label.source),
            lambda own, events: event_label(label, own.keys, own.start, events),
        )

    def _windows(self, label: Label, *, with_ties: bool = False) -> Partitioned[_Windows]:
        return self._joined.combine(self.values, partial(_windows, label, with_ties))

    def _events(self, source: Source) -> list[Partitioned[SourceRows]]:
        return [
            scan.within(self._span).map(partial(_label_events, source)) for scan in self._scans[source.name]
        ]

    def _events_by_request(self, source: Source) -> Partitioned[SourceRows]:
        if source.name not in self._by_request:
            tag, partitions = new_tag(), self._joined.partitions

            def send(_: int, events: SourceRows) -> Emitted:
                ids = events.columns.get(REQUEST_ID) or Column.ints(events.time_ms)
                return scatter(events, key_partitions([ids], partitions), tag)

            sent = [events.shuffle(send, partitions) for events in self._events(source)]
            self._by_request[source.name] = Partitioned(
                self._joined.engine, sent, lambda inputs: inputs.rows(tag, _no_events(source))
            )
        return self._by_request[source.name]

    def _attribute_in_shuffle(self, label: Label, source: Source) -> Partitioned[LabelValues]:
        engine, scene = self._joined.engine, self._scene
        windows, samples = self._windows(label, with_ties=True).map(lambda own: (own, _sample(own))).persist()
        rows = sum(scan.count for scan in self._scans[source.name]) + sum(sample.rows for sample in samples)
        partitions = engine.partitions_for(
            rows * work_bytes([*source.types.values(), *scene.columns.values()])
        )
        hot = HotKeys.among(samples, slice_limit(sum(sample.rows for sample in samples), partitions))
        join = _ShuffledJoin(label, source, match_columns(scene, label), hot, partitions, new_tag())
        sent = [events.shuffle(join.send_events, partitions) for events in self._events(source)]
        sent.append(windows.shuffle(join.send_windows, partitions))
        answers = engine.step(sent, join.answer, windows.partitions)
        received = Partitioned(engine, [answers], partial(join.receive, add_up(answers.notes(_Attributed))))
        return windows.combine(received, lambda own, values: replace(values, start=own.start))

    def _why_unmatched(self, label: Label, source: Source, counts: LabelCounts) -> str:
        if not counts.events and any(scan.count for scan in self._scans[source.name]):
            return f"its `where` holds for no row of source {source.name!r}"
        if not counts.started:
            return f"it runs after {label.after!r}, which never happened"
        names = match_columns(self._scene, label)
        events = [
            rows.map(lambda own: JoinSide.at([own.columns[name] for name in names], own.time_ms))
            for rows in self._events(source)
        ]
        return why_no_match(source.name, events, self._windows(label).map(_opened))


@dataclass(frozen=True)
class _ShuffledJoin:
    """The tasks of a label that has a shuffle of its own."""

    label: Label
    source: Source
    match: Sequence[str]
    hot: HotKeys
    partitions: int
    tag: str

    def send_events(self, _: int, events: SourceRows) -> Emitted:
        keys, times = (
            [events.columns[name] for name in self.match],
            Column.ints(events.time_ms + self.label.early_ms),
        )
        return scatter(events, self._destinations(keys, times), _EVENTS)

    def send_windows(self, number: int, windows: _Windows) -> Emitted:
        destinations = self._destinations(list(windows.keys.values()), windows.start)
        return scatter(Ticketed.of(number, windows, len(destinations)), destinations, _WINDOWS)

    def answer(self, inputs: TaskInput) -> Emitted:
        events = inputs.rows(_EVENTS, none := _no_events(self.source))
        no_windows = _Windows(
            {name: none.columns[name] for name in self.match}, Column.ints(none.time_ms), []
        )
        asked = inputs.rows(_WINDOWS, Ticketed(none.time_ms, no_windows))
        order = sort_order([*asked.rows.ties, Column.ints(asked.tickets)])
        found = event_label(
            self.label, take_rows(asked.rows.keys, order), asked.rows.start.take(order), events
        )
        yield _Attributed(found.events, found.matched)
        yield from send_answers(self.tag, asked.tickets[order], [found.values, found.first])

    def receive(self, total: _Attributed, inputs: TaskInput) -> LabelValues:
        """The events were counted where they were attributed, so the first partition reports them for all."""
        nothing = [Column.nulls(self.label.type, 0), Column.nulls(TIMESTAMP, 0)]
        values, first = received_answers(inputs, self.tag, nothing)
        return LabelValues(values, first, first, **({} if inputs.number else vars(total)))

    def _destinations(self, keys: Sequence[Column], times: Column) -> Ints:
        """A window that never opens matches nothing, so it may go anywhere."""
        slices = self.hot.slices(keys, times.values)
        destinations = np.where(slices < 0, key_partitions(keys, self.partitions), slices)
        return np.where(times.valid, destinations, np.arange(len(slices))) % self.partitions


def _with_label(name: str, earlier: Labels, values: LabelValues) -> Labels:
    return {**earlier, name: values}


def _start(label: Label, joined: JoinedImpressions, earlier: Labels) -> Column:
    return Column.ints(joined.time_ms, type=TIMESTAMP) if label.after is None else earlier[label.after].first


def _from_own_columns(label: Label, joined: JoinedImpressions, earlier: Labels) -> LabelValues:
    own = {name: joined.log.rows.columns[name].take(joined.shown) for name in names_in(label.of)}
    return column_label(label, own, _start(label, joined, earlier))


def _windows(label: Label, with_ties: bool, joined: JoinedImpressions, earlier: Labels) -> _Windows:
    keys = {name: joined.column(name, joined.shown) for name in match_columns(joined.scene, label)}
    ties = [*joined.identity, Column.ints(joined.time_ms)] if with_ties else []
    return _Windows(keys, _start(label, joined, earlier), ties)


def _opened(windows: _Windows) -> JoinSide:
    return take_rows(
        JoinSide.at(list(windows.keys.values()), windows.start.values), np.flatnonzero(windows.start.valid)
    )


def _sample(windows: _Windows) -> RowSample:
    return RowSample.of(*_opened(windows)[:2])


def _label_events(source: Source, rows: SourceRows) -> SourceRows:
    """Returns the rows of a member of the source with the columns that all of its members share."""
    return with_text_request_id(replace(rows, columns={name: rows.columns[name] for name in source.columns}))


def _no_events(source: Source) -> SourceRows:
    return with_text_request_id(SourceRows.empty(source))
