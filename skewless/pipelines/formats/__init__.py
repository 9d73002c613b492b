"""The formats of a state folder, as bytes and streams. `online` writes them and `offline` reads them."""

from skewless.pipelines.formats import layout
from skewless.pipelines.formats.columnar import decode_columns, encode_column
from skewless.pipelines.formats.commit_matching import Pairing
from skewless.pipelines.formats.commits import (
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
from skewless.pipelines.formats.frames import Kind, encode_frame, read_frames
from skewless.pipelines.formats.freed_rows import FreedRows, freed_by_source
from skewless.pipelines.formats.layout import MARKER, model_id_of
from skewless.pipelines.formats.malformed import decoding, require
from skewless.pipelines.formats.quarantine import quarantine_lines
from skewless.pipelines.formats.sealed_files import decode_notes, encode_notes, sealed, unsealed
from skewless.pipelines.formats.sections import encode_section, read_sections
from skewless.pipelines.formats.stage_collector import Collector, PackedRecord, ServedWinners, is_audited
from skewless.pipelines.formats.stage_records import (
    DEGRADED_PIN,
    AuditRecords,
    Records,
    RequestRecords,
    StageBatch,
    WinRecords,
    decode_batch,
    encode_batch,
    joined,
    logged_types,
)

__all__ = [
    "DEGRADED_PIN",
    "MARKER",
    "MARKS_PREFIX",
    "AuditRecords",
    "Collector",
    "Commit",
    "CommitRun",
    "FreedRows",
    "Kind",
    "Note",
    "PackedRecord",
    "Pairing",
    "Partition",
    "PendingCommit",
    "Records",
    "RequestRecords",
    "ServedWinners",
    "StageBatch",
    "WinRecords",
    "archived_names",
    "as_archived",
    "as_declared",
    "declared_name",
    "decode_batch",
    "decode_columns",
    "decode_notes",
    "decoding",
    "encode_batch",
    "encode_column",
    "encode_commits",
    "encode_frame",
    "encode_notes",
    "encode_section",
    "freed_by_source",
    "is_audited",
    "joined",
    "layout",
    "logged_types",
    "model_id_of",
    "quarantine_lines",
    "read_archive",
    "read_commits",
    "read_frames",
    "read_sections",
    "read_segment",
    "require",
    "rows_of_commits",
    "rows_of_runs",
    "runs_of",
    "sealed",
    "unsealed",
]
