"""Keeps a job on its state's live plan. When a plan is applied, the job stops and resumes under it."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from skewless.errors import InputError, StoreUnavailable
from skewless.feature_defs.plan import Plan
from skewless.jobs.streaming.ingest import streamed_leaves
from skewless.jobs.streaming.job import IngestJob, JobStatus, StreamSamplesJob, join_fingerprint
from skewless.jobs.streaming.samples import channels_of, checked_channels
from skewless.jobs.streaming.topics import MessageDecoder
from skewless.online.kafka import BrokersAway
from skewless.online.state import Background, LivePlans, LogClaim, StateFolder, save_claim
from skewless.pipelines.joins.live.dataflow import NEVER_MS
from skewless.pipelines.specs import fingerprint

Job = TypeVar("Job", IngestJob, StreamSamplesJob)
Result = TypeVar("Result")

_LOOK_EVERY_S = 0.1
_CLAIM_EVERY_S = 60.0
_RETRY_S = 0.5
_logger = logging.getLogger("skewless")


@dataclass(frozen=True)
class _Checked(Generic[Job]):
    """Holds the job as it would run under a plan, or None if it is to stay on its present plan."""

    job: Job | None

    def close(self) -> None:
        """Does nothing, as a job that is not running holds no resources."""


def ingest_under_live_plans(
    job: IngestJob,
    status: JobStatus,
    stop: threading.Event,
    run: Callable[[IngestJob, threading.Event], None],
) -> None:
    """Calls `run` for the job, and again under each plan that is applied, until `stop` is set."""

    def under(plan: Plan, running: IngestJob | None) -> IngestJob:
        moved = replace(job, plan=plan)
        MessageDecoder(plan, job.project, streamed_leaves(moved).values())
        return moved

    _follow(under(job.plan, None), under, status, stop, run)


def samples_under_live_plans(
    job: StreamSamplesJob,
    status: JobStatus,
    stop: threading.Event,
    run: Callable[[StreamSamplesJob, threading.Event], Result],
) -> Result:
    """Calls `run` for the job, and again under each plan that is applied, until `stop` is set.

    If a plan no longer has these samples, the job stays as it is, to close those that are open. Meanwhile it
    claims the stage logs that it still needs, so that `gc` keeps them.
    """
    channels = checked_channels(job)
    folder, name = StateFolder(job.state), fingerprint(job.scene, str(job.out), job.out_topic)

    def under(plan: Plan, running: StreamSamplesJob | None) -> StreamSamplesJob | None:
        try:
            join = join_fingerprint(checked_channels(moved := replace(job, plan=plan)))
        except InputError as error:
            _logger.warning("these samples do not follow plan %s: %s", plan.fingerprint, error)
            return None
        if running and job.eager and join != join_fingerprint(channels):
            raise InputError(
                "with --eager, samples that it has sent cannot be corrected under other impressions, labels, "
                "key or negatives; stop it, and start it afterwards with a new output"
            )
        return moved

    def run_claiming(job: StreamSamplesJob, stop: threading.Event) -> Result:
        nonlocal channels
        channels = channels_of(job)
        return run(job, stop)

    def claim() -> None:
        if status.watermark_ms != NEVER_MS:
            span_ms = channels.closing_ms + channels.impressions.within_ms
            save_claim(folder, name, LogClaim(job.scene, status.watermark_ms - span_ms))

    with closing(Background()) as background:
        background.repeat("claiming logs", claim, _CLAIM_EVERY_S)
        result = _follow(job, under, status, stop, run_claiming)
    claim()
    return result


def _follow(
    job: Job,
    under: Callable[[Plan, Job | None], Job | None],
    status: JobStatus,
    stop: threading.Event,
    run: Callable[[Job, threading.Event], Result],
) -> Result:
    running: Job | None = None
    plans = LivePlans(job.plan, job.state, lambda plan: _Checked(under(plan, running)), project=job.project)
    interrupt = threading.Event()

    def wanted() -> Job:
        return plans.current.job or running or job

    def look() -> None:
        if not stop.is_set():
            plans.refresh()
        if stop.is_set() or wanted() is not running:
            interrupt.set()

    with closing(plans), closing(Background()) as background:
        plans.refresh()
        running, has_switched = wanted(), False
        background.repeat("following the plans", look, _LOOK_EVERY_S)
        while True:
            status.plan = running.plan.fingerprint
            try:
                result = run(running, interrupt)
                if stop.is_set() or not interrupt.is_set():
                    return result
            except (BrokersAway, StoreUnavailable) as error:
                # A runner gives up on an outage as it starts or ends. During a switch, the job must go on.
                if stop.is_set() or not (has_switched or interrupt.is_set()):
                    raise
                _logger.warning("%s; trying again", error)
                stop.wait(_RETRY_S)
            running, interrupt, has_switched = wanted(), threading.Event(), True
