"""Picks the reader for each file of a location."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike, fspath

import numpy as np
import pyarrow as pa

from skewless.errors import InputError
from skewless.feature_defs.plan import Location
from skewless.offline.io.listing import DataFile, distinct_files
from skewless.offline.io.readers.columnar import RowGroupRun, read_arrow, read_parquet, read_run
from skewless.offline.io.readers.delimited import read_delimited
from skewless.offline.io.readers.json_lines import read_json_lines
from skewless.offline.io.readers.text_files import detect_encoding
from skewless.pipelines.intake import RawBatch, joined_table, refuse_unreadable, roots_of
from skewless.pipelines.intake.values import take, text_array

_FORMAT_OF_MAGIC = {b"PAR1": "parquet", b"ARROW1": "arrow", b"\xff\xff\xff\xff": "arrow"}
_UNSUPPORTED = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\xfd7zXZ": "compressed with xz",
    b"Obj\x01": "Avro",
}


def read_batches(
    location: Location, paths: Collection[str], *, everything: bool = False
) -> Iterator[RawBatch]:
    """The rows of every file, with the columns that `paths` lead into, or with `everything`."""
    for file in distinct_files(location.paths):
        yield from read_file(file, location, paths, everything=everything)


def read_file(
    file: DataFile,
    location: Location,
    paths: Collection[str],
    *,
    everything: bool,
    run: RowGroupRun | None = None,
) -> Iterator[RawBatch]:
    """`run` picks a part of a Parquet file."""
    with failing_to_read(file):
        for batch in _read_file(file, location, paths, everything, run):
            yield replace(_with_partitions(batch, file), decimal=location.decimal)


@contextmanager
def failing_to_read(file: DataFile) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"cannot read {file.label}: {error}") from None


def read_raw(path: str | PathLike[str], *, skip_torn: bool = False) -> pa.Table:
    """Every column of a file, folder or glob, with its Parquet, Arrow or JSON type; from CSV, as text.

    `skip_torn` passes over lines that give no row, unless no line does.
    """
    batches = list(read_batches(Location((fspath(path),)), (), everything=True))
    if skip_torn and any(batch.length for batch in batches):
        batches = [replace(batch, unreadable=()) for batch in batches]
    refuse_unreadable(batches)
    return joined_table(
        [{name: batch.as_given(name) for name in batch.columns} for batch in batches], batches
    )


def _read_file(
    file: DataFile, location: Location, paths: Collection[str], everything: bool, run: RowGroupRun | None
) -> Iterator[RawBatch]:
    roots = {root for path in paths for root in roots_of(path)}
    if run is not None:
        yield from read_run(file, None if everything else roots, run)
    elif (format := format_of(file, location)) == "parquet":
        yield from read_parquet(file, None if everything else roots)
    elif format == "arrow":
        yield read_arrow(file)
    elif format == "jsonl":
        yield from read_json_lines(file, location.encoding, None if everything else paths)
    else:
        delimiter = location.delimiter or ("\t" if location.format == "tsv" else None)
        yield from read_delimited(file, location.encoding, delimiter, roots, only_wanted=not everything)


def format_of(file: DataFile, location: Location) -> str:
    """What the source says, else what the first bytes prove, else the name, else what the text looks like."""
    if location.format:
        return location.format
    with file.open() as stream:
        head = stream.read(1024)
    for magic, description in _UNSUPPORTED.items():
        if head.startswith(magic):
            raise InputError(f"{file.label} is {description}; save it as CSV, JSON Lines or Parquet")
    if proved := next((format for magic, format in _FORMAT_OF_MAGIC.items() if head.startswith(magic)), None):
        return proved
    text = head.decode(detect_encoding(head, location.encoding), "ignore").lstrip("\ufeff \t\r\n")
    return "jsonl" if text.startswith(('{"', "{ ", '[{"')) else file.named_format or "csv"


def _with_partitions(batch: RawBatch, file: DataFile) -> RawBatch:
    if not batch.names and not batch.length:
        return batch
    added = {
        name: take(text_array([value]), np.zeros(batch.length, np.int64))
        for name, value in file.partitions.items()
        if name not in batch.names
    }
    return replace(batch, names=[*batch.names, *added], columns={**batch.columns, **added})
