"""The format of the archive, which is the commit log of every row that was ingested.

`commits` encodes and decodes one commit, naming its columns as `column_names` says, and `segments` reads
files of them. `retractions` are the commits that take rows back. `history_matching` matches archived rows to
the rows in a source's files. `freed_rows` records what `gc` has removed.
"""

from skewless.pipelines.formats.archive.column_names import (
    archived_names,
    as_archived,
    as_declared,
    declared_name,
)
from skewless.pipelines.formats.archive.commits import (
    LOAD_MARKS_PREFIX,
    Commit,
    CommitMetadata,
    CommitRun,
    Partition,
    PendingCommit,
    decode_runs,
    encode_commits,
    rows_of_commits,
    rows_of_runs,
)
from skewless.pipelines.formats.archive.freed_rows import FreedRows, freed_by_source
from skewless.pipelines.formats.archive.history_matching import HistoryMatch
from skewless.pipelines.formats.archive.retractions import (
    Retractions,
    retracted_copies,
    retraction_of,
    with_retractions,
)
from skewless.pipelines.formats.archive.segments import (
    read_archive,
    read_commits,
    read_retractions,
    read_segment,
)

__all__ = [
    "LOAD_MARKS_PREFIX",
    "Commit",
    "CommitMetadata",
    "CommitRun",
    "FreedRows",
    "HistoryMatch",
    "Partition",
    "PendingCommit",
    "Retractions",
    "archived_names",
    "as_archived",
    "as_declared",
    "declared_name",
    "decode_runs",
    "encode_commits",
    "freed_by_source",
    "read_archive",
    "read_commits",
    "read_retractions",
    "read_segment",
    "retracted_copies",
    "retraction_of",
    "rows_of_commits",
    "rows_of_runs",
    "with_retractions",
]
