"""Reads SQLite with Python's own library.

In SQLite each value has its own type, and intake types such values one kind at a time. The ADBC driver gives
a whole column one type, which rounds large ids beside a float, and floats beside text.
"""

import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from skewless.errors import InputError
from skewless.offline.io.databases.interface import Database, ResultBatch, ResultColumn
from skewless.offline.io.databases.time_filters import TimeFilter

_WAIT_FOR_WRITER_S = 30
_FIRST_BATCH_ROWS = 256
_MOST_BATCH_ROWS = 1 << 16
_OBJECT_BYTES = 16


class Sqlite(Database):
    name = "sqlite"

    def __init__(self, file: str) -> None:
        uri = f"{Path(file).absolute().as_uri()}?mode=ro"
        with _failing():
            self._connection = sqlite3.connect(uri, _WAIT_FOR_WRITER_S, check_same_thread=False, uri=True)
            weakref.finalize(self, self._connection.close)
            self._connection.execute("BEGIN")
        self.rows_of("SELECT count(*) FROM sqlite_master")  # The first read fixes what the transaction sees.

    def columns(self, relation: str) -> list[ResultColumn]:
        with _failing():
            described = self._connection.execute(f"SELECT * FROM {relation} LIMIT 0").description
        return [ResultColumn(name, sql := f"q.{self.quoted(name)}", None, sql) for name, *_ in described]

    def condition(self, column: ResultColumn, times: TimeFilter) -> str | None:
        """A column may mix numbers and text. All text is at least '', and no number is."""
        numbers, text = times.on_numbers(column.stored), times.on_text(column.stored)
        return " AND ".join(filter(None, [numbers and f"({numbers} OR {column.stored} >= '')", text])) or None

    def batches(self, sql: str, batch_bytes: int) -> Iterator[ResultBatch]:
        with _failing(), closing(self._connection.execute(sql)) as cursor:
            wanted = _FIRST_BATCH_ROWS
            while rows := cursor.fetchmany(wanted):
                sample = rows[:: len(rows) // 16 + 1]
                row_bytes = len(repr(sample)) // len(sample) + _OBJECT_BYTES * len(rows[0])
                yield ResultBatch(list(map(list, zip(*rows, strict=True))), row_bytes * len(rows))
                wanted = min(batch_bytes // row_bytes + 1, _MOST_BATCH_ROWS)

    def rows_of(self, sql: str) -> list[tuple[Any, ...]]:
        with _failing():
            return self._connection.execute(sql).fetchall()


@contextmanager
def _failing() -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, ValueError) as error:
        raise InputError(str(error)) from None
