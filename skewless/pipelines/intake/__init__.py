"""Turns users' raw rows into typed columns, with the same code for files, live ingest and requests.

`batch` wraps raw rows from anywhere. `row_typing` filters, explodes and types one batch, using `paths`,
`selection` and the converters in `values`. `source_intake` then judges a source's batches together, and
`messages` judges a stream's one message at a time; both use `missing_fields` and `time_units`. Last, `dedupe`
drops repeated events. `arguments` types a request's values, and `pass_through` keeps the columns that no
source declares. `ties` checks the order of rows with one time, and `evidence` judges the files that
are no source's.
"""

from skewless.pipelines.intake.arguments import (
    REQUEST_TIMES,
    first_fault,
    parse_time,
    typed_column,
    typed_value,
    whole_number,
)
from skewless.pipelines.intake.batch import (
    RawBatch,
    batch_of,
    find_name,
    loose_name,
    range_index,
    records_batch,
    streamed_table,
    table_batch,
    with_index,
)
from skewless.pipelines.intake.dedupe import counted_rows, deduplicated, has_repeats, repeats_of, row_contents
from skewless.pipelines.intake.evidence import BatchEvidence, refuse_doubtful
from skewless.pipelines.intake.file_times import FileTimes
from skewless.pipelines.intake.messages import message_rows
from skewless.pipelines.intake.missing_fields import Keys, table_keys
from skewless.pipelines.intake.pass_through import joined_table, label_count, refuse_unreadable, with_room_for
from skewless.pipelines.intake.paths import INDEX, exploded_paths, paths_read, raw_paths, roots_of, within
from skewless.pipelines.intake.row_typing import BAD_ROWS_SHOWN
from skewless.pipelines.intake.selection import Selection
from skewless.pipelines.intake.source_intake import (
    AcceptedRows,
    TypedBatch,
    combine_history,
    combine_live,
    source_rows,
    type_batch,
)

__all__ = [
    "BAD_ROWS_SHOWN",
    "INDEX",
    "REQUEST_TIMES",
    "AcceptedRows",
    "BatchEvidence",
    "FileTimes",
    "Keys",
    "RawBatch",
    "Selection",
    "TypedBatch",
    "batch_of",
    "combine_history",
    "combine_live",
    "counted_rows",
    "deduplicated",
    "exploded_paths",
    "find_name",
    "first_fault",
    "has_repeats",
    "joined_table",
    "label_count",
    "loose_name",
    "message_rows",
    "parse_time",
    "paths_read",
    "range_index",
    "raw_paths",
    "records_batch",
    "refuse_doubtful",
    "refuse_unreadable",
    "repeats_of",
    "roots_of",
    "row_contents",
    "source_rows",
    "streamed_table",
    "table_batch",
    "table_keys",
    "type_batch",
    "typed_column",
    "typed_value",
    "whole_number",
    "with_index",
    "with_room_for",
    "within",
]
