"""Reads files as batches of raw rows, with one reader for each format.

`formats` tells what a file is, and `by_format` calls its reader: `delimited`, `json_lines`, `columnar` for
Parquet, or `streamed` for Arrow, ORC and Avro. `logical_types` restores what the last two would lose.
To add a format, give it a signature and suffixes in the first of those, and a reader in the second.
"""

from skewless.offline.io.readers.by_format import failing_to_read, read_file
from skewless.offline.io.readers.columnar import RowGroupRun, open_parquet, read_footer
from skewless.offline.io.readers.formats import format_of
from skewless.offline.io.readers.json_lines import read_json_messages
from skewless.offline.io.readers.line_runs import cut_lines
from skewless.offline.io.readers.options import wanted_columns
from skewless.offline.io.readers.streamed import STREAMED_FORMATS, streamed_sizes
from skewless.offline.io.readers.text_files import LineRun, block_count

__all__ = [
    "STREAMED_FORMATS",
    "LineRun",
    "RowGroupRun",
    "block_count",
    "cut_lines",
    "failing_to_read",
    "format_of",
    "open_parquet",
    "read_file",
    "read_footer",
    "read_json_messages",
    "streamed_sizes",
    "wanted_columns",
]
