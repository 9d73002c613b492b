"""Finds and reads stage log files for the jobs that erase, free or back them up."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from skewless.pipelines.columns import NO_INTS
from skewless.pipelines.formats.encoding import read_frames
from skewless.pipelines.formats.stage_logs import RequestRecords, StageBatch, decode_batch
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.jit import Ints


def log_files(state: Path) -> list[Path]:
    return sorted((state / layout.LOGS).glob(f"*/*{layout.LOG_SUFFIX}"))


def batches_in(path: Path) -> Iterator[StageBatch]:
    with path.open("rb") as stream:
        for frame in read_frames(stream, str(path), may_be_torn=True):
            yield decode_batch(frame, str(path))


@contextmanager
def locked_log(path: Path) -> Iterator[IO[bytes]]:
    """Keeps the file's writer out. If the file is then replaced or removed, the writer starts a new one."""
    with path.open("r+b") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        yield stream


class LogFileIndex:
    """What one log file held when it was read.

    `served` has the (plan, scene) pairs of its records, and `calls` the calls that any record is of.
    `requested`, `time_ms` and `pins` have the call, time and pin of each request record.
    """

    def __init__(self, path: Path) -> None:
        status = path.stat()
        self.path, self.size, self.modified_s = path, status.st_size, status.st_mtime
        self.served: set[tuple[str, str]] = set()
        calls, requests = [NO_INTS], []
        for batch in batches_in(path):
            self.served.add((batch.plan, batch.scene))
            calls.append(batch.records.call)
            if isinstance(records := batch.records, RequestRecords):
                requests.append(np.stack([records.call, records.time_ms, records.pin]))
        self.calls: Ints = np.unique(np.concatenate(calls))
        self.requested, self.time_ms, self.pins = np.hstack([np.empty((3, 0), np.int64), *requests])

    def remove_unless_grown(self) -> bool:
        """Removes the file, unless it has gained records since it was read. Returns whether it did."""
        with locked_log(self.path):
            if is_same := self.path.stat().st_size == self.size:
                self.path.unlink()
        return is_same
