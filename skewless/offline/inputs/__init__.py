"""Cuts files, lake tables and database tables into splits, which are what an engine's tasks read.

1. `pinned_tables` opens each table once for a job, so that all of it is read at one version.
2. `splits` is the entry point. It cuts loose files itself, and leaves tables to `lake_splits` and
   `database_tables`.
3. `row_groups` skips the Parquet row groups that a job does not need, and `row_widths` measures the rest.
   `side_by_side` interleaves the splits of files that are compared with each other.
"""

from skewless.offline.inputs.lake_splits import LakeTable
from skewless.offline.inputs.pinned_tables import TablePins
from skewless.offline.inputs.row_groups import FOOTER_THREADS, group_times, row_group_runs
from skewless.offline.inputs.splits import (
    estimated_work_bytes,
    file_splits,
    open_input,
    read_location,
    split_input,
)

__all__ = [
    "FOOTER_THREADS",
    "LakeTable",
    "TablePins",
    "estimated_work_bytes",
    "file_splits",
    "group_times",
    "open_input",
    "read_location",
    "row_group_runs",
    "split_input",
]
