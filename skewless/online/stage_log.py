"""The stage logs' writer. Requests hand it records and go on; a thread of its own takes them to the disk."""

import atexit
import logging
import os
import threading
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Protocol

from skewless.errors import SkewlessWarning, StateError
from skewless.feature_defs.plan import Plan
from skewless.online.log_files import LogFiles
from skewless.online.wins.tokens import Ticket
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

_Served = tuple[str, str]  # A plan's fingerprint, and the name of a scene of it.
_Waiting = dict[_Served, dict[Kind, list[Entry]]]
_logger = logging.getLogger("skewless")


class LogSink(Protocol):
    """Another place for the frames to go, beside the files. It is called by one thread at a time."""

    def write(self, batch: Batch, frame: bytes) -> None:
        """`frame` is `batch`, encoded."""

    def flush(self) -> None:
        """Called after each run of writes."""


@dataclass
class _Counts:
    """A record here is what one call of `request` or `wins` logs of one kind."""

    records_written: int = 0
    records_dropped: int = 0
    records_failed: int = 0
    failed_writes: int = 0
    sink_failures: int = 0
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
        sinks: Sequence[LogSink] = (),
    ) -> None:
        self._plan = plan.fingerprint
        self._collectors = {(self._plan, name): Collector(scene) for name, scene in plan.scenes.items()}
        self._sinks = sinks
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
        served = self._plan, scene.name
        self._add(served, self._collectors[served].request(call, request_id, time_ms, pin, columns, length))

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
            served = self._plan, scene.name
            self._add(served, self._collectors[served].wins(call, request_id, columns, winners, values))

    def bare_wins(
        self, ticket: Ticket, winners: Ints, values: Mapping[str, Column], *, stand_in: bool
    ) -> None:
        """Wins with only what their token holds, under the plan that served them.

        With `stand_in`, so is their request, in case its own record was lost.
        """
        served, columns = (ticket.plan, ticket.scene.name), ticket.columns()
        if served not in self._collectors:
            self._collectors[served] = Collector(ticket.scene)
        collector = self._collectors[served]
        entries = collector.wins(ticket.call, ticket.request_id, columns, winners, values)
        if stand_in:
            entries |= collector.stand_in(ticket.call, ticket.request_id, ticket.time_ms, ticket.pin, columns)
        self._add(served, entries)

    def flush(self) -> None:
        """Return once every record so far is on the disk or counted as lost."""
        with self._writing:
            with self._lock:
                waiting, size = self._waiting, self._waiting_bytes
                self._waiting, self._waiting_bytes = {}, 0
            try:
                for served, entries in waiting.items():
                    self._write(served, entries)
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

    def _add(self, served: _Served, entries: dict[Kind, Entry]) -> None:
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
            if served not in self._waiting:
                self._waiting[served] = defaultdict(list)
            for kind, entry in entries.items():
                self._waiting[served][kind].append(entry)
            self._counts.bytes_buffered += size
            self._waiting_bytes += size
            if self._waiting_bytes >= self._write_at_bytes:
                self._wake.set()

    def _run(self) -> None:
        while not self._closed:
            self._wake.wait(_WRITE_EVERY_S)
            self._wake.clear()
            self.flush()

    def _write(self, served: _Served, waiting: dict[Kind, list[Entry]]) -> None:
        scene, count = served[1], sum(map(len, waiting.values()))
        encoded: list[tuple[Batch, bytes]] = []
        try:
            encoded = [(batch, encode_batch(batch)) for batch in self._batches(served, waiting)]
            frames = b"".join(frame for _, frame in encoded)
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
        for sink in self._sinks:
            self._send(sink, encoded)

    def _send(self, sink: LogSink, encoded: list[tuple[Batch, bytes]]) -> None:
        try:
            for batch, frame in encoded:
                sink.write(batch, frame)
            sink.flush()
        except Exception as error:  # The files have these records, and must go on getting the next.
            _logger.error("stage log records did not reach %s: %s", type(sink).__name__, error)
            with self._lock:
                self._counts.sink_failures += 1

    def _batches(self, served: _Served, waiting: dict[Kind, list[Entry]]) -> Iterator[Batch]:
        plan, scene = served
        # Requests go first, so that a torn file never holds a win without its request.
        for kind, entries in sorted(waiting.items(), key=lambda item: (item[0] != Kind.STAND_INS, item[0])):
            for start in range(0, len(entries), _ENTRIES_PER_FRAME):
                records = self._collectors[served].records(kind, entries[start : start + _ENTRIES_PER_FRAME])
                yield Batch(kind, scene, plan, records)
