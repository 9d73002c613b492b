"""Reads and writes Delta and Iceberg tables, with no JVM.

`opening` gives a `LakeSnapshot`. For that, `delta` and `iceberg` have the format's own library read the
table's metadata. `rows` then reads the data files with PyArrow, a run of row groups at a time, and `columns`
matches their columns to the table's. So tasks need neither library, and hold only a batch in memory.
"""

from skewless.offline.io.lake.columns import TableColumn
from skewless.offline.io.lake.opening import open_snapshot
from skewless.offline.io.lake.rows import FileColumns, deleted_among, no_rows, read_rows
from skewless.offline.io.lake.snapshots import LakeFile, LakeSnapshot

__all__ = [
    "FileColumns",
    "LakeFile",
    "LakeSnapshot",
    "TableColumn",
    "deleted_among",
    "no_rows",
    "open_snapshot",
    "read_rows",
]
