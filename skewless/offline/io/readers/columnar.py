"""Reads Parquet files, and wraps the rows of any format whose columns already have types."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from skewless.offline.io.listing import DataFile
from skewless.offline.io.readers.buffers import owned_by_arrow
from skewless.offline.io.readers.logical_types import logical_types
from skewless.offline.io.readers.options import ReadOptions
from skewless.pipelines.intake import RawBatch, range_index, with_index
from skewless.pipelines.intake.values import viewed_as

WHOLE_BATCH_ROWS = 1 << 22

_parquet_file = partial(pq.ParquetFile, coerce_int96_timestamp_unit="us", page_checksum_verification=True)


class RowGroupRun(NamedTuple):
    """Neighbouring row groups of a Parquet file, to be read `batch_rows` at a time.

    A file of another format is one run, which has `groups` None.
    """

    groups: range | None
    first_row: int
    batch_rows: int


class TypedFile(NamedTuple):
    """The names of a file's columns, the `logical_types` of some, and the index that pandas gave it."""

    label: str
    names: list[str]
    logical_types: Mapping[str, pa.DataType]
    pandas_index: Mapping[str, range]

    def batch(self, rows: pa.Table | pa.RecordBatch, start: int, end: int) -> RawBatch:
        """Wraps some of the columns of the file's rows from `start` to `end`."""
        columns = dict(zip(rows.schema.names, rows.columns, strict=True))
        for name in columns.keys() & self.logical_types.keys():
            columns[name] = viewed_as(columns[name], self.logical_types[name])
        batch = RawBatch(end - start, self.names, columns, self.label, partial(_locate, self.label, start))
        return with_index(batch, {name: values[start:end] for name, values in self.pandas_index.items()})


def read_parquet(file: DataFile, options: ReadOptions) -> Iterator[RawBatch]:
    """Yields whole row groups, a few million rows at a time."""
    with seekable(file) as source:
        parquet = _parquet_file(source)
        known = _columns_of(parquet, file.label)
        columns = options.columns(known.names)
        groups: list[int] = []
        start = end = 0
        for group in range(parquet.num_row_groups):
            if end - start >= WHOLE_BATCH_ROWS:
                yield known.batch(parquet.read_row_groups(groups, columns), start, end)
                groups, start = [], end
            groups.append(group)
            end += parquet.metadata.row_group(group).num_rows
        yield known.batch(parquet.read_row_groups(groups, columns), start, end)


def read_run(file: DataFile, options: ReadOptions, run: RowGroupRun) -> Iterator[RawBatch]:
    """Yields at least one batch, so that a run of no groups still shows the file's columns."""
    with open_parquet(file) as parquet:
        known = _columns_of(parquet, file.label)
        columns, start = options.columns(known.names), run.first_row
        for rows in parquet.iter_batches(run.batch_rows, list(run.groups), columns) if run.groups else ():
            yield known.batch(rows, start, start + rows.num_rows)
            start += rows.num_rows
        if start == run.first_row:
            yield known.batch(parquet.read_row_groups([], columns), start, start)


@contextmanager
def open_parquet(file: DataFile) -> Iterator[pq.ParquetFile]:
    """Opens the file so that only a page at a time is in memory."""
    with seekable(file) as source:
        yield _parquet_file(source, buffer_size=1 << 20, pre_buffer=False)


def read_footer(file: DataFile) -> pq.FileMetaData:
    with seekable(file) as source:
        return pq.read_metadata(source)


def seekable(file: DataFile) -> pa.NativeFile:
    """Opens the file. One that is compressed as a whole is unpacked into memory."""
    source = file.open()
    if source.seekable():
        return source
    with source:
        return pa.BufferReader(owned_by_arrow(source.read()))


def _columns_of(parquet: pq.ParquetFile, label: str) -> TypedFile:
    schema, footer = parquet.schema_arrow, parquet.metadata
    return TypedFile(label, schema.names, logical_types(schema, footer), range_index(schema, footer.num_rows))


def _locate(label: str, start: int, row: int) -> str:
    return f"{label}, row {start + row + 1}"
