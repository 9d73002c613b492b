"""Writes the stage logs. A request only queues its records, and a background thread takes them to the disk.

Records that cannot be written wait in memory and are tried again. Meanwhile wins are refused, so that none is
accepted and then lost. Requests go on, and their records are dropped if the buffer is full. A win then logs a
stand-in for its request's record.
"""

import atexit
import logging
import os
import threading
import time
import warnings
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from skewless.errors import SkewlessWarning, StateError
from skewless.feature_defs.plan import Plan
from skewless.online.stage_logs.call import SceneCall
from skewless.online.stage_logs.segment_files import LogFiles
from skewless.online.stage_logs.tokens import ParsedToken
from skewless.pipelines.columns import Column
from skewless.pipelines.formats.encoding import FrameKind
from skewless.pipelines.formats.stage_logs import (
    PackedRecord,
    ServedWinners,
    StageBatch,
    StageRecordBuilder,
    encode_batch,
)
from skewless.pipelines.jit import Ints

BUFFER_BYTES = 64 << 20

_WRITE_EVERY_S = 1.0
_REST_PER_CPU_S = 4  # While wins keep waiting for the disk, writing takes at most a fifth of the CPU.
_MAX_REST_S = 0.05
_WRITE_AT_BYTES = 2 << 20
_ENTRIES_PER_FRAME = 4096  # Joining this many holds the GIL for about a millisecond.
_PART_OVERHEAD_BYTES = 48  # What Python spends on a bytes object and its place in a tuple.

_PlanScene = tuple[str, str]  # A plan's fingerprint, and the name of a scene of it.
_Waiting = dict[_PlanScene, dict[FrameKind, list[PackedRecord]]]
_logger = logging.getLogger("skewless")


class LogSink(Protocol):
    """Another place for the frames to go, beside the files. It is called by one thread at a time."""

    def write(self, batch: StageBatch, frame: bytes) -> None:
        """`frame` is `batch`, encoded."""

    def flush(self) -> None:
        """Called after each run of writes."""


@dataclass
class _LogCounters:
    """The log's part of `stats()`. A record is what one call of `request` or `wins` logs of one kind."""

    records_written: int = 0
    records_dropped: int = 0
    records_failed: int = 0
    failed_writes: int = 0
    sink_failures: int = 0
    bytes_written: int = 0
    bytes_buffered: int = 0


class _Encoded(NamedTuple):
    scene: str
    frames: bytes
    records: int


class StageLog:
    """Buffers records and writes them about once a second. Threads may share one.

    Once `buffer_bytes` are waiting, requests' records are dropped and wins are refused. With
    `wait_when_full`, the caller writes the buffer instead.
    """

    def __init__(
        self,
        folder: os.PathLike[str],
        plan: Plan,
        *,
        wait_when_full: bool = False,
        buffer_bytes: int = BUFFER_BYTES,
        sinks: Sequence[LogSink] = (),
    ) -> None:
        self._plan = plan.fingerprint
        self._collectors = {
            (self._plan, name): StageRecordBuilder(scene) for name, scene in plan.scenes.items()
        }
        self._sinks = sinks
        self._files = LogFiles(Path(folder).absolute())
        self._wait_when_full, self._buffer_bytes = wait_when_full, buffer_bytes
        self._write_at_bytes = min(_WRITE_AT_BYTES, buffer_bytes // 2)
        self._lock = threading.Lock()  # Guards what follows. Never held while writing.
        self._waiting: _Waiting = {}
        self._waiting_bytes = 0
        self._counts = _LogCounters()
        self._waiters: list[Future[None]] = []
        self._closed = False
        self._writing = threading.Lock()
        self._drops_reported = 0
        self._unwritten: deque[_Encoded] = deque()
        self._failure: str | None = None
        self._last_error = ""
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="skewless-stage-log", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def request(self, call: SceneCall) -> None:
        """Queues the record of a request."""
        plan_scene = self._plan, call.scene.name
        identity = call.number, call.request_id, call.time_ms, call.pin
        self._add(plan_scene, self._collectors[plan_scene].request(*identity, call.columns, call.length))

    def wins(self, call: SceneCall, places: Ints, values: Mapping[str, Column]) -> None:
        """Logs winners of a call of this process. Raises `StateError` if the log cannot take them."""
        if len(places):
            plan_scene = self._plan, call.scene.name
            winners = self._collectors[plan_scene].winners(call.columns, places)
            self._add_wins(plan_scene, call.number, call, winners, values, is_own=True)

    def wins_by_token(
        self, token: ParsedToken, winners: ServedWinners, values: Mapping[str, Column], *, is_own: bool
    ) -> None:
        """Logs winners under the plan that served them. `is_own` says whether this log had their request."""
        if (plan_scene := (token.plan, token.scene.name)) not in self._collectors:
            self._collectors[plan_scene] = StageRecordBuilder(token.scene)
        self._add_wins(plan_scene, token.call, token, winners, values, is_own=is_own)

    def require_room(self) -> None:
        """Raises `StateError` while writes fail, or the disk is too far behind."""
        if (failure := self._failure) is not None:
            raise _unwritable(failure)
        if self._counts.bytes_buffered >= self._buffer_bytes and not self._wait_when_full:
            raise _unwritable(f"the disk is {self._buffer_bytes:,} bytes behind")

    def written(self) -> Future[None]:
        """Asks for a write now. The result comes once every record so far is on the disk."""
        waiter: Future[None] = Future()
        waiter.set_running_or_notify_cancel()  # So that a caller who gives up cannot cancel it.
        with self._lock:
            self._refuse_if_closed()
            self._waiters.append(waiter)
        self._wake.set()
        return waiter

    def flush(self) -> None:
        """Returns once every record so far is on the disk, or else raises `StateError`."""
        with self._writing:
            with self._lock:
                waiting, size, waiters = self._waiting, self._waiting_bytes, self._waiters
                self._waiting, self._waiting_bytes, self._waiters = {}, 0, []
            failures = [*map(self._encode, waiting, waiting.values()), self._write()]
            with self._lock:
                self._counts.bytes_buffered -= size
            if dropped := self._counts.records_dropped - self._drops_reported:
                self._drops_reported += dropped
                _logger.warning("the stage log's buffer was full: %d records were dropped", dropped)
        if failure := next(filter(None, failures), None):
            self._last_error = failure
            for waiter in waiters:
                waiter.set_exception(_unwritable(failure))
            raise _unwritable(failure)
        for waiter in waiters:
            waiter.set_result(None)

    def close(self) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed = True
        atexit.unregister(self.close)
        self._wake.set()
        self._thread.join()
        with suppress(StateError):
            self.flush()
        self._files.close()
        self._counts.records_failed += sum(encoded.records for encoded in self._unwritten)
        if failed := self._counts.records_failed:
            message = f"{failed} stage log records were lost to failed writes ({self._last_error})"
            warnings.warn(f"{message}; their samples will be missing", SkewlessWarning, stacklevel=2)

    def stats(self) -> dict[str, int]:
        with self._lock:
            return asdict(self._counts)

    def _add_wins(
        self,
        plan_scene: _PlanScene,
        number: int,
        call: SceneCall | ParsedToken,
        winners: ServedWinners,
        values: Mapping[str, Column],
        *,
        is_own: bool,
    ) -> None:
        self.require_room()
        collector = self._collectors[plan_scene]
        entries = collector.wins(number, call.request_id, winners, values)
        # Another process may have been killed before it wrote the request's record.
        if not is_own or self._counts.records_dropped or self._counts.records_failed:
            entries |= collector.stand_in(number, call.request_id, call.time_ms, call.pin, winners.columns)
        self._add(plan_scene, entries)

    def _add(self, plan_scene: _PlanScene, entries: dict[FrameKind, PackedRecord]) -> None:
        if self._wait_when_full and self._counts.bytes_buffered >= self._buffer_bytes:
            self.flush()
        size = 0
        for entry in entries.values():
            size += sum(map(len, entry), _PART_OVERHEAD_BYTES * len(entry))
        with self._lock:
            self._refuse_if_closed()
            is_full = self._counts.bytes_buffered >= self._buffer_bytes and not self._wait_when_full
            if is_full and FrameKind.WINS not in entries:
                self._counts.records_dropped += len(entries)
                return
            if plan_scene not in self._waiting:
                self._waiting[plan_scene] = defaultdict(list)
            for kind, entry in entries.items():
                self._waiting[plan_scene][kind].append(entry)
            self._counts.bytes_buffered += size
            self._waiting_bytes += size
            if self._waiting_bytes >= self._write_at_bytes:
                self._wake.set()

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise StateError("the stage log is closed")

    def _run(self) -> None:
        while not self._closed:
            self._wake.wait(_WRITE_EVERY_S)
            self._wake.clear()
            started_s = time.thread_time()
            with suppress(StateError):  # It has been logged, and wins are refused for it.
                self.flush()
            time.sleep(min(_REST_PER_CPU_S * (time.thread_time() - started_s), _MAX_REST_S))

    def _encode(self, plan_scene: _PlanScene, waiting: dict[FrameKind, list[PackedRecord]]) -> str | None:
        """Queues the records' frames for the disk, and sends them to the sinks. Returns any failure."""
        scene, count = plan_scene[1], sum(map(len, waiting.values()))
        try:
            encoded = [(batch, encode_batch(batch)) for batch in self._batches(plan_scene, waiting)]
        except Exception as error:  # Whatever went wrong, the thread must live to write the next batch.
            _logger.error("%d stage log records of scene %r were not written: %s", count, scene, error)
            with self._lock:
                self._counts.records_failed += count
            return repr(error)
        self._unwritten.append(_Encoded(scene, b"".join(frame for _, frame in encoded), count))
        with self._lock:
            self._counts.bytes_buffered += len(self._unwritten[-1].frames)
        for sink in self._sinks:
            self._send(sink, encoded)
        return None

    def _write(self) -> str | None:
        """Writes the queued frames in order, and keeps those that it cannot. Returns the failure, if any."""
        while self._unwritten:
            scene, frames, count = self._unwritten[0]
            try:
                self._files.write(scene, frames)
            except OSError as error:
                if self._failure is None:
                    _logger.error("stage log records were not written, and will be tried again: %s", error)
                self._failure = error.strerror or repr(error)
                with self._lock:
                    self._counts.failed_writes += 1
                return self._failure
            self._unwritten.popleft()
            with self._lock:
                self._counts.records_written += count
                self._counts.bytes_written += len(frames)
                self._counts.bytes_buffered -= len(frames)
        self._failure = None
        return None

    def _send(self, sink: LogSink, encoded: list[tuple[StageBatch, bytes]]) -> None:
        try:
            for batch, frame in encoded:
                sink.write(batch, frame)
            sink.flush()
        except Exception as error:  # The files have these records, and must go on getting the next.
            _logger.error("stage log records did not reach %s: %s", type(sink).__name__, error)
            with self._lock:
                self._counts.sink_failures += 1

    def _batches(
        self, plan_scene: _PlanScene, waiting: dict[FrameKind, list[PackedRecord]]
    ) -> Iterator[StageBatch]:
        plan, scene = plan_scene
        # Requests go first, so that a torn file never holds a win without its request.
        for kind, entries in sorted(
            waiting.items(), key=lambda item: (item[0] != FrameKind.STAND_INS, item[0])
        ):
            for start in range(0, len(entries), _ENTRIES_PER_FRAME):
                records = self._collectors[plan_scene].records(
                    kind, entries[start : start + _ENTRIES_PER_FRAME]
                )
                yield StageBatch(kind, scene, plan, records)


def _unwritable(cause: str) -> StateError:
    return StateError(f"the stage logs cannot be written: {cause}")
