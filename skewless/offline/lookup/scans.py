"""A job's sources, typed by tasks and held in shuffles. Only tallies and samples reach the driver."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from skewless.errors import InputError
from skewless.feature_defs.plan import Plan
from skewless.files import Place, write_text
from skewless.offline.engines import (
    Emitted,
    Engine,
    Part,
    Piece,
    Sample,
    Shuffle,
    Span,
    SplitInput,
    Wanted,
    key_parts,
    open_input,
    rows_table,
    sample_rows,
    scatter,
    table_rows,
    work_bytes,
)
from skewless.offline.lookup.history import History, bad_rows_warning
from skewless.pipelines.formats.state_folder import quarantine_lines
from skewless.pipelines.intake import (
    BAD_ROWS_SHOWN,
    RawBatch,
    TypedBatch,
    combine_history,
    deduplicated,
    has_repeats,
    paths_read,
    table_keys,
    type_batch,
)
from skewless.pipelines.specs import Source, SourceRows

_TAG = "rows"


class _Read(NamedTuple):
    """What one batch gave, with only its first bad rows and the good rows at either end of its time."""

    account: TypedBatch
    table: pa.Table


@dataclass(frozen=True)
class Held:
    """The rows of one source that a job needs. Where they may repeat, rows with one id share a part."""

    leaf: Source
    span: Span
    shuffle: Shuffle
    may_repeat: bool

    @property
    def samples(self) -> list[Sample]:
        return self.shuffle.notes(Sample)

    @property
    def rows(self) -> int:
        return sum(sample.rows for sample in self.samples)

    def routed(
        self, engine: Engine, route: Callable[[SourceRows], Emitted], parts: int, *, repeats: bool = False
    ) -> Shuffle:
        """Runs `route` on the rows that count, or, with `repeats`, on all that were read."""
        leaf, span, dedupes = self.leaf, self.span, self.may_repeat and not repeats

        def task(part: Part) -> Emitted:
            if (table := part.table(_TAG)) is not None:
                rows = table_rows(table)
                del table
                yield from route(_within(deduplicated(leaf, rows), span) if dedupes else rows)

        return engine.step([self.shuffle], task, parts)


class Sources:
    """`tables` stand in for the sources' paths, as in `History`.

    Which event of an id is the first can hang on any earlier one, so a source with an `id` is read from its
    start, unless `repeats_within_ms` says how far an id's events lie apart at most.
    """

    def __init__(
        self,
        engine: Engine,
        plan: Plan,
        tables: Mapping[str, object] | None = None,
        quarantine: Place | None = None,
        repeats_within_ms: int | None = None,
    ) -> None:
        History(plan, tables)  # Refuses a name that is not a leaf's.
        self.engine, self.plan, self.repeats_within_ms = engine, plan, repeats_within_ms
        self._tables, self._quarantine = dict(tables or {}), quarantine and quarantine.absolute
        self._older: Sequence[Plan] = ()
        self.bad_rows: dict[str, int] = {}
        self.warnings: list[str] = []

    def allow_for(self, older: Sequence[Plan]) -> None:
        """As in `History`."""
        self._older = older

    def under(self, plan: Plan) -> Sources:
        """The same files and tables, read as another plan declares them."""
        tables = {name: table for name, table in self._tables.items() if name in plan.locations}
        return Sources(
            self.engine, replace(plan, locations={**plan.locations, **self.plan.locations}), tables
        )

    def hold(self, leaf: Source, span: Span, sampled: Collection[str] = ()) -> Held:
        """`sampled` names the columns that the samples have."""
        leaf = self._history(self._tables).lenient(leaf)
        may_repeat, read_span = has_repeats(leaf), self.read_span(leaf, span)
        source, row_bytes = self.input_of(leaf, read_span), work_bytes(leaf.types.values())
        parts = self.engine.parts_for(source.rows * row_bytes)
        allowed = self.plan.locations[leaf.name].max_bad_rows
        quarantine = self._quarantine / leaf.name if self._quarantine else None
        if quarantine:
            quarantine.remove()
        deal = Dealer(leaf, span, read_span, may_repeat, tuple(sampled), parts)
        shuffle = source.scan(partial(_typed, deal, quarantine if allowed else None), parts)
        self._account_for(leaf, shuffle.notes(_Read), allowed, quarantine)
        return Held(leaf, span, shuffle, may_repeat)

    def has(self, leaf: Source) -> bool:
        return self._history(self._tables).has(leaf)

    def read_span(self, leaf: Source, span: Span) -> Span:
        """The times of the rows that decide which of those in `span` are repeats."""
        apart_ms = self.repeats_within_ms
        return span.widened(apart_ms, apart_ms if leaf.arrival else 0) if has_repeats(leaf) else span

    def is_small_table(self, source: Source) -> bool:
        try:
            inputs = (self.input_of(leaf, Span()) for leaf in source.leaves)
            return source.kind == "table" and sum(i.rows for i in inputs) < self.engine.broadcast_rows
        except InputError:  # It is raised again if the job turns out to need this source.
            return False

    def whole(self, source: Source) -> SourceRows:
        """The rows that count, in this process."""
        tables = dict(self._tables)
        for leaf in source.leaves:
            given = tables.get(leaf.name, self.plan.locations[leaf.name].paths)
            if frame := self.engine.frame(given, _wanted(leaf, Span())):
                tables[leaf.name] = frame.collected()
        history = self._history(tables)
        rows = history.rows(source)
        self.bad_rows |= history.bad_rows
        self.warnings += history.warnings
        return rows

    def _history(self, tables: Mapping[str, object]) -> History:
        history = History(self.plan, tables, self._quarantine)
        history.allow_for(self._older)
        return history

    def input_of(self, leaf: Source, span: Span) -> SplitInput:
        location = self.plan.locations[leaf.name]
        if not self.has(leaf):
            raise InputError(f"source {leaf.name!r} has no `path`, and this job needs its history")
        return open_input(self.engine, self._tables.get(leaf.name), location, _wanted(leaf, span))

    def _account_for(
        self, leaf: Source, reads: list[_Read], allowed: float, quarantine: Place | None
    ) -> None:
        accounts = [replace(read.account, rows=table_rows(read.table)) for read in reads]
        judged = combine_history(leaf, accounts, allowed, table_keys(leaf, self.plan.groups.values()))
        self.warnings += judged.warnings
        if judged.bad:
            self.bad_rows[leaf.name] = count = sum(account.bad_count for account in accounts)
            self.warnings.append(bad_rows_warning(leaf.name, count, judged.bad[0], quarantine))


class Dealer(NamedTuple):
    """Sends a task's rows into the shuffle of a `Held`."""

    leaf: Source
    span: Span
    read_span: Span
    by_id: bool
    sampled: tuple[str, ...]
    parts: int

    def __call__(self, number: int, rows: SourceRows) -> Emitted:
        rows = _within(rows, self.read_span)
        needed = _within(rows, self.span)
        yield sample_rows({name: needed.columns[name] for name in self.sampled}, needed.time_ms, number)
        if self.by_id:
            ids = [rows.columns[name] for name in self.leaf.id]
            yield from scatter(rows_table(rows), key_parts(ids, self.parts), _TAG)
        elif len(rows):
            yield Piece(number % self.parts, _TAG, rows_table(rows))


def _wanted(leaf: Source, span: Span) -> Wanted:
    return Wanted(paths_read(leaf), work_bytes(leaf.types.values()), leaf=leaf, span=span)


def _within(rows: SourceRows, span: Span) -> SourceRows:
    inside = span.holds(rows.time_ms)
    return rows if inside.all() else rows.take(np.flatnonzero(inside))


def _typed(deal: Dealer, quarantine: Place | None, split: int, batches: Iterator[RawBatch]) -> Emitted:
    leaf = deal.leaf
    for number, batch in enumerate(batches):
        part = type_batch(leaf, batch)
        bad = list(part.bad if quarantine else islice(part.bad, BAD_ROWS_SHOWN))
        if bad and quarantine:
            write_text(quarantine_lines(leaf.name, bad), quarantine / f"{split:05d}-{number:05d}.jsonl")
        time_ms = part.rows.time_ms
        ends = part.rows.take(
            np.array([time_ms.argmin(), time_ms.argmax()] if len(time_ms) else [], np.int64)
        )
        account = replace(part, rows=SourceRows.empty(leaf), bad=bad[:BAD_ROWS_SHOWN])
        yield _Read(account, rows_table(ends))
        yield from deal(split + number, part.rows)
