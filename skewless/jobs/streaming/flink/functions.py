"""The Flink functions. Each works on a processing-time timer of its key, which is a bucket's number."""

import functools
import json
import logging
import tempfile
import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pyflink.common import Types
from pyflink.datastream import KeyedProcessFunction
from pyflink.datastream.state import ListStateDescriptor, MapStateDescriptor, ValueStateDescriptor

from skewless.errors import SkewlessError
from skewless.feature_defs.compiler import load
from skewless.files import replace_file
from skewless.jobs.streaming.flink.records import Mark, Parcel, SinkReport, by_bucket, unpack_into
from skewless.jobs.streaming.ingest import Ingest
from skewless.jobs.streaming.job import IngestJob, StreamJob, StreamSamplesJob
from skewless.jobs.streaming.samples import (
    OutputTables,
    SampleInput,
    channels_of,
    encode_outputs,
    steps_of,
    watermark_of,
)
from skewless.jobs.streaming.topics import ReaderShare
from skewless.pipelines.joins.live.dataflow import Flow, PendingState
from skewless.pipelines.operators.framework import supplying_operators

Job = TypeVar("Job", bound=StreamJob)

# An empty state of a primitive byte array cannot be read in thread mode.
_BYTES = Types.PICKLED_BYTE_ARRAY()
_TICK_MS = 20
_GATHER_MS = 100
_REPORT_EVERY_S = 0.2


@dataclass(frozen=True)
class JobRun:
    """One submission of a job. A failure that the user can mend is written to `failure_file`."""

    id: str
    buckets: int
    failure_file: Path


class _Timed(KeyedProcessFunction, Generic[Job]):  # type: ignore[misc]
    def __init__(self, job: Job, run: JobRun) -> None:
        self._job, self._run = job, run

    def open(self, runtime_context: Any) -> None:
        logging.getLogger("kafka").setLevel(logging.WARNING)  # Flink would log its every metadata request.
        self._opened = ExitStack()
        self._opened.enter_context(supplying_operators(functools.partial(load, self._job.project)))
        self._saved = runtime_context.get_state(ValueStateDescriptor("books", Types.STRING()))

    def close(self) -> None:
        self._opened.close()

    def on_timer(self, timestamp: int, ctx: Any) -> Iterator[object]:
        saved = json.loads(self._saved.value() or "{}")
        try:
            results = list(self._work(ctx.get_current_key(), saved, ctx))
        except SkewlessError as error:
            replace_file(self._run.failure_file, str(error))
            raise
        self._saved.update(json.dumps(saved))
        yield from results

    @abstractmethod
    def _work(self, bucket: int, saved: dict[str, Any], ctx: Any) -> Iterable[object]:
        """`saved` is a small part of the bucket's state, to change in place."""

    def _wake(self, ctx: Any, period_ms: int) -> None:
        """At the next whole period, so that timers which are set meanwhile fall together."""
        timers = ctx.timer_service()
        timers.register_processing_time_timer((timers.current_processing_time() // period_ms + 1) * period_ms)

    def _parcels(self, bucket: int, parcel: Parcel, flow: Flow) -> Iterator[tuple[int, bytes]]:
        """Every bucket gets the mark. What is only passing through stays in this one."""
        batches = by_bucket(flow, self._run.buckets, bucket)
        for target in range(self._run.buckets):
            own = parcel if target == bucket else Parcel(bucket, parcel.mark)
            own.batches += batches.get(target, ())
            yield target, own.encode()

    def _report(self, parcel: Parcel, saved: dict[str, Any], outputs: bytes = b"") -> str:
        saved["serial"] = saved.get("serial", 0) + 1
        return SinkReport(
            parcel.sender, saved["serial"], parcel.mark, parcel.counts, parcel.lags, outputs
        ).encode()


class _Polling(_Timed[Job]):
    """Ticks only start the timer, which then keeps itself going."""

    def open(self, runtime_context: Any) -> None:
        super().open(runtime_context)
        self._readers: dict[int, Any] = {}
        self._reported_at: dict[int, float] = {}

    def process_element(self, value: int, ctx: Any) -> Iterator[object]:
        self._wake(ctx, _TICK_MS)
        yield from ()

    def _is_time_to_report(self, bucket: int) -> bool:
        if is_time := time.monotonic() - self._reported_at.get(bucket, -_REPORT_EVERY_S) >= _REPORT_EVERY_S:
            self._reported_at[bucket] = time.monotonic()
        return is_time


class IngestTopics(_Polling[IngestJob]):
    def _work(self, bucket: int, saved: dict[str, Any], ctx: Any) -> Iterator[str]:
        self._wake(ctx, _TICK_MS)
        if bucket not in self._readers:
            ingest = Ingest(self._job, ReaderShare(bucket, self._run.buckets))
            self._readers[bucket] = self._opened.enter_context(closing(ingest))
        ingest = self._readers[bucket]
        counts = ingest.step()
        if counts or self._is_time_to_report(bucket):
            mark = Mark(run_id=self._run.id, is_done=ingest.is_done)
            yield self._report(Parcel(bucket, mark, [], counts, {str(bucket): ingest.lag}), saved)


class ReadTopics(_Polling[StreamSamplesJob]):
    """Its offsets are keyed state, so a checkpoint holds them together with all that they caused."""

    def _work(self, bucket: int, saved: dict[str, Any], ctx: Any) -> Iterator[tuple[int, bytes]]:
        self._wake(ctx, _TICK_MS)
        if bucket not in self._readers:
            share, cursor = ReaderShare(bucket, self._run.buckets), saved.get("cursor", "").encode()
            source = SampleInput(self._job, channels_of(self._job), share, cursor)
            self._readers[bucket] = self._opened.enter_context(closing(source))
        source, flow = self._readers[bucket], Flow()
        source.read(flow)
        saved["cursor"] = source.cursor.decode()
        if flow.channels or flow.counts or self._is_time_to_report(bucket):
            mark = Mark(source.progress, run_id=self._run.id, is_done=source.is_done)
            yield from self._parcels(
                bucket, Parcel(bucket, mark, [], flow.counts, {str(bucket): source.lag}), flow
            )


class RunSteps(_Timed[StreamSamplesJob]):
    """Some steps of the join, by their `numbers`. Parcels gather for a moment, to be run together."""

    def __init__(self, job: StreamSamplesJob, run: JobRun, numbers: range) -> None:
        super().__init__(job, run)
        self._numbers = numbers

    def open(self, runtime_context: Any) -> None:
        super().open(runtime_context)
        self._inbox = runtime_context.get_list_state(ListStateDescriptor("inbox", _BYTES))
        self._state = runtime_context.get_map_state(MapStateDescriptor("join", _BYTES, _BYTES))
        self._channels = channels_of(self._job)
        self._steps = functools.cache(functools.partial(steps_of, self._job, self._channels))
        self._is_last = self._numbers.stop == len(self._steps(0))
        self._inputs = {name for number in self._numbers for name in self._steps(0)[number].inputs}
        self._tables_by_bucket: dict[int, OutputTables] = {}
        self._resumed: set[int] = set()

    def process_element(self, value: tuple[int, bytes], ctx: Any) -> Iterator[object]:
        bucket, parcel = value
        if bucket not in self._resumed:
            # A reader that was idle when the state was saved may have a backlog now, so each is heard anew.
            self._resumed.add(bucket)
            for sender in range(self._run.buckets):
                self._inbox.add(Parcel(sender, Mark()).encode())
        self._inbox.add(parcel)
        self._wake(ctx, _GATHER_MS)
        yield from ()

    def _work(self, bucket: int, saved: dict[str, Any], ctx: Any) -> Iterator[object]:
        flow, passing = Flow(), Parcel(bucket, Mark())
        mark = self._open_inbox(saved, flow, passing)
        watermark_ms = mark.watermark_ms
        # A timer from the saved state may fire before any reader has spoken. What they said in an earlier
        # run held under its options, such as --until, and must not move the watermark now.
        if self._numbers.start == 0 and mark.run_id == self._run.id:
            watermark_ms = watermark_of(self._job, self._channels, mark.progress)
        state = PendingState(lambda keys: list(map(self._state.get, keys)))
        for number in self._numbers:
            watermark_ms = self._steps(bucket)[number].run(state, flow, watermark_ms)
        self._state.put_all({key: value for key, value in state.changes.items() if value})
        for key in [key for key, value in state.changes.items() if not value]:
            self._state.remove(key)
        passing.mark, passing.counts = mark._replace(watermark_ms=watermark_ms), flow.counts
        if self._is_last:
            outputs = self._output_tables(bucket).outputs(flow, watermark_ms)
            yield self._report(passing, saved, encode_outputs(outputs))
        else:
            yield from self._parcels(bucket, passing, flow)

    def _open_inbox(self, saved: dict[str, Any], flow: Flow, passing: Parcel) -> Mark:
        marks = saved.setdefault("marks", [Mark()] * self._run.buckets)
        for parcel in map(Parcel.decode, self._inbox.get() or ()):
            marks[parcel.sender] = parcel.mark
            flow.counts.update(parcel.counts)
            passing.lags |= parcel.lags
            for batch in parcel.batches:
                if self._is_last or batch[0] in self._inputs:
                    unpack_into(flow, [batch])
                else:
                    passing.batches.append(batch)
        self._inbox.clear()
        return Mark.merged(list(map(Mark.of_json, marks)))

    def _output_tables(self, bucket: int) -> OutputTables:
        if bucket not in self._tables_by_bucket:
            scratch = Path(self._opened.enter_context(tempfile.TemporaryDirectory(prefix="skewless-")))
            tables = OutputTables(self._job, self._channels, scratch / "pinned")
            self._tables_by_bucket[bucket] = self._opened.enter_context(closing(tables))
        return self._tables_by_bucket[bucket]
