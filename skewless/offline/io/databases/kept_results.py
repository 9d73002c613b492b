"""Keeps what a job has read from a database that may change between two queries."""

import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import IO, NamedTuple

from skewless.offline.io.databases.interface import EVERY_ROW, ResultBatch


class _Result(NamedTuple):
    condition: str
    file: IO[bytes]
    batches: int


class KeptResults:
    """The rows of one table or query that have been fetched, in temporary files.

    A job may read a source more than once. Each row is fetched only the first time, so it stays the same.
    """

    def __init__(self) -> None:
        self._results: list[_Result] = []
        self._files = ExitStack()
        weakref.finalize(self, self._files.close)

    def read(self, condition: str, fetch: Callable[[str], Iterator[ResultBatch]]) -> Iterator[ResultBatch]:
        """Yields the rows that were fetched before, and then the others that meet the condition."""
        for result in self._results:
            result.file.seek(0)
            yield from (pickle.load(result.file) for _ in range(result.batches))
        fetched = [result.condition for result in self._results]
        if condition not in fetched and EVERY_ROW not in fetched:
            file, batches = self._files.enter_context(tempfile.TemporaryFile()), 0  # noqa: SIM115
            for batch in fetch(" AND NOT ".join(f"({one})" for one in (condition, *fetched))):
                pickle.dump(batch, file, pickle.HIGHEST_PROTOCOL)
                batches += 1
                yield batch
            self._results.append(_Result(condition, file, batches))
