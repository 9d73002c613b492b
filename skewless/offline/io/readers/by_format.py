"""Reads each file of a source with the reader for its format."""

from collections.abc import Callable, Collection, Iterator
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
from skewless.offline.io.readers.formats import format_of
from skewless.offline.io.readers.json_lines import read_json_lines
from skewless.offline.io.readers.options import ReadOptions
from skewless.pipelines.intake import RawBatch, joined_table, refuse_unreadable
from skewless.pipelines.intake.values import take, text_array

_READERS: dict[str, Callable[[DataFile, ReadOptions], Iterator[RawBatch]]] = {
    "csv": read_delimited,
    "tsv": read_delimited,
    "jsonl": read_json_lines,
    "parquet": read_parquet,
    "arrow": read_arrow,
}


def read_batches(
    location: Location, paths: Collection[str], *, everything: bool = False
) -> Iterator[RawBatch]:
    """Yields the rows of every file, with the columns that `paths` lead into, or with `everything`."""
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
    """Yields the rows of one file, or of one `run` of its row groups, with its Hive partition columns."""
    options = ReadOptions(location, paths, everything)
    with failing_to_read(file):
        batches = read_run(file, options, run) if run else _READERS[format_of(file, location)](file, options)
        for batch in batches:
            yield replace(_with_partitions(batch, file), decimal=location.decimal)


@contextmanager
def failing_to_read(file: DataFile) -> Iterator[None]:
    """Turns a failure in the block into an InputError that names the file."""
    try:
        yield
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise InputError(f"cannot read {file.label}: {error}") from None


def read_raw(path: str | PathLike[str], *, skip_torn: bool = False) -> pa.Table:
    """Reads every column of a file, folder or glob. Columns keep the types of their file, so CSV is text.

    With `skip_torn`, broken lines are left out, unless every line is broken.
    """
    batches = list(read_batches(Location((fspath(path),)), (), everything=True))
    if skip_torn and any(batch.length for batch in batches):
        batches = [replace(batch, unreadable=()) for batch in batches]
    refuse_unreadable(batches)
    return joined_table(
        [{name: batch.as_given(name) for name in batch.columns} for batch in batches], batches
    )


def _with_partitions(batch: RawBatch, file: DataFile) -> RawBatch:
    if not batch.names and not batch.length:
        return batch
    added = {
        name: take(text_array([value]), np.zeros(batch.length, np.int64))
        for name, value in file.partitions.items()
        if name not in batch.names
    }
    return replace(batch, names=[*batch.names, *added], columns={**batch.columns, **added})
