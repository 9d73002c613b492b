"""The light runner: one process and no JVM. Each loop is one atomic write."""

import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

from skewless.jobs.streaming.ingest import Ingest
from skewless.jobs.streaming.job import HoldWatch, IngestJob, SamplesJob, Status, samples_folder
from skewless.jobs.streaming.samples import (
    Finisher,
    Outlet,
    SampleInput,
    checked_channels,
    encode_outputs,
    steps_of,
    watermark_of,
)
from skewless.jobs.streaming.topics import Share
from skewless.pipelines.joins.live import Draft, Flow

_CURSOR = b"cursor"
_LEAST_STEP_S = 0.2


def run_ingest(job: IngestJob, status: Status, stop: threading.Event) -> None:
    with closing(Ingest(job, Share())) as ingest:
        while not (stop.is_set() or ingest.is_done):
            status.counts.update(ingest.step())
            status.lag = ingest.lag


def run_samples(job: SamplesJob, status: Status, stop: threading.Event) -> Path:
    """Gives the folder of the side output."""
    channels = checked_channels(job)
    with ExitStack() as opened:
        folder = opened.enter_context(samples_folder(job, channels, "local"))
        outlet = opened.enter_context(closing(Outlet(job, channels, folder)))
        job = outlet.job
        steps = steps_of(job, channels)
        finisher = opened.enter_context(closing(Finisher(job, channels, folder.path / "pinned")))
        cursor = outlet.store.get([_CURSOR])[0]
        source = opened.enter_context(closing(SampleInput(job, channels, Share(), cursor)))
        holds = HoldWatch(job, outlet.counts)
        while True:
            next_step_at = time.monotonic() + _LEAST_STEP_S
            flow, draft = Flow(), Draft(outlet.store.get)
            source.read(flow)
            is_done, progress = source.is_done, source.progress
            watermark_ms = watermark_of(job, channels, progress)
            for step in steps:
                watermark_ms = step.run(draft, flow, watermark_ms)
            outputs = encode_outputs(finisher.outputs(flow, watermark_ms))
            if draft.changes or source.cursor != cursor:
                cursor = source.cursor
                outlet.commit(
                    outputs, flow.counts, [*draft.changes.items(), (_CURSOR, cursor)], [(0, watermark_ms)]
                )
            status.counts, status.lag, status.watermark_ms = outlet.counts, source.lag, watermark_ms
            status.label_sources = holds.look(progress, status.counts)
            is_last = stop.is_set() or is_done
            outlet.publish(is_last=is_last)
            if is_last:
                return outlet.aside
            if not any(source.lag.values()):
                stop.wait(next_step_at - time.monotonic())
