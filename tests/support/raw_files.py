"""Reads files as raw rows, with no source."""

from collections.abc import Collection, Iterator
from os import PathLike, fspath

import pyarrow as pa

from skewless.feature_defs.plan.records import Location
from skewless.offline.io.listing import distinct_files
from skewless.offline.io.readers.by_format import read_file
from skewless.pipelines.intake.batch import RawBatch
from skewless.pipelines.intake.pass_through import joined_table, refuse_unreadable


def read_batches(
    location: Location, paths: Collection[str], *, everything: bool = False
) -> Iterator[RawBatch]:
    for file in distinct_files(location.paths):
        yield from read_file(file, location, paths, everything=everything)


def read_raw(path: str | PathLike[str]) -> pa.Table:
    """Reads every column of a file, folder or glob. Columns keep the types of their file, so CSV is text."""
    batches = list(read_batches(Location((fspath(path),)), (), everything=True))
    refuse_unreadable(batches)
    return joined_table(
        [{name: batch.as_given(name) for name in batch.columns} for batch in batches], batches
    )
