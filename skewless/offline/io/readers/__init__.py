"""One reader for each file format."""

from skewless.offline.io.readers.by_format import (
    failing_to_read,
    format_of,
    read_batches,
    read_file,
    read_raw,
)
from skewless.offline.io.readers.columnar import (
    RowGroupRun,
    open_parquet,
    read_footer,
    record_batches,
    wanted_columns,
)
from skewless.offline.io.readers.json_lines import read_json_messages
from skewless.offline.io.readers.text_files import block_count

__all__ = [
    "RowGroupRun",
    "block_count",
    "failing_to_read",
    "format_of",
    "open_parquet",
    "read_batches",
    "read_file",
    "read_footer",
    "read_json_messages",
    "read_raw",
    "record_batches",
    "wanted_columns",
]
