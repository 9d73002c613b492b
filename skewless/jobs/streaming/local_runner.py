"""The local runner, which runs a job in this process with no JVM.

Each pass of a loop stores its offsets, its state and its output in one atomic write, so a job that is killed
neither loses nor repeats a message.
"""

import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

from skewless.jobs.streaming.ingest import Ingest
from skewless.jobs.streaming.job import (
    IngestJob,
    JobStatus,
    SilenceReporter,
    StreamSamplesJob,
    samples_folder,
)
from skewless.jobs.streaming.samples import (
    Outbox,
    OutputTables,
    SampleInput,
    checked_channels,
    encode_outputs,
    steps_of,
    watermark_of,
)
from skewless.jobs.streaming.topics import ReaderShare
from skewless.pipelines.joins.live.dataflow import Flow, PendingState

_CURSOR = b"cursor"
_LEAST_STEP_S = 0.2


def run_ingest(job: IngestJob, status: JobStatus, stop: threading.Event) -> None:
    """Ingests the topics until `stop` is set or the job is done."""
    with closing(Ingest(job, ReaderShare())) as ingest:
        while not (stop.is_set() or ingest.is_done):
            status.counts.update(ingest.step())
            status.lag = ingest.lag


def run_samples(job: StreamSamplesJob, status: JobStatus, stop: threading.Event) -> Path:
    """Runs the sample join until `stop` is set or the job is done. Returns the side output's folder."""
    channels = checked_channels(job)
    with ExitStack() as opened:
        folder = opened.enter_context(samples_folder(job, channels, "local"))
        outbox = opened.enter_context(closing(Outbox(job, channels, folder)))
        job = outbox.job
        steps = steps_of(job, channels)
        tables = opened.enter_context(closing(OutputTables(job, channels, folder.path / "pinned")))
        cursor = outbox.store.get([_CURSOR])[0]
        source = opened.enter_context(closing(SampleInput(job, channels, ReaderShare(), cursor)))
        silences = SilenceReporter(job, outbox.counts)
        while True:
            next_step_at = time.monotonic() + _LEAST_STEP_S
            flow, state = Flow(), PendingState(outbox.store.get)
            source.read(flow)
            is_done, progress = source.is_done, source.progress
            watermark_ms = watermark_of(job, channels, progress)
            for step in steps:
                watermark_ms = step.run(state, flow, watermark_ms)
            outputs = encode_outputs(tables.outputs(flow, watermark_ms))
            if state.changes or source.cursor != cursor:
                cursor = source.cursor
                outbox.commit(
                    outputs, flow.counts, [*state.changes.items(), (_CURSOR, cursor)], [(0, watermark_ms)]
                )
            status.counts, status.lag, status.watermark_ms = outbox.counts, source.lag, watermark_ms
            status.awaited_sources = silences.report(progress, status.counts)
            is_last = stop.is_set() or is_done
            outbox.publish(is_last=is_last)
            if is_last:
                return outbox.aside
            if not any(source.lag.values()):
                stop.wait(next_step_at - time.monotonic())
