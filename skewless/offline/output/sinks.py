"""What the partitions of a job do with their finished rows, and what the job then returns."""

import datetime
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from skewless.errors import InputError
from skewless.files import Place
from skewless.offline.engines import (
    Emitted,
    Engine,
    Partitioned,
    Piece,
    Shuffle,
    Span,
    scatter,
    split_rows,
    take_rows,
)
from skewless.offline.io.lake import storable
from skewless.offline.io.table_folders import LAKE_FORMATS
from skewless.offline.io.writers import FOR_TABLE, parsing_spec, write_tables
from skewless.offline.lookup import History
from skewless.pipelines.columns import Column, from_arrow, sort_order
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import DAY_MS

_TAG = "output"
_TABLES_KEY = b"skewless.tables"
_DATE_COLUMN = "date"


class OutputRows(NamedTuple):
    """One partition's rows. The whole output is sorted by `order`, which `cuts` divide evenly."""

    partition: int
    table: pa.Table
    time_ms: Ints
    order: Ints
    cuts: Ints


Sink = Callable[[OutputRows], Emitted]


@dataclass(frozen=True)
class JobResult:
    """A finished job. `output` holds what its sink emitted, and `summary` is ready for JSON.

    `counts_of_day` and `waiting_for` take a day since 1970. The latter says why that day is not final, for a
    job whose days may not be. `ties` name the columns that sort rows of equal `order`.
    """

    output: Shuffle
    schema: pa.Schema
    summary: dict[str, Any]
    warnings: list[str]
    counts_of_day: Callable[[int], Mapping[str, Any]]
    waiting_for: Callable[[int], Sequence[object]] | None = None
    ties: Sequence[str] = ()


Job = Callable[[History, Sink, Span], JobResult]
"""Gives the sink its rows whose time is in the span."""


def run_job(history: History, job: Job, sink: Sink, span: Span = Span()) -> JobResult:  # noqa: B008
    """Runs the job, again with more partitions if its own or those of its output are too large for a task.

    The result's summary and schema record the version of each table that was read.
    """

    def attempt() -> JobResult:
        result = job(history, sink, span)
        history.engine.sizing.check(result.output.partitions, result.output.bytes_in(_TAG))
        return result

    result = history.run(attempt)
    if not (tables := history.pins.versions):
        return result
    schema = result.schema.with_metadata({**(result.schema.metadata or {}), _TABLES_KEY: json.dumps(tables)})
    return replace(result, schema=schema, summary={**result.summary, "tables": tables})


def gather(history: History, job: Job) -> tuple[pa.Table, JobResult]:
    """Runs the job, and returns its rows in order as one table."""
    result = run_job(history, job, send_in_order)
    tables = list(tables_in_order(history.engine, result)) or [result.schema.empty_table()]
    return pa.concat_tables(tables).replace_schema_metadata(result.schema.metadata), result


def as_data_frame(history: History, job: Job) -> tuple[Any, JobResult]:
    """Runs the job, and returns its rows in no set order as the engine's kind of DataFrame."""
    result = run_job(history, job, lambda rows: [Piece(rows.partition, _TAG, rows.table)])
    tables = Partitioned(history.engine, [result.output], lambda inputs: inputs.pieces(_TAG))
    return tables.data_frame(result.schema), result


def discard(rows: OutputRows) -> Emitted:
    """The sink of a job that is run only for its counts."""
    return ()


class _Ordered(NamedTuple):
    table: pa.Table
    order: Ints


def send_in_order(rows: OutputRows) -> Emitted:
    """The sink that sorts the output into ranges, for `tables_in_order`."""
    return scatter(_Ordered(rows.table, rows.order), rows.cuts.searchsorted(rows.order, "right"), _TAG)


def tables_in_order(engine: Engine, result: JobResult) -> Iterator[pa.Table]:
    for inputs in engine.stream([result.output]):
        if (found := inputs.rows(_TAG)) is not None:
            table, order = found
            del found
            if result.output.partitions > 1:  # The rows of a single partition are in order already.
                ties = (from_arrow(table[name]) for name in result.ties)
                table = take_rows(table, sort_order([Column.ints(order), *ties]))
            yield table
            del table


def day_folder(day: int) -> str:
    return f"{_DATE_COLUMN}={np.datetime64(day, 'D')}"


def date_of_day(day: int) -> datetime.date:
    return np.datetime64(day, "D").item()


class StagedFiles(NamedTuple):
    """A folder of files that are ready to publish, and the manifest that lists them."""

    folder: Place
    manifest: dict[str, Any]


class _WrittenFile(NamedTuple):
    """`day` counts from 1970, and is None in output that is not daily."""

    day: int | None
    name: str
    rows: int


@dataclass(frozen=True)
class FileSink:
    """Has each task write its rows under `staging`. A task that is run again replaces its own file."""

    staging: Place
    run: str
    format: str
    is_daily: bool

    def __call__(self, rows: OutputRows) -> Emitted:
        if not len(rows.table):
            return []
        if not self.is_daily:
            return [self._write(None, rows.partition, rows.table)]
        days = rows.time_ms // DAY_MS
        first = int(days.min())
        return [
            self._write(first + day, rows.partition, own) for day, own in split_rows(rows.table, days - first)
        ]

    def staged(self, result: JobResult, day: int | None, about: Mapping[str, Any]) -> StagedFiles:
        """Returns the files of a day, or all of them, with a manifest that also holds `about`."""
        files = [file for file in result.output.notes(_WrittenFile) if file.day == day]
        files = files or [self._write(day, 0, result.schema.empty_table())]
        schema = pa.schema(field for field in result.schema if day is None or field.name != _DATE_COLUMN)
        manifest = {
            **about,
            **({"tables": result.summary["tables"]} if "tables" in result.summary else {}),
            "run": self.run,
            "schema": {field.name: str(field.type) for field in schema},
            "rows": sum(file.rows for file in files),
            "files": {file.name: file.rows for file in sorted(files, key=lambda file: file.name)},
        }
        if self.format == "tfrecord":
            manifest["parsing_spec"] = parsing_spec(schema)
        if self.format in LAKE_FORMATS:  # Files that another engine rewrites lose their own copy.
            manifest["metadata"] = {k.decode(): v.decode() for k, v in (result.schema.metadata or {}).items()}
        return StagedFiles(self._folder(day), manifest)

    def _folder(self, day: int | None) -> Place:
        return self.staging / ("all" if day is None else day_folder(day))

    def _write(self, day: int | None, partition: int, table: pa.Table) -> _WrittenFile:
        table, format = table if day is None else _without_date(table, day), self.format
        if format in LAKE_FORMATS:
            table, format = storable(table, None if day is None else date_of_day(day)), FOR_TABLE
        name = f"part-{partition:05d}-{self.run}.{format}"
        write_tables(table.schema, [table], self._folder(day) / name, format, with_spec=False)
        return _WrittenFile(day, name, len(table))


def _without_date(table: pa.Table, day: int) -> pa.Table:
    """Drops the date column that rows from daily folders have, as the output's folder stands for it."""
    if _DATE_COLUMN not in table.schema.names:
        return table
    dates = table[_DATE_COLUMN]
    if dates.type.num_fields or {*map(str, dates.unique().to_pylist())} - {str(np.datetime64(day, "D"))}:
        raise InputError(
            f"column {_DATE_COLUMN!r} would clash with the folder {day_folder(day)}, as it has other values "
            "in the rows of that UTC day; rename it"
        )
    return table.drop_columns(_DATE_COLUMN)


class JobSummary(NamedTuple):
    """What a job that wrote its rows tells the user. `counts` are ready for JSON."""

    counts: dict[str, Any]
    warnings: list[str]
