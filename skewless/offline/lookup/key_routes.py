"""The tasks that bring one source's rows and the questions about them together by key, and answer those.

A hot key's slice sees the rows of the slices before it as their merged state. Each task that routes rows
merges its share of a slice; one task a key then combines those states in order of time, and hands each slice
the state at its start. Pins decide row by row, so for pinned questions the earlier rows themselves are sent.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from skewless.offline.engines import (
    Emitted,
    HotKeys,
    Part,
    Piece,
    Span,
    carried,
    carrier,
    in_chunks,
    ints_of,
    is_whole,
    key_parts,
    rows_table,
    seen_from,
    split,
    table_rows,
    taken,
)
from skewless.offline.lookup.questions import HITS, Served, Topic
from skewless.pipelines.aggregation.groups import (
    GroupValues,
    group_engine,
    read_as_of,
    read_one_key,
    sort_rows,
)
from skewless.pipelines.aggregation.state import summaries_of
from skewless.pipelines.columns import BYTES, Column, from_arrow, key_columns
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Group, SourceRows, names_in

Reply = Callable[[str, Ints, Mapping[str, Column]], Emitted]

_COLD = -1
_MEASURED_QUESTIONS = 128


class Measured(NamedTuple):
    """About how many bytes of lists and text the answers of one slice will have."""

    size: float


class _Reader(NamedTuple):
    """Answers questions on a topic from one slice's `rows`, and the state of the slices before it."""

    topic: Topic
    rows: SourceRows
    earlier: Column | None

    def read(self, asks: pa.Table) -> GroupValues:
        question = self.topic.question(carried(asks))
        if self.earlier is None:
            return read_as_of(question.group, question.names, self.rows, *question[2:])
        return read_one_key(question.group, self.rows, question.time_ms, self.earlier)

    def send(self, reply: Reply, asks: pa.Table, reading: GroupValues) -> Emitted:
        yield Served.of(self.topic.question(carried(asks)), self.rows, reading)
        columns = {**reading.features, HITS: Column.bools(reading.hits)}
        yield from reply(self.topic.name, ints_of(asks, "ticket"), columns)


def columns_read(group: Group) -> list[str]:
    source = group.source
    if source.kind == "table":  # Any column may have to break a tie.
        return list(source.columns)
    summaries = summaries_of(group, group.features)
    exprs = (expr for summary in summaries for expr in (*summary.of, summary.where, summary.by))
    ids = source.id if any(summary.family.is_ordered for summary in summaries) else ()
    return [*group.key, *names_in(*exprs), *ids]


@dataclass(frozen=True)
class Route:
    """The topics of one source and key, whose rows are sent once. Slices go from `first_part` on.

    A task reserves at most `limit_bytes` for the answers that it is building.
    """

    topics: Sequence[Topic]
    hot: HotKeys
    parts: int
    first_part: int
    limit_bytes: int

    @property
    def carries_state(self) -> bool:
        return not self.topics[0].is_pinned and any(map(len, self.hot.cuts))

    def send_rows(self, rows: SourceRows) -> Emitted:
        first = self.topics[0]
        keys = key_columns(first.group.key, rows.columns, len(rows))
        names = dict.fromkeys(name for topic in self.topics for name in columns_read(topic.group))
        for part, slice, table in self._split(rows_table(rows, names), keys, rows.time_ms, keeps_nulls=False):
            yield Piece(part, _tag("rows", first, slice), table)
            later = range(slice + 1, self.hot.siblings(slice).stop) if slice != _COLD else ()
            if first.is_pinned:
                yield from (Piece(self._part_of(other), _tag("rows", first, other), table) for other in later)
            elif later:
                yield from self._merged(slice, table_rows(table))

    def send_asks(self, part: Part) -> Emitted:
        for topic in self.topics:
            if (asks := part.table(topic.name)) is not None:
                question = topic.question(carried(asks))
                for to, slice, table in self._split(asks, question.keys, question.time_ms, keeps_nulls=True):
                    yield Piece(to, _tag("asks", topic, slice), table)

    def carry(self, part: Part) -> Emitted:
        for topic in self.topics:
            for first in _slices_in(part, "merged", topic):
                shares = pa.concat_tables(part.tables(_tag("merged", topic, first)))
                slices, states = ints_of(shares, "slice"), from_arrow(shares["state"])
                engine, state = group_engine(topic.group), Column.nulls(BYTES, 1)
                for slice in self.hot.siblings(first)[:-1]:
                    own = states.take(np.flatnonzero(slices == slice))
                    state = engine.combine(Column.concat([state, own]), self.hot.end_ms(slice))
                    tag = _tag("earlier", topic, slice + 1)
                    yield Piece(self._part_of(slice + 1), tag, carrier({}, state=state))

    def answer(self, part: Part, reply: Reply) -> Emitted:
        for reader, asks in self._questions(part, self.topics):
            if asks is None:
                group_engine(reader.topic.group).check(reader.rows)
            else:
                yield from in_chunks(asks, reader.read, partial(reader.send, reply), self.limit_bytes)

    def measure(self, part: Part) -> Emitted:
        """Answers a few of the questions whose answers vary in size, to tell how large all will be."""
        for reader, asks in self._questions(part, self.varying_topics):
            if asks is not None:
                count = min(len(asks), _MEASURED_QUESTIONS)
                some = taken(asks, np.random.default_rng(part.number).choice(len(asks), count, replace=False))
                yield from in_chunks(
                    some, reader.read, partial(_measured, len(asks) / count), self.limit_bytes
                )

    @property
    def varying_topics(self) -> list[Topic]:
        """Those that have a feature of no fixed size."""
        return [t for t in self.topics if not all(spec.type.is_fixed for spec in t.group.features.values())]

    def _questions(self, part: Part, topics: Sequence[Topic]) -> Iterator[tuple[_Reader, pa.Table | None]]:
        """Those of each slice and topic."""
        first = self.topics[0]
        asked = (slice for topic in topics for slice in _slices_in(part, "asks", topic))
        for slice in sorted({*asked, *_slices_in(part, "rows", first)}) if topics else ():
            table = part.table(_tag("rows", first, slice))
            rows = SourceRows.empty(first.group.source) if table is None else table_rows(table)
            del table
            for topic in topics:
                asks, earlier = (part.table(_tag(kind, topic, slice)) for kind in ("asks", "earlier"))
                yield _Reader(topic, rows, None if earlier is None else from_arrow(earlier["state"])), asks

    def _part_of(self, slice: int) -> int:
        return (self.first_part + slice) % self.parts

    def _split(
        self, table: pa.Table, keys: Sequence[Column], time_ms: Ints, *, keeps_nulls: bool
    ) -> Iterator[tuple[int, int, pa.Table]]:
        """The rows by part and slice."""
        slices = self.hot.slices(keys, time_ms)
        codes = np.where(slices == _COLD, key_parts(keys, self.parts), self.parts + slices)
        if not keeps_nulls:
            codes[~is_whole(keys)] = -1
        for code, rows in split(table, codes):
            slice = max(code - self.parts, _COLD)
            yield (code if slice == _COLD else self._part_of(slice)), slice, rows

    def _merged(self, slice: int, rows: SourceRows) -> Emitted:
        first, end_ms = self.hot.siblings(slice).start, self.hot.end_ms(slice)
        for topic in self.topics:
            if not (in_reach := seen_from(Span(end_ms), topic.group).holds(rows.time_ms)).any():
                continue
            arranged = sort_rows(rows, np.where(in_reach, 0, -1), 1)
            state = group_engine(topic.group).merge(Column.nulls(BYTES, 1), arranged, end_ms)
            share = carrier({}, slice=np.array([slice]), state=state)
            yield Piece(self._part_of(first), _tag("merged", topic, first), share)


def _measured(scale: float, asks: pa.Table, reading: GroupValues) -> Emitted:
    return [Measured(scale * sum(column.variable_bytes for column in reading.features.values()))]


def _tag(kind: str, topic: Topic, slice: int | str) -> str:
    return f"{kind}/{topic.name}/{slice}"


def _slices_in(part: Part, kind: str, topic: Topic) -> list[int]:
    prefix = _tag(kind, topic, "")
    return [int(tag.removeprefix(prefix)) for tag in part.tags if tag.startswith(prefix)]
