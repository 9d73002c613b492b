"""Writes the rows of a backfill or of samples.

`sinks` say what each partition does with its finished rows. `destination` runs a job into one file or one
folder, and `daily` into a folder for each day. `staleness` tells which days are up to date.
"""

from skewless.offline.output.destination import Destination
from skewless.offline.output.sinks import (
    Job,
    JobResult,
    JobSummary,
    OutputRows,
    Sink,
    as_data_frame,
    discard,
    gather,
)

__all__ = [
    "Destination",
    "Job",
    "JobResult",
    "JobSummary",
    "OutputRows",
    "Sink",
    "as_data_frame",
    "discard",
    "gather",
]
