"""Cuts files, tables and rows in memory into splits that each fit in a task."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain, islice
from os import PathLike, fspath

import numpy as np

from skewless.feature_defs.plan import Location
from skewless.offline.engines import (
    NO_LIMIT,
    Emitted,
    Engine,
    MemoryEngine,
    ScanSpec,
    Shuffle,
    Split,
    SplitInput,
    rows_per_batch,
)
from skewless.offline.inputs.pinned_tables import TablePins
from skewless.offline.inputs.row_groups import (
    FOOTER_THREADS,
    SizedRun,
    groups_in_span,
    row_group_runs,
    work_per_row,
)
from skewless.offline.inputs.row_widths import plain_bytes_and_lines, probed_row_bytes, spread
from skewless.offline.inputs.side_by_side import side_by_side
from skewless.offline.io.listing import DataFile
from skewless.offline.io.readers import (
    STREAMED_FORMATS,
    LineRun,
    RowGroupRun,
    block_count,
    failing_to_read,
    format_of,
    read_file,
    read_footer,
    streamed_sizes,
)
from skewless.pipelines.intake import RawBatch, batch_of


class _Splits:
    def __init__(self, engine: Engine, splits: Sequence[Split], spec: ScanSpec, *, skips_rows: bool) -> None:
        self._engine, self._splits, self.skips_rows = engine, splits, skips_rows
        self.rows = sum(split.work_bytes for split in splits) // spec.row_bytes

    def scan(self, task: Callable[[int, Iterator[RawBatch]], Emitted], partitions: int) -> Shuffle:
        """A split has the number of its first batch, so that batches sent out in turn spread evenly."""
        if any(split.on_driver for split in self._splits):
            batches = (batch for split in self._splits for batch in split.read())
            return self._engine.each_streamed(batches, lambda n, batch: task(n, iter([batch])), partitions)
        numbers = accumulate((split.batches for split in self._splits), initial=0)
        numbered = list(zip(numbers, self._splits, strict=False))
        return self._engine.each(numbered, lambda _, split: task(split[0], split[1].read()), partitions)


class _ReadAtOnce:
    """Tables and files that a job in memory reads in one task, without measuring the files.

    It skips the same row groups as tasks would.
    """

    rows = 0

    def __init__(self, engine: Engine, location: Location, spec: ScanSpec, pins: TablePins) -> None:
        self._engine, self._spec = engine, spec
        self._tables, self._location = pins.open(location)
        self.skips_rows = bool(self._tables)

    def scan(self, task: Callable[[int, Iterator[RawBatch]], Emitted], partitions: int) -> Shuffle:
        return self._engine.each([self.batches()], task, partitions)

    def batches(self) -> Iterator[RawBatch]:
        location, spec = self._location, self._spec
        for table in self._tables:
            for split in table.splits(spec, NO_LIMIT):
                yield from split.read()
        for file in chain(*spec.file_groups(location.paths)):
            runs: Sequence[RowGroupRun | None] = [None]
            with failing_to_read(file):
                if spec.time_column and format_of(file, location) == "parquet":
                    needed = groups_in_span(footer := read_footer(file), spec, spec.time_column)
                    if not needed.all():
                        runs = [one.run for one in row_group_runs(footer, needed, spec, 0, NO_LIMIT)]
                        self.skips_rows = True
            for run in runs:
                yield from read_file(file, location, spec.paths, everything=spec.everything, run=run)


def open_input(
    engine: Engine, given: object, location: Location, spec: ScanSpec, pins: TablePins | None = None
) -> SplitInput:
    """Opens the location's files and tables or, unless it is None, the path or rows `given` in their place.

    A job that opens more than one input passes its `pins`, so that it reads one version of each table.
    """
    if isinstance(given, str | PathLike):
        return open_input(engine, None, location.at(fspath(given)), spec, pins)
    if frame := engine.native_table(location.paths if given is None else given, spec):
        return frame
    if given is not None:
        batch = replace(batch_of(given), decimal=location.decimal)
        batch = replace(batch, origin="the rows given for it") if spec.leaf and not spec.everything else batch
        return _Splits(
            engine, [Split(batch.length * spec.row_bytes, lambda: iter([batch]))], spec, skips_rows=False
        )
    if engine.in_memory:
        return _ReadAtOnce(engine, location, spec, pins or TablePins())
    return _Splits(engine, _splits(location, spec, engine.task_bytes, pins), spec, skips_rows=True)


def read_location(location: Location, spec: ScanSpec, pins: TablePins | None = None) -> Iterator[RawBatch]:
    """Yields the rows of the location's files and tables in this process."""
    return _ReadAtOnce(MemoryEngine(), location, spec, pins or TablePins()).batches()


def estimated_work_bytes(location: Location, spec: ScanSpec, pins: TablePins | None = None) -> int:
    """Estimates the memory needed to work on all of the location's rows at once."""
    return sum(split.work_bytes for split in _splits(location, spec, NO_LIMIT, pins))


def _splits(location: Location, spec: ScanSpec, task_bytes: int, pins: TablePins | None) -> list[Split]:
    tables, loose = (pins or TablePins()).open(location)
    of_tables = [split for table in tables for split in table.splits(spec, task_bytes)]
    groups = spec.file_groups(loose.paths)
    of_files = iter(file_splits([(file, None) for file in chain(*groups)], loose, spec, task_bytes))
    return of_tables + side_by_side([list(chain(*islice(of_files, len(group)))) for group in groups])


def split_input(engine: Engine, splits: Sequence[Split], spec: ScanSpec) -> SplitInput:
    """Returns an input of splits that were chosen for the spec's span."""
    return _Splits(engine, splits, spec, skips_rows=True)


def file_splits(
    files: Sequence[tuple[DataFile, Sequence[range | LineRun] | None]],
    location: Location,
    spec: ScanSpec,
    task_bytes: int,
) -> list[list[Split]]:
    """Returns the splits of each file. Of one that comes with row groups or lines, only those are read."""

    def probe(file: DataFile) -> float:
        with failing_to_read(file):
            return probed_row_bytes(file, spec.roots) if format_of(file, location) == "parquet" else 0

    def splits_of(file: DataFile, only: Sequence[range | LineRun] | None) -> list[Split]:
        read = partial(read_file, file, location, spec.paths, everything=spec.everything)
        with failing_to_read(file):
            if (format := format_of(file, location)) == "parquet":
                needed = groups_in_span(footer := read_footer(file), spec, spec.time_column)
                if only is not None:
                    needed &= np.isin(np.arange(len(needed)), list(chain(*only)))
                runs = row_group_runs(footer, needed, spec, probed_bytes, task_bytes)
            elif format in STREAMED_FORMATS:
                runs = [_streamed_run(file, format, spec, task_bytes)]
            else:
                size, lines = plain_bytes_and_lines(file)
                work_bytes = lines * work_per_row(spec, size / lines)
                return [
                    Split(work_bytes * run.size // size, partial(read, run=run), block_count(run.size))
                    for run in only or ()
                    if isinstance(run, LineRun)
                ] or [Split(work_bytes, read, block_count(size))]
        return [Split(one.work_bytes, partial(read, run=one.run), one.batches) for one in runs]

    probed_bytes = max((probe(files[place][0]) for place in spread(len(files))), default=0)
    with ThreadPoolExecutor(FOOTER_THREADS) as pool:
        return list(pool.map(lambda pair: splits_of(*pair), files))


def _streamed_run(file: DataFile, format: str, spec: ScanSpec, task_bytes: int) -> SizedRun:
    """Only the batches tell how many rows the file has, and how large they are uncompressed."""
    sizes = [(rows, work_per_row(spec, width)) for rows, width in streamed_sizes(file, format, spec.roots)]
    widest = max((row_bytes for _, row_bytes in sizes), default=1)
    work_bytes = sum(rows * row_bytes for rows, row_bytes in sizes)
    return SizedRun(
        sum(rows for rows, _ in sizes), work_bytes, RowGroupRun(None, 0, rows_per_batch(task_bytes, widest))
    )
