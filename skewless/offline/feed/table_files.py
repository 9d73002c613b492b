"""Lists the files of samples in a Delta or Iceberg table, with what a feed needs to read them rightly.

Other engines may have compacted the files, deleted rows or renamed columns since Skewless wrote them.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from skewless.offline.io.lake import (
    FileColumns,
    LakeFile,
    LakeSnapshot,
    TableColumn,
    child_fields,
    date_of,
    manifest_in,
    with_children,
)
from skewless.offline.io.writers import is_of_samples
from skewless.pipelines.columns import TIMESTAMP, arrow_type
from skewless.pipelines.jit import Ints


class TableFile(NamedTuple):
    """A file of a table. `manifest` is that of its day, and is empty if Skewless did not write the table."""

    file: LakeFile
    columns: Sequence[TableColumn]
    deleted: Ints
    manifest: Mapping[str, Any]

    def columns_in(self, stored: pa.Schema) -> FileColumns:
        """Returns the table's columns that the file has."""
        found = FileColumns.of(self.file, stored, self.columns)
        return found.only(
            column.name for column, name in zip(found.columns, found.stored_names, strict=True) if name
        )

    def schema(self, stored: pa.Schema) -> pa.Schema:
        """Returns the schema that the samples would have in a plain file. Compaction drops their metadata."""
        fields = [(column.name, _sample_type(column.type)) for column in self.columns_in(stored).columns]
        return pa.schema(fields, stored.metadata if is_of_samples(stored) else self.manifest.get("metadata"))


def table_files(snapshot: LakeSnapshot) -> list[TableFile]:
    """Lists the files by day and name, so that writing a day again does not change their order."""
    files = sorted(snapshot.files, key=lambda file: (str(date_of(file)), file.key))
    manifests = {date: manifest_in(snapshot, date) or {} for date in set(map(date_of, files))}
    return [
        TableFile(file, snapshot.columns, deleted, manifests[date_of(file)])
        for file, deleted in zip(files, snapshot.deleted_rows(files), strict=True)
    ]


def _sample_type(type: pa.DataType) -> pa.DataType:
    """A table has times in microseconds, and samples have them in milliseconds."""
    if pa.types.is_timestamp(type):
        return arrow_type(TIMESTAMP)
    return with_children(type, [child.with_type(_sample_type(child.type)) for child in child_fields(type)])
