"""Selects the log files that hold the calls of a span of time, going by each file's first request.

A process numbers its calls upward from a random start. So files whose first calls are near each other are one
process's, and each ends where the next begins.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from skewless.files import Place
from skewless.offline.engines import Span
from skewless.offline.lookup.state_reader import StateReader
from skewless.pipelines.columns import hash_text
from skewless.pipelines.formats.encoding import FrameKind
from skewless.pipelines.formats.stage_logs import AuditRecords, Records, RequestRecords
from skewless.pipelines.jit import Bools, Ints

_CALLS_APART = 1 << 36
"""More than a process makes while one file is open, and far less than lie between two processes."""
_THREADS = 16


class _FileStart(NamedTuple):
    """A file's first request. Wins that come before it in the file may be any amount older."""

    call: int
    time_ms: int
    follows_wins: bool


class LogPart(NamedTuple):
    """What one task reads: the `size` bytes of a file, or of an `extent` of it.

    With `request_ids`, which are sorted hashes, only the records of those requests are wanted.
    """

    file: Place
    size: int
    extent: range | None = None
    request_ids: Ints | None = None

    def has(self, records: Records) -> Bools:
        """Marks the records that are wanted. An audit has no request id, and always is."""
        if self.request_ids is None or isinstance(records, AuditRecords):
            return np.ones(len(records.call), np.bool_)
        return np.isin(hash_text(records.request_id), self.request_ids)


def select_logs(reader: StateReader, scene: str, span: Span | None = None) -> list[LogPart]:
    parts = [LogPart(file, size) for file, size in reader.log_files(scene).items()]
    if span is None:
        return parts
    with ThreadPoolExecutor(_THREADS) as pool:
        starts = list(pool.map(lambda part: _start_of(reader, part.file), parts))
    skipped = set(_skipped(sorted(filter(None, starts)), span))
    return [part for part, start in zip(parts, starts, strict=True) if start not in skipped]


def _start_of(reader: StateReader, file: Place) -> _FileStart | None:
    for place, batch in enumerate(reader.log_batches(file)):
        records = batch.records
        if batch.kind == FrameKind.REQUESTS and isinstance(records, RequestRecords) and len(records.call):
            return _FileStart(int(records.call.min()), int(records.time_ms.min()), place > 0)
    return None


def _skipped(starts: Sequence[_FileStart], span: Span) -> Iterator[_FileStart]:
    """Yields the files outside the span. A process's last has no end."""
    for start, following in zip_longest(starts, starts[1:]):
        is_followed = following is not None and following.call < start.call + _CALLS_APART
        is_later = start.time_ms > span.last_ms and not start.follows_wins
        if is_later or (is_followed and following.time_ms < span.first_ms):
            yield start
