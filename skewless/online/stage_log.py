"""The stage logs' writer. Requests hand it records and go on; a thread of its own takes them to the disk."""

import atexit
import logging
import os
import threading
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from skewless.errors import SkewlessWarning, StateError
from skewless.feature_defs.plan import Plan
from skewless.online.log_files import LogFiles
from skewless.pipelines.column import Column
from skewless.pipelines.kernel import Ints
from skewless.pipelines.records.collector import Collector, Entry
from skewless.pipelines.records.frames import Kind
from skewless.pipelines.records.stages import Batch, encode_batch
from skewless.pipelines.specs import Scene

BUFFER_BYTES = 64 << 20

_WRITE_EVERY_S = 1.0
_WRITE_AT_BYTES = 2 << 20
_ENTRIES_PER_FRAME = 4096  # Joining this many holds the GIL for about a millisecond.
_PART_OVERHEAD_BYTES = 48  # What Python spends on a bytes object and its place in a tuple.

_Waiting = dict[str, dict[Kind, list[Entry]]]
_logger = logging.getLogger("skewless")


@dataclass
class _Counts:
    """A record here is what one call of `request` or `wins` logs of one kind."""

    records_written: int = 0
    records_dropped: int = 0
    records_failed: int = 0
    failed_writes: int = 0
    bytes_written: int = 0
    bytes_buffered: int = 0


class StageLog:
    """Safe to share between threads. Once `buffer_bytes` wait for the disk, new records are dropped."""

    def __init__(
        self,
        folder: os.PathLike[str],
        plan: Plan,
        *,
        wait_when_full: bool = False,
        buffer_bytes: int = BUFFER_BYTES,
    ) -> None:
        self._plan = plan.fingerprint
        self._collectors = {name: Collector(scene) for name, scene in plan.scenes.items()}
        self._files = LogFiles(Path(folder).absolute())
        self._wait_when_full, self._buffer_bytes = wait_when_full, buffer_bytes
        self._write_at_bytes = min(_WRITE_AT_BYTES, buffer_bytes // 2)
        self._lock = threading.Lock()  # Guards what follows. Never held while writing.
        self._waiting: _Waiting = {}
        self._waiting_bytes = 0
        self._counts = _Counts()
        self._closed = False
        self._writing = threading.Lock()
        self._drops_reported = 0
        self._last_error = ""
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="skewless-stage-log", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def request(
        self,
        scene: Scene,
        call: int,
        request_id: str,
        time_ms: int,
        pin: int,
        columns: Mapping[str, Column],
        length: int,
    ) -> None:
        """`columns` are the inputs, stored and derived values of a call with `length` candidates."""
        self._add(
            scene, self._collectors[scene.name].request(call, request_id, time_ms, pin, columns, length)
        )

    def wins(
        self,
        scene: Scene,
        call: int,
        request_id: str,
        columns: Mapping[str, Column],
        winners: Ints,
        values: Mapping[str, Column],
    ) -> None:
        """`winners` must be rows of `columns`. `values` have one row for each winner."""
        if len(winners):
            self._add(scene, self._collectors[scene.name].wins(call, request_id, columns, winners, values))

    def flush(self) -> None:
        """Return once every record so far is on the disk or counted as lost."""
        with self._writing:
            with self._lock:
                waiting, size = self._waiting, self._waiting_bytes
                self._waiting, self._waiting_bytes = {}, 0
            try:
                for scene, entries in waiting.items():
                    self._write(scene, entries)
            finally:
                with self._lock:
                    self._counts.bytes_buffered -= size
            if dropped := self._counts.records_dropped - self._drops_reported:
                self._drops_reported += dropped
                _logger.warning("the stage log's buffer was full: %d records were dropped", dropped)

    def close(self) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed = True
        atexit.unregister(self.close)
        self._wake.set()
        self._thread.join()
        self.flush()
        self._files.close()
        dropped, failed = self._counts.records_dropped, self._counts.records_failed
        causes = [f"{dropped} to a full buffer"] if dropped else []
        causes += [f"{failed} to failed writes ({self._last_error})"] if failed else []
        if causes:
            message = f"stage log records were lost: {' and '.join(causes)}; their samples will be missing"
            warnings.warn(message, SkewlessWarning, stacklevel=2)

    def stats(self) -> dict[str, int]:
        with self._lock:
            return asdict(self._counts)

    def _add(self, scene: Scene, entries: dict[Kind, Entry]) -> None:
        if self._wait_when_full and self._counts.bytes_buffered >= self._buffer_bytes:
            self.flush()
        size = 0
        for entry in entries.values():
            size += sum(map(len, entry), _PART_OVERHEAD_BYTES * len(entry))
        with self._lock:
            if self._closed:
                raise StateError("the stage log is closed")
            if self._counts.bytes_buffered >= self._buffer_bytes and not self._wait_when_full:
                self._counts.records_dropped += len(entries)
                return
            if scene.name not in self._waiting:
                self._waiting[scene.name] = defaultdict(list)
            for kind, entry in entries.items():
                self._waiting[scene.name][kind].append(entry)
            self._counts.bytes_buffered += size
            self._waiting_bytes += size
            if self._waiting_bytes >= self._write_at_bytes:
                self._wake.set()

    def _run(self) -> None:
        while not self._closed:
            self._wake.wait(_WRITE_EVERY_S)
            self._wake.clear()
            self.flush()

    def _write(self, scene: str, waiting: dict[Kind, list[Entry]]) -> None:
        count = sum(map(len, waiting.values()))
        try:
            frames = b"".join(self._frames(scene, waiting))
            self._files.write(scene, frames)
        except Exception as error:  # Whatever went wrong, the thread must live to write the next batch.
            self._last_error = str(error)
            _logger.error("%d stage log records of scene %r were not written: %s", count, scene, error)
            with self._lock:
                self._counts.records_failed += count
                self._counts.failed_writes += 1
        else:
            with self._lock:
                self._counts.records_written += count
                self._counts.bytes_written += len(frames)

    def _frames(self, scene: str, waiting: dict[Kind, list[Entry]]) -> Iterator[bytes]:
        # Requests go first, so that a torn file never holds a win without its request.
        for kind, entries in sorted(waiting.items()):
            for start in range(0, len(entries), _ENTRIES_PER_FRAME):
                records = self._collectors[scene].records(kind, entries[start : start + _ENTRIES_PER_FRAME])
                yield encode_batch(Batch(kind, scene, self._plan, records))
