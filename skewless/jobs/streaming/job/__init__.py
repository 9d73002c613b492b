"""Describes a streaming job, whichever runner runs it.

`specs` holds its options, and `folder` its stored state. While it runs, it updates a `status`, which
`metrics` serves, and `silent_sources` logs the sources that hold it up.
"""

from skewless.jobs.streaming.job.folder import JobFolder, join_fingerprint, locked_job_folder, samples_folder
from skewless.jobs.streaming.job.metrics import serving_metrics
from skewless.jobs.streaming.job.silent_sources import FUTURE_COUNTS, SilenceReporter
from skewless.jobs.streaming.job.specs import IngestJob, StreamJob, StreamSamplesJob
from skewless.jobs.streaming.job.status import JobStatus

__all__ = [
    "FUTURE_COUNTS",
    "IngestJob",
    "JobFolder",
    "JobStatus",
    "SilenceReporter",
    "StreamJob",
    "StreamSamplesJob",
    "join_fingerprint",
    "locked_job_folder",
    "samples_folder",
    "serving_metrics",
]
