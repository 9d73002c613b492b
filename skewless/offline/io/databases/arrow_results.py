"""What all databases that give their results as Arrow batches have in common."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import pyarrow as pa

from skewless.errors import InputError
from skewless.offline.io.databases.credentials import Credentials
from skewless.offline.io.databases.interface import Database, ResultBatch, ResultColumn
from skewless.offline.io.databases.time_filters import TimeFilter

_ECHOED_QUERY = re.compile(r"Query was:|LINE \d+:")
_SHORTEST_SECRET = 4


class ArrowDatabase(Database):
    """A database whose columns have types. `error` is the class of its library's errors."""

    takes_offsets = False
    """Whether a time may be compared with text that has an offset from UTC."""

    def __init__(self, credentials: Credentials, error: type[Exception]) -> None:
        self._credentials, self._error = credentials, error
        self._connection: Any = None
        self._failure: str | None = None

    def columns(self, relation: str) -> list[ResultColumn]:
        with self._failing(), self._result(f"SELECT * FROM {relation} WHERE 1 = 0") as reader:
            schema = reader.read_all().schema
        return [ResultColumn(one.name, sql := f"q.{self.quoted(one.name)}", one.type, sql) for one in schema]

    def condition(self, column: ResultColumn, times: TimeFilter) -> str | None:
        return times.on_column(column.stored, column.type, takes_offsets=self.takes_offsets)

    def batches(self, sql: str, batch_bytes: int) -> Iterator[ResultBatch]:
        """Drivers choose the size of their own batches, so those are cut and joined."""
        pieces, size_bytes = [], 0
        with self._failing(), self._result(sql) as reader:
            for batch in filter(len, reader):
                step = len(batch) * batch_bytes // (batch.nbytes + 1) + 1
                for start in range(0, len(batch), step):
                    pieces.append(batch.slice(start, step))
                    if (size_bytes := size_bytes + pieces[-1].nbytes) >= batch_bytes:
                        yield ResultBatch(pa.Table.from_batches(pieces).columns, size_bytes)
                        pieces, size_bytes = [], 0
        if pieces:
            yield ResultBatch(pa.Table.from_batches(pieces).columns, size_bytes)

    def rows_of(self, sql: str) -> list[tuple[Any, ...]]:
        with self._failing(), self._result(sql) as reader:
            return list(zip(*(column.to_pylist() for column in reader.read_all().columns), strict=True))

    @abstractmethod
    def _result(self, sql: str) -> AbstractContextManager[pa.RecordBatchReader]:
        """Runs a statement, and gives its result as a stream."""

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
        """Once connected, the address was understood, and a short word of it is more likely the query's."""
        message = " ".join(_ECHOED_QUERY.split(str(error))[0].split())
        return self._credentials.hidden_in(message, 1 if self._connection is None else _SHORTEST_SECRET)
