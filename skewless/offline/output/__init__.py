"""Writes the rows of a backfill or of samples.

`sinks` say what each partition does with its finished rows. `destination` runs a job into one file,
folder or table, and `daily` runs it a day at a time. `staleness` tells which days are up to date. Staged
files are published by `day_folders`, or by `tables` in Delta and Iceberg.
"""

from skewless.offline.output.destination import Destination, destination_format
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
    "destination_format",
    "discard",
    "gather",
]
