"""Reads a DuckDB file with DuckDB's own library.

Its ADBC driver does not know which files that library has open in this process. It would open such a file a
second time, and release the first connection's lock when it closed it.
"""

import weakref
from collections.abc import Mapping
from contextlib import AbstractContextManager

import pyarrow as pa

from skewless.errors import missing_extra
from skewless.offline.io.databases.arrow_results import ArrowDatabase
from skewless.offline.io.databases.credentials import Credentials
from skewless.offline.io.databases.interface import ResultColumn

_BATCH_ROWS = 2048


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
        return [column._replace(selected=_selected(column)) for column in super().columns(relation)]

    def _result(self, sql: str) -> AbstractContextManager[pa.RecordBatchReader]:
        return self._connection.sql(sql).to_arrow_reader(_BATCH_ROWS)


def _selected(column: ResultColumn) -> str:
    """Gives `infinity` as null and an interval in milliseconds, as from PostgreSQL."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return f"CASE WHEN isfinite({column.stored}) THEN {column.stored} END"
    return f"epoch({column.stored}) * 1000" if pa.types.is_interval(column.type) else column.stored
