"""The format of the archive."""

from skewless.pipelines.formats.archive.commits import (
    LOAD_MARKS_PREFIX,
    Commit,
    CommitMetadata,
    CommitRun,
    Partition,
    PendingCommit,
    archived_names,
    as_archived,
    as_declared,
    declared_name,
    decode_runs,
    encode_commits,
    read_archive,
    read_commits,
    read_segment,
    rows_of_commits,
    rows_of_runs,
)
from skewless.pipelines.formats.archive.freed_rows import FreedRows, freed_by_source
from skewless.pipelines.formats.archive.history_matching import HistoryMatch

__all__ = [
    "LOAD_MARKS_PREFIX",
    "Commit",
    "CommitMetadata",
    "CommitRun",
    "FreedRows",
    "HistoryMatch",
    "Partition",
    "PendingCommit",
    "archived_names",
    "as_archived",
    "as_declared",
    "declared_name",
    "decode_runs",
    "encode_commits",
    "freed_by_source",
    "read_archive",
    "read_commits",
    "read_segment",
    "rows_of_commits",
    "rows_of_runs",
]
