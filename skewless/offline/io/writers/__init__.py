"""Writes results as Parquet, CSV, JSON Lines or TFRecord.

`files` has the entry points, and uses `json_text`, `tfrecord` and `request_layout` for those formats.
`sample_metadata` is what a file of samples says about itself. `folders` checks where results may go.
"""

from skewless.offline.io.writers.files import (
    BY_REQUEST,
    FILE_IN_FOLDER,
    FOR_TABLE,
    output_format,
    write_table,
    write_tables,
)
from skewless.offline.io.writers.folders import refuse_foreign, refuse_undivided
from skewless.offline.io.writers.request_layout import SampleColumns, by_sample
from skewless.offline.io.writers.sample_metadata import (
    VERIFIED,
    SampleMetadata,
    is_of_samples,
    is_trainable,
    read_metadata,
    with_metadata,
)
from skewless.offline.io.writers.tfrecord import parsing_spec

__all__ = [
    "BY_REQUEST",
    "FILE_IN_FOLDER",
    "FOR_TABLE",
    "VERIFIED",
    "SampleColumns",
    "SampleMetadata",
    "by_sample",
    "is_of_samples",
    "is_trainable",
    "output_format",
    "parsing_spec",
    "read_metadata",
    "refuse_foreign",
    "refuse_undivided",
    "with_metadata",
    "write_table",
    "write_tables",
]
