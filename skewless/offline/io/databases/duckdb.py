"""Reads a DuckDB file with DuckDB's own library.

Its ADBC driver does not know which files that library has open in this process. It would open such a file a
second time, and release the first connection's lock when it closed it.
"""

import re
import weakref
from collections.abc import Mapping
from contextlib import AbstractContextManager

import pyarrow as pa

from skewless.errors import missing_extra
from skewless.offline.io.databases.arrow_results import ArrowDatabase
from skewless.offline.io.databases.credentials import Credentials
from skewless.offline.io.databases.interface import ResultColumn

_BATCH_ROWS = 2048
# A JSON string gives its text without the quotes, and JSON's null is null.
_JSON_TEXT = (
    "CASE json_type({0}) WHEN 'VARCHAR' THEN ({0} ->> '$') WHEN 'NULL' THEN NULL ELSE {0}::VARCHAR END"
)
_CASTS = {
    "JSON": _JSON_TEXT,
    "VARIANT": _JSON_TEXT.format("{0}::JSON"),
    "INTERVAL": "to_microseconds(round(epoch({0}) * 1e6)::BIGINT)",  # Turns months into days.
    # Arrow would get these as DuckDB's own bytes, with the wrong sign, or without their offset.
    **dict.fromkeys(("BIGNUM", "BIT", "UHUGEINT", "TIME WITH TIME ZONE"), "{0}::VARCHAR"),
}


class Duckdb(ArrowDatabase):
    name = "duckdb"
    takes_offsets = True

    def __init__(self, file: str, options: Mapping[str, str], credentials: Credentials) -> None:
        try:
            import duckdb
        except ImportError as error:
            raise missing_extra("sql", error) from None
        super().__init__(credentials, duckdb.Error)
        with self._failing():
            self._connection = duckdb.connect(file, read_only=True, config={**options})
            weakref.finalize(self, self._connection.close)
            # DuckDB would otherwise use the machine's zone, and may draw on standard output.
            self._connection.execute("SET SESSION TimeZone = 'UTC'; SET SESSION enable_progress_bar = false")

    def columns(self, relation: str) -> list[ResultColumn]:
        columns, described = super().columns(relation), self.rows_of(f"DESCRIBE SELECT * FROM {relation}")
        return [
            column._replace(selected=_selected(column.stored, type))
            for column, (_, type, *_) in zip(columns, described, strict=True)
        ]

    def _result(self, sql: str) -> AbstractContextManager[pa.RecordBatchReader]:
        return self._connection.sql(sql).to_arrow_reader(_BATCH_ROWS)


def _selected(stored: str, type: str) -> str:
    """Returns the SQL that gives a column of that type as PostgreSQL would, where Arrow would misstate it."""
    if element := re.fullmatch(r"(.*)\[\d*\]", type):
        each = _selected("e", element[1])
        return stored if each == "e" else f"list_transform({stored}, lambda e: {each})"
    if re.fullmatch(r"DATE|TIMESTAMP.*", type):
        return f"CASE WHEN isfinite({stored}) THEN {stored} END"
    return _CASTS.get(type, "{0}").format(stored)
