"""Reads and writes Delta and Iceberg tables, with no JVM.

`opening` gives a `LakeSnapshot`. For that, `delta` and `iceberg` have the format's own library read the
table's metadata. `rows` then reads the data files with PyArrow, a run of row groups at a time, and `columns`
matches their columns to the table's. So tasks need neither library, and hold only a batch in memory.

Tasks write plain Parquet files too, with `stored_types`. A `TableWriter` from `writing` commits them, with
the steps of `delta_writer` or `iceberg_writer`, and `manifests` keeps what each day was made from.
"""

from skewless.offline.io.lake.columns import TableColumn, child_fields, with_children
from skewless.offline.io.lake.manifests import date_of, manifest_in
from skewless.offline.io.lake.opening import open_snapshot, open_writer
from skewless.offline.io.lake.rows import FileColumns, deleted_among, no_rows, read_rows
from skewless.offline.io.lake.snapshots import LakeFile, LakeSnapshot
from skewless.offline.io.lake.stored_types import storable

__all__ = [
    "FileColumns",
    "LakeFile",
    "LakeSnapshot",
    "TableColumn",
    "child_fields",
    "date_of",
    "deleted_among",
    "manifest_in",
    "no_rows",
    "open_snapshot",
    "open_writer",
    "read_rows",
    "storable",
    "with_children",
]
