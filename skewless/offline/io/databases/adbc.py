"""Reads any database that has an ADBC driver, in standard SQL."""

import importlib
import warnings
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa

from skewless.errors import InputError, missing_extra
from skewless.offline.io.databases.arrow_results import ArrowDatabase
from skewless.offline.io.databases.credentials import Credentials

_QUOTES_WITH_BACKTICKS = {"bigquery", "databricks", "mysql", "spark"}
_TRANSACTION_OPTIONS = {
    "adbc.connection.readonly": "true",
    "adbc.connection.transaction.isolation_level": "adbc.connection.transaction.isolation.repeatable_read",
    "adbc.connection.autocommit": "false",
}


class AdbcDatabase(ArrowDatabase):
    """A connection through the driver of that `name`, which is given the `options`. It never commits."""

    has_snapshot = False

    def __init__(self, name: str, options: Mapping[str, str], credentials: Credentials) -> None:
        try:
            from adbc_driver_manager import dbapi
        except ImportError as error:
            raise missing_extra("sql", error) from None
        super().__init__(credentials, dbapi.Error)
        self.name = name
        settings = {**options, **self._driver()}
        # A driver that has no transactions warns of that.
        with self._failing(), warnings.catch_warnings(action="ignore"):
            self._connection = dbapi.connect(db_kwargs=settings, autocommit=True)
        weakref.finalize(self, _close, self._connection)
        self._begin()

    def quoted(self, name: str) -> str:
        if self.name not in _QUOTES_WITH_BACKTICKS:
            return super().quoted(name)
        if "`" in name or "\\" in name:
            raise InputError(f"the name {name!r} has a backtick or a backslash; rename it in a `query`")
        return f"`{name}`"

    def _driver(self) -> dict[str, str]:
        """Returns the options that load the driver: from its Python package, or else by its manifest."""
        try:
            return {"driver": importlib.import_module(f"adbc_driver_{self.name}")._driver_path()}
        except ImportError:
            return {"driver": self.name}

    def _begin(self) -> None:
        """Asks for a read-only transaction with repeatable reads. A driver may refuse any part of that."""
        for option, value in _TRANSACTION_OPTIONS.items():
            with suppress(self._error):
                self._connection.adbc_connection.set_options(**{option: value})

    @contextmanager
    def _result(self, sql: str, options: Mapping[str, str] | None = None) -> Iterator[pa.RecordBatchReader]:
        with self._connection.cursor() as cursor:
            cursor.adbc_statement.set_options(**options or {})
            cursor.execute(sql)
            yield cursor.fetch_record_batch()

    def _explained(self, error: Exception) -> str:
        is_missing = self._connection is None and "[Driver Manager]" in str(error)
        return super()._explained(error) + (
            f"; try: pip install adbc-driver-{self.name}" if is_missing else ""
        )


def _close(connection: Any) -> None:
    with suppress(Exception):  # The server may have gone, and then has ended the transaction itself.
        connection.close()
