"""Reads each file of a source with the reader for its format."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa

from skewless.errors import InputError
from skewless.feature_defs.plan import Location
from skewless.offline.io.file_names import names_description
from skewless.offline.io.listing import DataFile
from skewless.offline.io.readers.columnar import WHOLE_BATCH_ROWS, RowGroupRun, read_parquet, read_run
from skewless.offline.io.readers.delimited import read_delimited
from skewless.offline.io.readers.formats import format_of
from skewless.offline.io.readers.json_lines import read_json_lines
from skewless.offline.io.readers.options import ReadOptions, wanted_columns
from skewless.offline.io.readers.streamed import STREAMED_FORMATS, read_streamed
from skewless.offline.io.readers.text_files import LineRun
from skewless.pipelines.intake import RawBatch, loose_name
from skewless.pipelines.intake.values import take, text_array


def read_file(
    file: DataFile,
    location: Location,
    paths: Collection[str],
    *,
    everything: bool,
    run: RowGroupRun | LineRun | None = None,
) -> Iterator[RawBatch]:
    """Yields the rows of one file, or of one `run` of its row groups or lines, with its partition columns."""
    lines, groups = (run, None) if isinstance(run, LineRun) else (None, run)
    options = ReadOptions(location, paths, everything, lines)
    with failing_to_read(file):
        for batch in _read(file, options, groups):
            yield replace(_with_partitions(batch, file, options), decimal=location.decimal)


def _read(file: DataFile, options: ReadOptions, run: RowGroupRun | None) -> Iterator[RawBatch]:
    if run and run.groups is not None:
        return read_run(file, options, run)
    if (format := format_of(file, options.location)) == "parquet":
        return read_parquet(file, options)
    if format in STREAMED_FORMATS:
        return read_streamed(file, format, options, run.batch_rows if run else WHOLE_BATCH_ROWS)
    batches = (read_json_lines if format == "jsonl" else read_delimited)(file, options)
    return _unless_stray(file, options, batches) if file.may_be_stray else batches


def _unless_stray(file: DataFile, options: ReadOptions, batches: Iterator[RawBatch]) -> Iterator[RawBatch]:
    """Leaves out a text file that lies beside typed ones, if it has none of the columns that are wanted."""
    try:
        first = None if names_description(file.label) else next(batches, None)
    except InputError as error:
        raise InputError(
            f"{error}. If it holds no rows, leave it out with a glob such as *.parquet"
        ) from None
    if first and wanted_columns(list(first.names), options.roots):
        yield first
        yield from batches
    else:
        warning = f"{file.label} is left out, since it does not seem to hold this source's rows"
        yield RawBatch(0, [], {}, file.label, warnings=[warning])


@contextmanager
def failing_to_read(file: DataFile) -> Iterator[None]:
    """Turns a failure in the block into an InputError that names the file."""
    try:
        yield
    except (OSError, UnicodeError, json.JSONDecodeError, pa.ArrowException) as error:
        raise InputError(f"cannot read {file.label}: {error}") from None


def _with_partitions(batch: RawBatch, file: DataFile, options: ReadOptions) -> RawBatch:
    """A folder above the given path may be unrelated to the data, so it counts only if it is wanted."""
    if not batch.names and not batch.length:
        return batch
    lacking = set(map(loose_name, options.roots)) - set(map(loose_name, batch.names))
    added = {
        name: take(text_array([value]), np.zeros(batch.length, np.int64))
        for name, value in file.partitions.items()
        if name not in batch.names and (name not in file.outer_partitions or loose_name(name) in lacking)
    }
    return replace(batch, names=[*batch.names, *added], columns={**batch.columns, **added})
