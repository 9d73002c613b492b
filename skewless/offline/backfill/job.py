"""Backfill in parts. Rows stay in a home part, and only their keys and times travel to the sources."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from skewless.feature_defs.plan import Location
from skewless.offline.backfill.features import NO_REQUEST_IDS, run_backfill
from skewless.offline.engines import (
    Desk,
    Emitted,
    Engine,
    Span,
    SplitInput,
    Wanted,
    added,
    key_parts,
    open_input,
    run_in_rounds,
    scatter,
)
from skewless.offline.lookup import (
    Asker,
    PartHistory,
    RequestRows,
    Served,
    Shape,
    Sources,
    StoredReads,
    conformed,
    refuse_missing,
    row_bytes,
    shapes_of,
    shared_schema,
    tallied,
    time_spelling,
    typed_rows,
)
from skewless.offline.output import Done, Result, Sink
from skewless.pipelines.columns import STRING, Column, from_arrow, offsets_of, to_arrow
from skewless.pipelines.intake import RawBatch, refuse_unreadable
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import DAY_MS, Scene, Source, TimeColumn, by_position

_TAG = "requests"
_PLACE = "\0place"
_SPLIT_SHIFT = 40
_PASSING_BYTES = 200
"""Allowed for each row's columns that only pass through."""


class _Read(NamedTuple):
    """One batch of the rows: its names without its values, and how many rows of it each day has."""

    split: int
    outline: RawBatch
    shapes: dict[str, Shape]
    days: dict[int, int]
    has_request_ids: bool


def request_input(
    engine: Engine, scene: Scene, rows: object, time: str | TimeColumn, span: Span
) -> SplitInput:
    time = time_spelling(time)
    clock = Source("rows", "events", {}, time)
    wanted = Wanted([*scene.columns, time.column], row_bytes(scene) + _PASSING_BYTES, True, clock, span)
    return open_input(engine, rows, Location(), wanted)


def backfill_in_parts(
    sources: Sources, scene: Scene, given: SplitInput, time: str | TimeColumn, sink: Sink, span: Span
) -> Done:
    engine, plan, time = sources.engine, sources.plan, time_spelling(time)
    parts = engine.parts_for(given.rows * (row_bytes(scene) + _PASSING_BYTES))
    homes = given.scan(_Dealer(scene, time, span, parts), parts)
    reads = homes.notes(_Read)
    refuse_missing(scene, [read.outline for read in reads], time.column)
    days = added(read.days for read in reads)
    counts = np.zeros(max((read.split for read in reads), default=0) + 1, np.int64)
    np.add.at(counts, [read.split for read in reads], [sum(read.days.values()) for read in reads])
    shapes = [read.shapes for read in reads] or [shapes_of(typed_rows(scene, [], time).table)]
    home = _Home(scene, time.column, shared_schema(shapes), offsets_of(counts))
    cuts, stored = counts.sum() * np.arange(1, parts) // parts, StoredReads(sources, scene)
    tables = stored.tables

    def work(desk: Desk) -> list[object]:
        asker, (own, order) = Asker(desk, tables), home.rows(desk)
        table, _ = run_backfill(scene, own, PartHistory(plan, asker))
        return [*asker.served, table.schema, *sink(Result(desk.part.number, table, own.time_ms, order, cuts))]

    finished = run_in_rounds(engine, [homes], work, stored.serve)
    computed = tallied(finished.notes(Served))
    if scene.across and not any(read.has_request_ids for read in reads):
        computed.warnings.append(NO_REQUEST_IDS)
    summary = {"rows": int(counts.sum()), "hit_rates": computed.hit_rates, "capped": computed.capped}
    by_day = {day: {"rows": count} for day, count in days.items()}
    return Done(
        finished, Done.schema_in(finished), summary, computed.warnings, days=by_day, blank_day={"rows": 0}
    )


@dataclass(frozen=True)
class _Dealer:
    """Sends rows home: those of one request together if the scene looks across them, else in runs."""

    scene: Scene
    time: TimeColumn
    span: Span
    parts: int

    def __call__(self, split: int, batches: Iterator[RawBatch]) -> Emitted:
        dealt = 0
        for batch in batches:
            refuse_unreadable([batch])
            if not batch.length and not batch.names:
                continue
            if batch.has_header:
                refuse_missing(self.scene, [batch], self.time.column)
            rows = typed_rows(self.scene, [batch], self.time)
            inside = self.span.holds(rows.time_ms)
            places = dealt - 1 + np.cumsum(inside)
            ids = rows.extra("request_id", STRING) if self.scene.across else None
            if ids is None:
                run_rows = -(-len(rows) // self.parts) or 1
                homes = (split + places // run_rows) % self.parts
            else:
                homes = key_parts([ids], self.parts)
            table = rows.table.append_column(_PLACE, to_arrow(Column.ints(places + (split << _SPLIT_SHIFT))))
            yield from scatter(table, np.where(inside, homes, -1), _TAG)
            days, counts = np.unique(rows.time_ms[inside] // DAY_MS, return_counts=True)
            outline = replace(batch, columns=dict.fromkeys(batch.columns, []), locate=by_position)  # noqa: RUF024
            by_day = dict(zip(days.tolist(), counts.tolist(), strict=True))
            yield _Read(split, outline, shapes_of(rows.table), by_day, ids is not None)
            dealt += int(counts.sum())


class _Home(NamedTuple):
    """`starts` has the number of each split's first row."""

    scene: Scene
    time_column: str
    schema: pa.Schema
    starts: Ints

    def rows(self, desk: Desk) -> tuple[RequestRows, Ints]:
        """A part's rows, and the number of each among all."""
        schema = self.schema.append(pa.field(_PLACE, pa.int64()))
        tables = [schema.empty_table(), *(conformed(table, schema) for table in desk.part.tables(_TAG))]
        table = pa.concat_tables(tables)
        places = from_arrow(table[_PLACE]).values
        columns = {name: from_arrow(table[name]) for name in self.scene.columns}
        time_ms = from_arrow(table[self.time_column]).values
        numbers = self.starts[places >> _SPLIT_SHIFT] + (places & ((1 << _SPLIT_SHIFT) - 1))
        return RequestRows(table.select(range(len(self.schema))), columns, time_ms, by_position), numbers
