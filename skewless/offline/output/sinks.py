"""What the parts of a job do with their finished rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from skewless.errors import InputError
from skewless.files import Place
from skewless.offline.engines import Emitted, Engine, Finished, Piece, scatter, split, taken
from skewless.offline.io.writers import write_tables
from skewless.pipelines.columns import Column, from_arrow, sort_order, to_arrow
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import DAY_MS

RESULT = "result"
DATE_COLUMN = "date"


class Result(NamedTuple):
    """One part's rows. The whole output is sorted by `order`, which `cuts` divide evenly among the parts."""

    part: int
    table: pa.Table
    time_ms: Ints
    order: Ints
    cuts: Ints


Sink = Callable[[Result], Emitted]


class Written(NamedTuple):
    """`day` counts from 1970, and is None in output that is not daily."""

    day: int | None
    name: str
    rows: int


@dataclass(frozen=True)
class Done:
    """A finished job. `ties` name the columns that sort rows of one `order`.

    `days` has the counts of each day that has any rows, and `blank_day` those of one that has none.
    """

    finished: Finished
    schema: pa.Schema
    summary: dict[str, Any]
    warnings: list[str]
    ties: Sequence[str] = ()
    days: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)
    blank_day: Mapping[str, Any] = field(default_factory=dict)

    @staticmethod
    def schema_in(finished: Finished) -> pa.Schema:
        """Each part notes that of its rows."""
        return finished.notes(pa.Schema)[0]


def keep(result: Result) -> Emitted:
    return [Piece(result.part, RESULT, result.table)]


def send_in_order(result: Result) -> Emitted:
    table = result.table.append_column("", to_arrow(Column.ints(result.order)))
    return scatter(table, result.cuts.searchsorted(result.order, "right"), RESULT)


def in_parts_that_fit(engine: Engine, job: Callable[[], Done]) -> Done:
    """Runs the job, again with more parts if its own or those of its result are too large for a task."""

    def attempt() -> Done:
        done = job()
        results = done.finished.results
        engine.sizing.check(results[0].parts, sum(shuffle.bytes_in(RESULT) for shuffle in results))
        return done

    return engine.sizing.run(attempt)


def tables_in_order(engine: Engine, done: Done) -> Iterator[pa.Table]:
    """What `send_in_order` sent."""
    for part in engine.stream(done.finished.results):
        if tables := part.tables(RESULT):
            table, last = pa.concat_tables(tables), len(done.schema)
            order = sort_order([from_arrow(table.column(column)) for column in (last, *done.ties)])
            table = taken(table.remove_column(last), order)
            del tables
            yield table
            del table


def day_folder(day: int) -> str:
    return f"{DATE_COLUMN}={np.datetime64(day, 'D')}"


def _without_date(table: pa.Table, day: int) -> pa.Table:
    """Rows from daily folders have the day as a column, which the output's folder then stands for."""
    if DATE_COLUMN not in table.schema.names:
        return table
    date = str(np.datetime64(day, "D"))
    if table[DATE_COLUMN].type.num_fields or {*map(str, table[DATE_COLUMN].unique().to_pylist())} - {date}:
        raise InputError(
            f"column {DATE_COLUMN!r} would clash with the folder {day_folder(day)}, as it has other values "
            "in the rows of that UTC day; rename it"
        )
    return table.drop_columns(DATE_COLUMN)


@dataclass(frozen=True)
class Filer:
    """Writes a part's rows under `staging`, where a retried task replaces its own file."""

    staging: Place
    run: str
    format: str
    is_daily: bool

    def __call__(self, result: Result) -> Emitted:
        if not len(result.table):
            return []
        if not self.is_daily:
            return [self.write(None, result.part, result.table)]
        days = result.time_ms // DAY_MS
        first = int(days.min())
        return [self.write(first + day, result.part, rows) for day, rows in split(result.table, days - first)]

    def folder(self, day: int | None) -> Place:
        return self.staging / ("all" if day is None else day_folder(day))

    def write(self, day: int | None, part: int, table: pa.Table) -> Written:
        name = f"part-{part:05d}-{self.run}.{self.format}"
        table = table if day is None else _without_date(table, day)
        write_tables(table.schema, [table], self.folder(day) / name, self.format, with_spec=False)
        return Written(day, name, len(table))
