"""Reads a DuckDB file through the ADBC driver that comes with DuckDB."""

import pyarrow as pa

from skewless.errors import missing_extra
from skewless.offline.io.databases.adbc import AdbcDatabase
from skewless.offline.io.databases.interface import ResultColumn


class Duckdb(AdbcDatabase):
    has_snapshot = takes_offsets = True

    def columns(self, relation: str) -> list[ResultColumn]:
        return [column._replace(selected=_selected(column)) for column in super().columns(relation)]

    def _driver(self) -> dict[str, str]:
        try:
            from adbc_driver_duckdb import driver_path
        except ImportError as error:
            raise missing_extra("sql", error) from None
        return {"driver": driver_path(), "entrypoint": "duckdb_adbc_init", "access_mode": "READ_ONLY"}

    def _begin(self) -> None:
        """DuckDB would otherwise run a query in the zone of the machine."""
        self._run("SET TimeZone = 'UTC'", "BEGIN TRANSACTION")


def _selected(column: ResultColumn) -> str:
    """Gives `infinity` as null and an interval in milliseconds, as from PostgreSQL."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return f"CASE WHEN isfinite({column.stored}) THEN {column.stored} END"
    return f"epoch({column.stored}) * 1000" if pa.types.is_interval(column.type) else column.stored
