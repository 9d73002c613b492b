"""The format of the archive."""

from skewless.pipelines.formats.archive.commits import (
    MARKS_PREFIX,
    Commit,
    CommitRun,
    Note,
    Partition,
    PendingCommit,
    archived_names,
    as_archived,
    as_declared,
    declared_name,
    encode_commits,
    read_archive,
    read_commits,
    read_segment,
    rows_of_commits,
    rows_of_runs,
    runs_of,
)
from skewless.pipelines.formats.archive.freed_rows import FreedRows, freed_by_source
from skewless.pipelines.formats.archive.history_matching import Pairing

__all__ = [
    "MARKS_PREFIX",
    "Commit",
    "CommitRun",
    "FreedRows",
    "Note",
    "Pairing",
    "Partition",
    "PendingCommit",
    "archived_names",
    "as_archived",
    "as_declared",
    "declared_name",
    "encode_commits",
    "freed_by_source",
    "read_archive",
    "read_commits",
    "read_segment",
    "rows_of_commits",
    "rows_of_runs",
    "runs_of",
]
