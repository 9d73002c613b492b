"""Writes results as files and folders."""

from skewless.offline.io.writers.files import (
    BY_REQUEST,
    FILE_IN_FOLDER,
    output_format,
    write_file,
    write_table,
    write_tables,
    write_text,
)
from skewless.offline.io.writers.folders import (
    commit_folder,
    refuse_foreign,
    refuse_undivided,
    remove_unlisted,
)
from skewless.offline.io.writers.request_layout import SampleColumns, by_sample
from skewless.offline.io.writers.sample_metadata import (
    VERIFIED,
    SampleMetadata,
    is_trainable,
    label_names,
    read_metadata,
    with_metadata,
)
from skewless.offline.io.writers.tfrecord import parsing_spec

__all__ = [
    "BY_REQUEST",
    "FILE_IN_FOLDER",
    "VERIFIED",
    "SampleColumns",
    "SampleMetadata",
    "by_sample",
    "commit_folder",
    "is_trainable",
    "label_names",
    "output_format",
    "parsing_spec",
    "read_metadata",
    "refuse_foreign",
    "refuse_undivided",
    "remove_unlisted",
    "with_metadata",
    "write_file",
    "write_table",
    "write_tables",
    "write_text",
]
