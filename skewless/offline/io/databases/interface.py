"""What a job asks of a database, and the parts of a query that all databases share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from skewless.errors import InputError
from skewless.feature_defs.plan import DatabaseRows
from skewless.offline.io.databases.time_filters import TimeFilter

EVERY_ROW = "1 = 1"
_NAME_PART = r'"(?:[^"]|"")+"|[^."]+'


class ResultColumn(NamedTuple):
    """A column of a table or query.

    `stored` refers to it in SQL, and `type` is how it is stored, if the database says so. `selected` is the
    SQL that gives its values in a form that intake reads rightly. If that turns numbers into text,
    `with_decimal_comma` takes its place for a source that says `decimal: ","`.
    """

    name: str
    stored: str
    type: pa.DataType | None
    selected: str
    with_decimal_comma: str | None = None


class ResultBatch(NamedTuple):
    """Some rows of a result, by column, and about how many bytes they take."""

    columns: Sequence[pa.ChunkedArray | list[Any]]
    size_bytes: int


class Database(ABC):
    """One read-only transaction. Methods raise `InputError`, with no secret in it, if the database fails."""

    name: str
    """The kind of database, for a job's output."""
    has_snapshot = True
    """Whether every query in the transaction is known to see the same data."""

    def quoted(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def relation(self, rows: DatabaseRows) -> str:
        """Returns what follows FROM. The rows are called `q`, and a query's text is not changed."""
        if rows.table is None:
            return f"(\n{rows.query}\n) q"
        if not re.fullmatch(rf"(?:{_NAME_PART})(?:\.(?:{_NAME_PART}))*", rows.table):
            raise InputError(
                'write the name as table or schema.table, with "quotes" around a part that has a dot'
            )
        parts = (re.sub(r'^"|"$', "", part).replace('""', '"') for part in re.findall(_NAME_PART, rows.table))
        return ".".join(map(self.quoted, parts)) + " q"

    @abstractmethod
    def columns(self, relation: str) -> list[ResultColumn]:
        """Describes the columns without reading the rows."""

    @abstractmethod
    def condition(self, column: ResultColumn, times: TimeFilter) -> str | None:
        """Returns a condition that keeps at least the rows in the range, or None to keep all."""

    @abstractmethod
    def batches(self, sql: str, batch_bytes: int) -> Iterator[ResultBatch]:
        """Runs a query, and yields its rows in batches of about that size. An empty result yields nothing."""

    def estimated_rows(self, relation: str, condition: str) -> int:
        return int(self.rows_of(f"SELECT count(*) FROM {relation} WHERE {condition}")[0][0])

    @abstractmethod
    def rows_of(self, sql: str) -> list[tuple[Any, ...]]:
        """Runs a query that has a small result."""
