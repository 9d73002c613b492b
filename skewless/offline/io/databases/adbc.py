"""Reads any database that has an ADBC driver, in standard SQL."""

import importlib
import re
import warnings
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa

from skewless.errors import InputError, missing_extra
from skewless.offline.io.databases.credentials import Credentials
from skewless.offline.io.databases.interface import Database, ResultBatch, ResultColumn
from skewless.offline.io.databases.time_filters import TimeFilter

_QUOTES_WITH_BACKTICKS = {"bigquery", "databricks", "mysql", "spark"}
_ECHOED_QUERY = re.compile(r"Query was:|LINE \d+:")
_SHORTEST_SECRET = 4
_TRANSACTION_OPTIONS = {
    "adbc.connection.readonly": "true",
    "adbc.connection.transaction.isolation_level": "adbc.connection.transaction.isolation.repeatable_read",
    "adbc.connection.autocommit": "false",
}


class AdbcDatabase(Database):
    """A connection through the driver of that `name`, which is given the `options`. It never commits."""

    has_snapshot = False
    takes_offsets = False
    """Whether a time may be compared with text that has an offset from UTC."""

    def __init__(self, name: str, options: Mapping[str, str], credentials: Credentials) -> None:
        try:
            from adbc_driver_manager import dbapi
        except ImportError as error:
            raise missing_extra("sql", error) from None
        self.name, self._credentials, self._error = name, credentials, dbapi.Error
        self._failure: str | None = None
        self._connection: Any = None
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

    def columns(self, relation: str) -> list[ResultColumn]:
        with self._executed(f"SELECT * FROM {relation} WHERE 1 = 0") as cursor:
            schema = cursor.fetch_arrow_table().schema
        return [ResultColumn(one.name, sql := f"q.{self.quoted(one.name)}", one.type, sql) for one in schema]

    def condition(self, column: ResultColumn, times: TimeFilter) -> str | None:
        return times.on_column(column.stored, column.type, takes_offsets=self.takes_offsets)

    def batches(self, sql: str, batch_bytes: int) -> Iterator[ResultBatch]:
        """Drivers choose the size of their own batches, so those are cut and joined."""
        pieces, size_bytes = [], 0
        with self._executed(sql) as cursor:
            for batch in filter(len, cursor.fetch_record_batch()):
                step = len(batch) * batch_bytes // (batch.nbytes + 1) + 1
                for start in range(0, len(batch), step):
                    pieces.append(batch.slice(start, step))
                    if (size_bytes := size_bytes + pieces[-1].nbytes) >= batch_bytes:
                        yield ResultBatch(pa.Table.from_batches(pieces).columns, size_bytes)
                        pieces, size_bytes = [], 0
        if pieces:
            yield ResultBatch(pa.Table.from_batches(pieces).columns, size_bytes)

    def rows_of(self, sql: str) -> list[tuple[Any, ...]]:
        with self._executed(sql) as cursor:
            return cursor.fetchall()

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

    def _run(self, *statements: str) -> None:
        for sql in statements:
            with self._executed(sql):
                pass

    @contextmanager
    def _executed(self, sql: str, options: Mapping[str, str] | None = None) -> Iterator[Any]:
        with self._failing(), self._connection.cursor() as cursor:
            cursor.adbc_statement.set_options(**options or {})
            cursor.execute(sql)
            yield cursor

    @contextmanager
    def _failing(self) -> Iterator[None]:
        """A failure ends the transaction, so every later query reports the first one."""
        if self._failure is None:
            try:
                yield
                return
            except (self._error, pa.ArrowException, OSError) as error:
                self._failure = self._explained(error)
        raise InputError(self._failure) from None

    def _explained(self, error: Exception) -> str:
        message = " ".join(_ECHOED_QUERY.split(str(error))[0].split())
        if self._connection is not None:  # The address was understood, and its digits may be in a query too.
            return self._credentials.hidden_in(message, _SHORTEST_SECRET)
        advice = f"; try: pip install adbc-driver-{self.name}" if "[Driver Manager]" in message else ""
        return self._credentials.hidden_in(message) + advice


def _close(connection: Any) -> None:
    with suppress(Exception):  # The server may have gone, and then has ended the transaction itself.
        connection.close()
