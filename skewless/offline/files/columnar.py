"""Parquet and Arrow IPC, whose columns come typed."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from skewless.offline.files.listing import DataFile
from skewless.pipelines.intake.batch import Batch, loose_name, table_batch

_BATCH_ROWS = 1 << 22

_parquet_file = partial(pq.ParquetFile, coerce_int96_timestamp_unit="us", page_checksum_verification=True)


class Run(NamedTuple):
    """Neighbouring row groups of a Parquet file, to be read `batch_rows` at a time."""

    groups: range
    first_row: int
    batch_rows: int


def read_parquet(file: DataFile, wanted: Collection[str] | None) -> Iterator[Batch]:
    """Whole row groups, a few million rows at a time. `wanted` None asks for every column."""
    with _seekable(file) as source:
        parquet = _parquet_file(source)
        names = parquet.schema_arrow.names
        columns = _columns(names, wanted)
        groups: list[int] = []
        start = end = 0
        for group in range(parquet.num_row_groups):
            if end - start >= _BATCH_ROWS:
                yield _batch(parquet.read_row_groups(groups, columns), names, file.label, start, end)
                groups, start = [], end
            groups.append(group)
            end += parquet.metadata.row_group(group).num_rows
        yield _batch(parquet.read_row_groups(groups, columns), names, file.label, start, end)


def read_run(file: DataFile, wanted: Collection[str] | None, run: Run) -> Iterator[Batch]:
    """At least one batch, so that a run of no groups still shows the file's columns."""
    with _seekable(file) as source:
        parquet = _parquet_file(source, buffer_size=1 << 20, pre_buffer=False)
        names = parquet.schema_arrow.names
        columns, start = _columns(names, wanted), run.first_row
        for rows in parquet.iter_batches(run.batch_rows, list(run.groups), columns) if run.groups else ():
            yield _batch(rows, names, file.label, start, start + rows.num_rows)
            start += rows.num_rows
        if start == run.first_row:
            yield _batch(parquet.read_row_groups([], columns), names, file.label, start, start)


def read_footer(file: DataFile) -> pq.FileMetaData:
    with _seekable(file) as source:
        return pq.read_metadata(source)


def _columns(names: list[str], wanted: Collection[str] | None) -> list[str] | None:
    loose = set(map(loose_name, wanted or ()))
    return None if wanted is None else [name for name in names if loose_name(name) in loose]


def read_arrow(file: DataFile) -> Batch:
    with _seekable(file) as source:
        is_stream = source.read(6) != b"ARROW1"
        source.seek(0)
        table = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(source).read_all()
    table.validate(full=True)  # Nothing else stands between the file's offsets and compiled code.
    return _batch(table, table.schema.names, file.label, 0, table.num_rows)


def _seekable(file: DataFile) -> pa.NativeFile:
    source = file.open()
    if source.seekable():
        return source
    with source:
        return pa.BufferReader(source.read())


def _batch(table: pa.Table, names: list[str], label: str, start: int, end: int) -> Batch:
    locate = partial(_locate, label, start)
    return replace(table_batch(table), length=end - start, names=names, origin=label, locate=locate)


def _locate(label: str, start: int, row: int) -> str:
    return f"{label}, row {start + row + 1}"
