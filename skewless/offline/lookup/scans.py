"""A source's typed rows, spread over partitions. The driver has only a sample of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np

from skewless.offline.engines import (
    Emitted,
    Engine,
    Partitioned,
    Piece,
    RowSample,
    Shuffle,
    Span,
    key_partitions,
    scatter,
)
from skewless.offline.snapshots import Snapshot
from skewless.pipelines.intake import deduplicated, has_repeats
from skewless.pipelines.specs import Source, SourceRows

_TAG = "scanned"


@dataclass(frozen=True)
class SourceScan:
    """Holds all rows of a leaf in `span`, and perhaps others. Rows that could repeat share a partition.

    `samples` have the times of some rows, and the columns that are `sampled`.

    For a source of snapshots, `span` has the times of requests, and the rows are the changes that those can
    see. They start with all rows of the first of its `snapshots`.
    """

    leaf: Source
    span: Span
    sampled: frozenset[str]
    samples: Sequence[RowSample]
    with_repeats: Partitioned[SourceRows]
    may_repeat: bool
    snapshots: Sequence[Snapshot] = ()

    @property
    def count(self) -> int:
        """The number of rows, repeats included."""
        return sum(sample.rows for sample in self.samples)

    @cached_property
    def rows(self) -> Partitioned[SourceRows]:
        """The rows without the events that repeat another."""
        return (
            self.with_repeats.map(partial(deduplicated, self.leaf)) if self.may_repeat else self.with_repeats
        )

    def within(self, span: Span, *, repeats: bool = False) -> Partitioned[SourceRows]:
        span = span.widened(None, 0) if self.leaf.snapshots else span  # An old row may be unchanged since.
        return (self.with_repeats if repeats else self.rows).map(partial(rows_within, span))


class RowSender(Protocol):
    """Takes the typed rows of each batch that a task reads of `leaf`, with the batch's number."""

    @property
    def leaf(self) -> Source: ...

    def send(self, number: int, rows: SourceRows, /) -> Emitted: ...


class ScanWriter(NamedTuple):
    """Sends tasks' rows into the shuffle of a `SourceScan`. It keeps those in `kept`, and samples `span`."""

    leaf: Source
    span: Span
    kept: Span
    sampled: frozenset[str]
    partitions: int
    may_repeat: bool

    @staticmethod
    def of(leaf: Source, span: Span, kept: Span, sampled: frozenset[str], partitions: int) -> "ScanWriter":
        return ScanWriter(leaf, span, kept, sampled, partitions, has_repeats(leaf))

    def send(self, number: int, rows: SourceRows) -> Emitted:
        rows = rows_within(self.kept, rows)
        needed = rows if self.span == self.kept else rows_within(self.span, rows)
        yield RowSample.of({name: needed.columns[name] for name in self.sampled}, needed.time_ms, number)
        if self.may_repeat and self.partitions > 1:
            ids = [rows.columns[name] for name in self.leaf.id]
            yield from scatter(rows, key_partitions(ids, self.partitions), _TAG)
        elif len(rows):
            yield Piece(number % self.partitions, _TAG, rows)

    def finish(self, engine: Engine, *shuffles: Shuffle) -> SourceScan:
        leaf = self.leaf
        rows = Partitioned(engine, shuffles, lambda inputs: SourceRows.concat(leaf, inputs.pieces(_TAG)))
        samples = [sample for shuffle in shuffles for sample in shuffle.notes(RowSample)]
        return SourceScan(leaf, self.span, self.sampled, samples, rows, self.may_repeat)


def rows_within(span: Span, rows: SourceRows) -> SourceRows:
    if span == Span() or (inside := span.holds(rows.time_ms)).all():
        return rows
    return rows.take(np.flatnonzero(inside))
