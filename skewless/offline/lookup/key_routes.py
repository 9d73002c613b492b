"""The tasks that bring a source's rows and the keys that are looked up together, and compute the features.

A hot key is cut by time into slices, and a slice sees the rows of the slices before it as their merged state:

1. Each task that routes rows merges its share of a slice.
2. One task for each hot key combines those states in order of time.
3. Each slice is sent the state at its start.

A pin decides row by row what is seen. So for pinned keys the earlier rows themselves are sent.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skewless.offline.engines import (
    Emitted,
    HotKeys,
    Piece,
    Span,
    TaskInput,
    Ticketed,
    answer_in_chunks,
    has_no_null,
    key_partitions,
    send_answers,
    split_rows,
    take_rows,
)
from skewless.offline.lookup.point_in_time import KeyTimes
from skewless.pipelines.aggregation.groups import (
    GroupValues,
    group_engine,
    read_as_of,
    read_one_key,
    sort_rows,
)
from skewless.pipelines.aggregation.state import extent_of, summaries_of
from skewless.pipelines.columns import BYTES, Column, key_columns
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Aggregation, Group, SourceRows, names_in

_COLD = -1
_MEASURED_KEYS = 128


class Found(NamedTuple):
    """The features of some keys, and whether a row counted for each."""

    features: dict[str, Column]
    hits: Bools


class Capped(NamedTuple):
    """A task's note of how many values a cap made null in the level's read with this number."""

    read: int
    counts: dict[str, int]


class AnswerSize(NamedTuple):
    """A task's estimate of the bytes of lists and text in the values of one slice."""

    size: float


class _MergedShare(NamedTuple):
    slices: Ints
    states: Column


def visible_span(requests: Span, group: Group) -> Span:
    """Returns the times of all rows that can count for the group in requests at these times."""
    if group.source.is_timeless:
        return Span()
    if group.source.kind == "table":
        return requests.widened(group.ttl_ms, 0)
    extents = [extent_of(spec) for spec in group.features.values() if isinstance(spec, Aggregation)]
    reaches = [[(window.length_ms or 0) + window.step_ms for window in extent] for extent in extents]
    return requests.widened(max(map(min, reaches)) if all(reaches) else None, 0)


def columns_read(group: Group) -> list[str]:
    source = group.source
    if source.kind == "table":  # Any column may have to break a tie.
        return list(source.columns)
    summaries = summaries_of(group, group.features)
    exprs = (expr for summary in summaries for expr in (*summary.of, summary.where, summary.by))
    ids = source.id if any(summary.family.is_ordered for summary in summaries) else ()
    return [*group.key, *names_in(*exprs), *ids]


@dataclass(frozen=True)
class KeyRoute:
    """Serves the groups that have one source and key, so that their rows are sent once.

    `groups` are by their number in the level, and have only the features that are read. The slices of hot
    keys go to the partitions from `first_partition` on. A task reserves at most `limit_bytes` for its
    answers.
    """

    groups: Mapping[int, Group]
    is_pinned: bool
    hot: HotKeys
    partitions: int
    first_partition: int
    limit_bytes: int

    @property
    def carries_state(self) -> bool:
        return not self.is_pinned and any(map(len, self.hot.cuts))

    @property
    def varying_reads(self) -> list[int]:
        """The reads that have a feature of no fixed size."""
        return [
            n for n, group in self.groups.items() if not all(f.type.is_fixed for f in group.features.values())
        ]

    def send_rows(self, rows: SourceRows) -> Emitted:
        first = min(self.groups)
        keys = key_columns(self.groups[first].key, rows.columns, len(rows))
        needed = {name: rows.columns[name] for group in self.groups.values() for name in columns_read(group)}
        for partition, slice, own in self._split(
            replace(rows, columns=needed), keys, rows.time_ms, keeps_nulls=False
        ):
            yield Piece(partition, _tag("rows", first, slice), own)
            later = range(slice + 1, self.hot.siblings(slice).stop) if slice != _COLD else ()
            if self.is_pinned:
                yield from (
                    Piece(self._partition_of(other), _tag("rows", first, other), own) for other in later
                )
            elif later:
                yield from self._merge(slice, own)

    def send_keys(self, number: int, level: Sequence[KeyTimes]) -> Emitted:
        for read in self.groups:
            own = level[read]
            ticketed = Ticketed.of(number, own, len(own.time_ms))
            for partition, slice, keys in self._split(ticketed, own.keys, own.time_ms, keeps_nulls=True):
                yield Piece(partition, _tag("keys", read, slice), keys)

    def carry(self, inputs: TaskInput) -> Emitted:
        """Sends each slice of a hot key the merged state of the slices before it."""
        for read, group in self.groups.items():
            for first in _slices_in(inputs, "merged", read):
                shares, state = inputs.rows(_tag("merged", read, first)), Column.nulls(BYTES, 1)
                for slice in self.hot.siblings(first)[:-1]:
                    own = shares.states.take(np.flatnonzero(shares.slices == slice))
                    state = group_engine(group).combine(Column.concat([state, own]), self.hot.end_ms(slice))
                    yield Piece(self._partition_of(slice + 1), _tag("earlier", read, slice + 1), state)

    def answer(self, inputs: TaskInput, tag: str) -> Emitted:
        """Sends the values back under `tag` and the number of their read."""
        for read, rows, earlier, keys in self._slices(inputs, list(self.groups)):
            if keys is None:
                group_engine(self.groups[read]).check(rows)
            else:
                compute, reply = partial(_read, self.groups[read], rows, earlier), partial(_reply, tag, read)
                yield from answer_in_chunks(keys, compute, reply, self.limit_bytes)

    def measure(self, inputs: TaskInput) -> Emitted:
        """Computes a few of the values that vary in size, to tell how large all of them will be."""
        for read, rows, earlier, keys in self._slices(inputs, self.varying_reads):
            if keys is not None:
                count = min(total := len(keys.tickets), _MEASURED_KEYS)
                some = take_rows(
                    keys, np.random.default_rng(inputs.number).choice(total, count, replace=False)
                )
                compute = partial(_read, self.groups[read], rows, earlier)
                yield from answer_in_chunks(some, compute, partial(_size, total / count), self.limit_bytes)

    def _slices(
        self, inputs: TaskInput, reads: Sequence[int]
    ) -> Iterator[tuple[int, SourceRows, Column | None, Ticketed | None]]:
        """Yields, for each slice and read, its rows, the state before them and the keys to look up."""
        first = min(self.groups)
        asked = (slice for read in reads for slice in _slices_in(inputs, "keys", read))
        for slice in sorted({*asked, *_slices_in(inputs, "rows", first)}) if reads else ():
            rows = inputs.rows(_tag("rows", first, slice), SourceRows.empty(self.groups[first].source))
            for read in reads:
                yield (
                    read,
                    rows,
                    inputs.rows(_tag("earlier", read, slice)),
                    inputs.rows(_tag("keys", read, slice)),
                )

    def _partition_of(self, slice: int) -> int:
        return (self.first_partition + slice) % self.partitions

    def _split(
        self, batch: object, keys: Sequence[Column], time_ms: Ints, *, keeps_nulls: bool
    ) -> Iterator[tuple[int, int, Any]]:
        """Yields the rows of each partition and slice."""
        slices = self.hot.slices(keys, time_ms)
        codes = np.where(slices == _COLD, key_partitions(keys, self.partitions), self.partitions + slices)
        if not keeps_nulls:
            codes[~has_no_null(keys)] = -1
        for code, rows in split_rows(batch, codes):
            slice = max(code - self.partitions, _COLD)
            yield (code if slice == _COLD else self._partition_of(slice)), slice, rows

    def _merge(self, slice: int, rows: SourceRows) -> Emitted:
        first, end_ms = self.hot.siblings(slice).start, self.hot.end_ms(slice)
        for read, group in self.groups.items():
            if (in_reach := visible_span(Span(end_ms), group).holds(rows.time_ms)).any():
                ordered = sort_rows(rows, np.where(in_reach, 0, -1), 1)
                state = group_engine(group).merge(Column.nulls(BYTES, 1), ordered, end_ms)
                yield Piece(
                    self._partition_of(first),
                    _tag("merged", read, first),
                    _MergedShare(np.array([slice]), state),
                )


def _read(group: Group, rows: SourceRows, earlier: Column | None, keys: KeyTimes) -> GroupValues:
    if earlier is None:
        return read_as_of(group, tuple(group.features), rows, *keys)
    return read_one_key(group, rows, keys.time_ms, earlier)


def _reply(tag: str, read: int, tickets: Ints, values: GroupValues) -> Emitted:
    if values.capped:
        yield Capped(read, values.capped)
    yield from send_answers(f"{tag}/{read}", tickets, Found(values.features, values.hits))


def _size(scale: float, tickets: Ints, values: GroupValues) -> Emitted:
    return [AnswerSize(scale * sum(column.variable_bytes for column in values.features.values()))]


def _tag(kind: str, read: int, slice: int | str) -> str:
    return f"{kind}/{read}/{slice}"


def _slices_in(inputs: TaskInput, kind: str, read: int) -> list[int]:
    prefix = _tag(kind, read, "")
    return [int(tag.removeprefix(prefix)) for tag in inputs.tags if tag.startswith(prefix)]
