"""Reads the rows of a lake table's data files as the table has them now."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from skewless.offline.io.lake.columns import TableColumn
from skewless.offline.io.lake.snapshots import LakeFile
from skewless.offline.io.readers import RowGroupRun, failing_to_read, open_parquet
from skewless.pipelines.intake import RawBatch, table_batch
from skewless.pipelines.jit import Ints


class FileColumns(NamedTuple):
    """Some columns of a table, and the name of each in one file. That is None if the file lacks it."""

    file: LakeFile
    columns: Sequence[TableColumn]
    stored_names: Sequence[str | None]

    @staticmethod
    def of(file: LakeFile, stored: pa.Schema, columns: Sequence[TableColumn]) -> "FileColumns":
        """Finds `columns` in the file's schema."""
        fields = list(stored)
        places = (None if column.name in file.partition else column.place_among(fields) for column in columns)
        return FileColumns(file, columns, [None if at is None else fields[at].name for at in places])

    @property
    def read(self) -> list[str]:
        """The columns to read from the file."""
        return [name for name in self.stored_names if name is not None]

    def only(self, names: Iterable[str]) -> "FileColumns":
        """Returns the columns of these names, in their order."""
        places = {column.name: place for place, column in enumerate(self.columns)}
        chosen = [places[name] for name in names]
        return FileColumns(
            self.file, [self.columns[n] for n in chosen], [self.stored_names[n] for n in chosen]
        )

    def conformed(self, stored: pa.RecordBatch) -> pa.RecordBatch:
        """Turns rows of the file into rows of the table."""
        arrays = [
            column.filled(len(stored), self.file.partition.get(column.name))
            if name is None
            else column.conformed(stored[name])
            for column, name in zip(self.columns, self.stored_names, strict=True)
        ]
        return pa.RecordBatch.from_arrays(arrays, [column.name for column in self.columns])


def read_rows(
    found: FileColumns, names: Sequence[str], run: RowGroupRun, deleted: Ints, decimal: str | None
) -> Iterator[RawBatch]:
    """Yields a run of a file's rows, but for those at the `deleted` positions. `names` are all columns."""
    data, start = found.file.data, run.first_row
    with failing_to_read(data), open_parquet(data) as parquet:
        for stored in parquet.iter_batches(run.batch_rows, list(run.groups or ()), found.read):
            rows, gone = found.conformed(stored), deleted_among(deleted, start, len(stored)) - start
            if len(gone) and found.columns:
                kept = np.ones(len(stored), np.bool_)
                kept[gone] = False
                rows = rows.filter(pa.array(kept))
            yield replace(
                table_batch(rows),
                length=len(stored) - len(gone),
                names=names,
                origin=data.label,
                decimal=decimal,
                locate=partial(_locate, data.label, start, gone),
            )
            start += len(stored)


def no_rows(table: str, columns: Sequence[TableColumn]) -> Iterator[RawBatch]:
    """Yields one batch with the table's columns and no rows."""
    schema = pa.schema((column.name, column.type) for column in columns)
    yield replace(table_batch(schema.empty_table()), origin=table)


def deleted_among(deleted: Ints, first_row: int, rows: int) -> Ints:
    return deleted[deleted.searchsorted(first_row) : deleted.searchsorted(first_row + rows)]


def _locate(label: str, start: int, gone: Ints, row: int) -> str:
    """Names a row by its position in the file, where the deleted rows count too."""
    skipped = (gone - np.arange(len(gone))).searchsorted(row, "right")
    return f"{label}, row {start + row + skipped + 1}"
