"""Reads the rows to backfill into partitions. They stay there, and only their keys and times are shuffled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from skewless.feature_defs.plan import Location
from skewless.offline.backfill.passed_columns import ColumnProfile, conformed, profiles_of, shared_schema
from skewless.offline.engines import Emitted, Partitioned, ScanSpec, Span, TaskInput, key_partitions, scatter
from skewless.offline.index import IndexedHistory
from skewless.offline.inputs import open_input
from skewless.offline.lookup import (
    History,
    RequestRows,
    refuse_missing,
    request_rows,
    scene_row_bytes,
    typed_rows,
)
from skewless.pipelines.columns import NO_INTS, STRING, from_arrow, offsets_of
from skewless.pipelines.intake import BatchEvidence, RawBatch, refuse_doubtful, refuse_unreadable
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Scene, Source, TimeColumn, by_position

_TAG = "requests"
_SPLIT_SHIFT = 40
_PASSING_BYTES = 200
"""The memory allowed for each row's columns that only pass through."""


class NumberedRequests(NamedTuple):
    """A partition's rows, each with a number that gives its place in the output."""

    rows: RequestRows
    numbers: Ints


class _Sent(NamedTuple):
    """Rows on their way to a partition. `places` hold their split, and their place in it."""

    table: pa.Table
    places: Ints


class _BatchReport(NamedTuple):
    """What the driver needs of one batch: its names without its values, and how many rows it gave."""

    split: int
    rows: int
    outline: RawBatch
    profiles: dict[str, ColumnProfile]
    evidence: Sequence[BatchEvidence]


def partition_requests(
    history: History, scene: Scene, rows: object, time: TimeColumn, span: Span
) -> tuple[Partitioned[NumberedRequests], int]:
    """Returns the rows whose time is in `span`, and their number.

    `rows` is a path, a table or `RequestRows`.
    """
    engine, pins = history.engine, history.pins
    if engine.in_memory:
        own = rows if isinstance(rows, RequestRows) else request_rows(scene, rows, time, pins)
        own = own.within(span)
        return Partitioned.of(NumberedRequests(own, np.arange(len(own)))), len(own)

    spec = requests_spec(scene, time)
    if isinstance(history, IndexedHistory):
        given = history.requests(scene, rows, spec).open(engine, span)
    else:
        given = open_input(engine, rows, Location(), replace(spec, span=span), pins)
    partitions = engine.partitions_for(given.rows * spec.row_bytes)
    shuffle = given.scan(_Sender(scene, time, span, partitions), partitions)
    reports = shuffle.notes(_BatchReport)
    refuse_missing(scene, [report.outline for report in reports], time.column)
    refuse_doubtful([one for report in reports for one in report.evidence])
    counts = np.zeros(max((report.split for report in reports), default=0) + 1, np.int64)
    np.add.at(counts, [report.split for report in reports], [report.rows for report in reports])
    profiles = [report.profiles for report in reports] or [profiles_of(typed_rows(scene, [], time).table)]
    schema, starts = shared_schema(profiles), offsets_of(counts)

    def receive(inputs: TaskInput) -> NumberedRequests:
        pieces = inputs.pieces(_TAG)
        table = pa.concat_tables(
            [schema.empty_table(), *(conformed(piece.table, schema) for piece in pieces)]
        )
        places = np.concatenate([NO_INTS, *(piece.places for piece in pieces)])
        numbers = starts[places >> _SPLIT_SHIFT] + (places & ((1 << _SPLIT_SHIFT) - 1))
        return NumberedRequests(_typed(scene, time, table), numbers)

    return Partitioned(engine, [shuffle], receive), int(counts.sum())


def requests_spec(scene: Scene, time: TimeColumn) -> ScanSpec:
    row_bytes, clock = scene_row_bytes(scene) + _PASSING_BYTES, Source("rows", "events", {}, time)
    return ScanSpec([*scene.columns, time.column], row_bytes, True, clock)


def _typed(scene: Scene, time: TimeColumn, table: pa.Table) -> RequestRows:
    columns = {name: from_arrow(table[name]) for name in scene.columns}
    return RequestRows(table, columns, from_arrow(table[time.column]).values, by_position)


@dataclass(frozen=True)
class _Sender:
    """Types a split's rows and sends them on.

    They go by request if the scene looks across candidates, else in runs.
    """

    scene: Scene
    time: TimeColumn
    span: Span
    partitions: int

    def __call__(self, split: int, batches: Iterator[RawBatch]) -> Emitted:
        sent = 0
        for batch in batches:
            refuse_unreadable([batch])
            if not batch.length and not batch.names:
                continue
            if batch.has_header:
                refuse_missing(self.scene, [batch], self.time.column)
            rows = typed_rows(self.scene, [batch], self.time)
            inside = self.span.holds(rows.time_ms)
            places, count = sent - 1 + np.cumsum(inside), int(inside.sum())
            ids = rows.extra("request_id", STRING) if self.scene.across else None
            if ids is None:
                run_rows = -(-len(rows) // self.partitions) or 1
                destinations = (split + places // run_rows) % self.partitions
            else:
                destinations = key_partitions([ids], self.partitions)
            yield from scatter(
                _Sent(rows.table, places + (split << _SPLIT_SHIFT)), np.where(inside, destinations, -1), _TAG
            )
            outline = replace(batch, columns=dict.fromkeys(batch.columns, []), locate=by_position)  # noqa: RUF024
            yield _BatchReport(split, count, outline, profiles_of(rows.table), rows.evidence)
            sent += count
