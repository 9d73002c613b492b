"""Selects the log files that hold the calls of a span of time, going by each file's first request.

A process numbers its calls upward from a random start. So files whose first calls are near each other are one
process's, and each ends where the next begins.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from skewless.files import Place
from skewless.offline.engines import Span
from skewless.offline.lookup.state_reader import StateReader
from skewless.pipelines.formats.encoding import FrameKind
from skewless.pipelines.formats.stage_logs import RequestRecords
from skewless.pipelines.jit import Bools, Ints

_CALLS_APART = 1 << 36
"""More than a process makes while one file is open, and far less than lie between two processes."""
_THREADS = 16


class _FileStart(NamedTuple):
    """A file's first request. Wins that come before it in the file may be any amount older."""

    call: int
    time_ms: int
    follows_wins: bool


class LogSelection(NamedTuple):
    """The files to read, with their sizes. `skipped` has the start and end of each run of calls left out."""

    files: dict[Place, int]
    skipped: Ints

    def has(self, calls: Ints) -> Bools:
        """Marks the selected calls.

        A skipped request's win may lie in a selected file, and is left out too.
        """
        return self.skipped.searchsorted(calls, "right") % 2 == 0


def select_logs(reader: StateReader, scene: str, span: Span | None = None) -> LogSelection:
    files = reader.log_files(scene)
    if span is None:
        return LogSelection(files, np.empty(0, np.int64))
    with ThreadPoolExecutor(_THREADS) as pool:
        starts = dict(zip(files, pool.map(lambda file: _start_of(reader, file), files), strict=True))
    skipped = _skipped(sorted(start for start in starts.values() if start), span)
    return LogSelection(
        {file: size for file, size in files.items() if starts[file] not in skipped},
        np.array([(start.call, end) for start, end in skipped.items()], np.int64).ravel(),
    )


def _start_of(reader: StateReader, file: Place) -> _FileStart | None:
    for place, batch in enumerate(reader.log_batches(file)):
        records = batch.records
        if batch.kind == FrameKind.REQUESTS and isinstance(records, RequestRecords) and len(records.call):
            return _FileStart(int(records.call.min()), int(records.time_ms.min()), place > 0)
    return None


def _skipped(starts: Sequence[_FileStart], span: Span) -> dict[_FileStart, int]:
    """Returns the files outside the span, each with the end of its calls. A process's last has no end."""
    skipped = {}
    for start, following in zip_longest(starts, starts[1:]):
        end = start.call + _CALLS_APART
        is_followed = following is not None and following.call < end
        is_later = start.time_ms > span.last_ms and not start.follows_wins
        if is_later or (is_followed and following.time_ms < span.first_ms):
            skipped[start] = following.call if is_followed else end
    return skipped
