"""Reads Parquet and Arrow IPC files, whose columns already have types."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from skewless.offline.io.listing import DataFile
from skewless.offline.io.readers.buffers import owned_by_arrow
from skewless.offline.io.readers.options import ReadOptions
from skewless.pipelines.intake import RawBatch, table_batch

_BATCH_ROWS = 1 << 22

_parquet_file = partial(pq.ParquetFile, coerce_int96_timestamp_unit="us", page_checksum_verification=True)


class RowGroupRun(NamedTuple):
    """Neighbouring row groups of a Parquet file, to be read `batch_rows` at a time.

    An Arrow file has no row groups, so its one run has `groups` None.
    """

    groups: range | None
    first_row: int
    batch_rows: int


def read_parquet(file: DataFile, options: ReadOptions) -> Iterator[RawBatch]:
    """Yields whole row groups, a few million rows at a time."""
    with _seekable(file) as source:
        parquet = _parquet_file(source)
        names = parquet.schema_arrow.names
        columns = options.columns(names)
        groups: list[int] = []
        start = end = 0
        for group in range(parquet.num_row_groups):
            if end - start >= _BATCH_ROWS:
                yield _batch(parquet.read_row_groups(groups, columns), names, file.label, start, end)
                groups, start = [], end
            groups.append(group)
            end += parquet.metadata.row_group(group).num_rows
        yield _batch(parquet.read_row_groups(groups, columns), names, file.label, start, end)


def read_run(file: DataFile, options: ReadOptions, run: RowGroupRun) -> Iterator[RawBatch]:
    """Yields at least one batch, so that a run of no groups still shows the file's columns."""
    if run.groups is None:
        yield from _read_record_batches(file, run.batch_rows)
        return
    with open_parquet(file) as parquet:
        names = parquet.schema_arrow.names
        columns, start = options.columns(names), run.first_row
        for rows in parquet.iter_batches(run.batch_rows, list(run.groups), columns) if run.groups else ():
            yield _batch(rows, names, file.label, start, start + rows.num_rows)
            start += rows.num_rows
        if start == run.first_row:
            yield _batch(parquet.read_row_groups([], columns), names, file.label, start, start)


@contextmanager
def open_parquet(file: DataFile) -> Iterator[pq.ParquetFile]:
    """Opens the file so that only a page at a time is in memory."""
    with _seekable(file) as source:
        yield _parquet_file(source, buffer_size=1 << 20, pre_buffer=False)


def read_footer(file: DataFile) -> pq.FileMetaData:
    with _seekable(file) as source:
        return pq.read_metadata(source)


def read_arrow(file: DataFile, options: ReadOptions) -> Iterator[RawBatch]:
    with record_batches(file) as (schema, batches):
        table = pa.Table.from_batches(batches, schema)
    yield _batch(table, schema.names, file.label, 0, table.num_rows)


def _read_record_batches(file: DataFile, batch_rows: int) -> Iterator[RawBatch]:
    with record_batches(file) as (schema, batches):
        waiting: list[pa.RecordBatch] = []
        start = count = 0
        for rows in (one.slice(at, batch_rows) for one in batches for at in range(0, len(one), batch_rows)):
            if count + len(rows) > batch_rows:
                yield _batch(pa.Table.from_batches(waiting), schema.names, file.label, start, start + count)
                start, waiting, count = start + count, [], 0
            waiting.append(rows)
            count += len(rows)
        yield _batch(pa.Table.from_batches(waiting, schema), schema.names, file.label, start, start + count)


@contextmanager
def record_batches(file: DataFile) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    """Opens an Arrow file or stream, and gives its schema and its batches as they were written."""
    with _seekable(file) as source:
        is_stream = source.read(6) != b"ARROW1"
        source.seek(0)
        reader = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(source)
        batches = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        yield reader.schema, map(_validated, batches)


def _validated(batch: pa.RecordBatch) -> pa.RecordBatch:
    batch.validate(full=True)  # Compiled code trusts the offsets, so damaged ones would crash it.
    return batch


def _seekable(file: DataFile) -> pa.NativeFile:
    source = file.open()
    if source.seekable():
        return source
    with source:
        return pa.BufferReader(owned_by_arrow(source.read()))


def _batch(table: pa.Table, names: list[str], label: str, start: int, end: int) -> RawBatch:
    locate = partial(_locate, label, start)
    return replace(table_batch(table), length=end - start, names=names, origin=label, locate=locate)


def _locate(label: str, start: int, row: int) -> str:
    return f"{label}, row {start + row + 1}"
