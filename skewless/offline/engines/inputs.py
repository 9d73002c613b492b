"""Cuts files, and tables in memory, into splits that each fit in a task."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from math import ceil
from os import PathLike, fspath
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skewless.errors import InputError
from skewless.feature_defs.plan import Location
from skewless.offline.engines.interface import Emitted, Engine, ScanSpec, Shuffle, SplitInput
from skewless.offline.engines.row_widths import (
    plain_bytes_and_lines,
    probed_row_bytes,
    spread,
    stated_row_bytes,
)
from skewless.offline.engines.sizing import NO_LIMIT, rows_per_batch, work_for_width
from skewless.offline.io.listing import DataFile, distinct_files
from skewless.offline.io.readers import (
    RowGroupRun,
    block_count,
    failing_to_read,
    format_of,
    read_file,
    read_footer,
    record_batches,
)
from skewless.pipelines.columns import Column, to_arrow
from skewless.pipelines.intake import RawBatch, batch_of, source_rows
from skewless.pipelines.jit import Bools
from skewless.pipelines.specs import DAY_MS, Source

_FOOTER_THREADS = 16


@dataclass(frozen=True)
class _Split:
    """What one task reads. `batches` is about how many `read` gives."""

    work_bytes: int
    read: Callable[[], Iterator[RawBatch]]
    batches: int = 1


class _Splits:
    def __init__(self, engine: Engine, splits: Sequence[_Split], spec: ScanSpec, *, skips_rows: bool) -> None:
        self._engine, self._splits, self.skips_rows = engine, splits, skips_rows
        self.rows = sum(split.work_bytes for split in splits) // spec.row_bytes

    def scan(self, task: Callable[[int, Iterator[RawBatch]], Emitted], partitions: int) -> Shuffle:
        """A split has the number of its first batch, so that batches sent out in turn spread evenly."""
        numbers = accumulate((split.batches for split in self._splits), initial=0)
        numbered = list(zip(numbers, self._splits, strict=False))
        return self._engine.each(numbered, lambda _, split: task(split[0], split[1].read()), partitions)


class _WholeFiles:
    """Files that a job in memory reads without measuring them.

    It skips the same row groups as tasks would.
    """

    rows = 0

    def __init__(self, engine: Engine, location: Location, spec: ScanSpec) -> None:
        self._engine, self._location, self._spec, self.skips_rows = engine, location, spec, False

    def scan(self, task: Callable[[int, Iterator[RawBatch]], Emitted], partitions: int) -> Shuffle:
        return self._engine.each([self._batches()], task, partitions)

    def _batches(self) -> Iterator[RawBatch]:
        location, spec = self._location, self._spec
        for file in distinct_files(location.paths):
            runs: Sequence[RowGroupRun | None] = [None]
            with failing_to_read(file):
                may_skip = spec.time_column and format_of(file, location) == "parquet"
                if may_skip and not _may_be_in_span(footer := read_footer(file), spec).all():
                    runs, self.skips_rows = [one.run for one in _runs(footer, spec, 0, NO_LIMIT)], True
            for run in runs:
                yield from read_file(file, location, spec.paths, everything=spec.everything, run=run)


def open_input(engine: Engine, given: object, location: Location, spec: ScanSpec) -> SplitInput:
    """Opens the location's files or, unless it is None, the path or table `given` in their place."""
    if isinstance(given, str | PathLike):
        return open_input(engine, None, replace(location, paths=(fspath(given),)), spec)
    if frame := engine.native_table(location.paths if given is None else given, spec):
        return frame
    if given is not None:
        batch = replace(batch_of(given), decimal=location.decimal)
        batch = replace(batch, origin="the rows given for it") if spec.leaf and not spec.everything else batch
        return _Splits(
            engine, [_Split(batch.length * spec.row_bytes, lambda: iter([batch]))], spec, skips_rows=False
        )
    if engine.in_memory:
        return _WholeFiles(engine, location, spec)
    return _Splits(engine, _file_splits(location, spec, engine.task_bytes), spec, skips_rows=True)


def estimated_work_bytes(location: Location, spec: ScanSpec) -> int:
    """Estimates the memory needed to work on all of the location's rows at once."""
    return sum(split.work_bytes for split in _file_splits(location, spec, NO_LIMIT))


def _work_per_row(spec: ScanSpec, measured_bytes: float) -> int:
    """The spec has an estimate from the types, which the measured size of rows can only raise."""
    return max(spec.row_bytes, work_for_width(measured_bytes))


def _file_splits(location: Location, spec: ScanSpec, task_bytes: int) -> list[_Split]:
    def probe(file: DataFile) -> float:
        with failing_to_read(file):
            return probed_row_bytes(file, spec.roots) if format_of(file, location) == "parquet" else 0

    def splits_of(file: DataFile) -> list[_Split]:
        read = partial(read_file, file, location, spec.paths, everything=spec.everything)
        with failing_to_read(file):
            if (format := format_of(file, location)) == "parquet":
                runs = _runs(read_footer(file), spec, probed_bytes, task_bytes)
            elif format == "arrow":
                runs = [_arrow_run(file, spec, task_bytes)]
            else:
                size, lines = plain_bytes_and_lines(file)
                return [_Split(lines * _work_per_row(spec, size / lines), read, block_count(size))]
        return [
            _Split(work, partial(read, run=run), ceil(rows / run.batch_rows) or 1) for rows, work, run in runs
        ]

    files = distinct_files(location.paths)
    probed_bytes = max((probe(files[place]) for place in spread(len(files))), default=0)
    with ThreadPoolExecutor(_FOOTER_THREADS) as pool:
        return [split for splits in pool.map(splits_of, files) for split in splits]


class _Rows(NamedTuple):
    rows: int
    work_bytes: int
    run: RowGroupRun


def _arrow_run(file: DataFile, spec: ScanSpec, task_bytes: int) -> _Rows:
    """Only the batches tell how many rows the file has, and how large they are uncompressed."""
    with record_batches(file) as (_, batches):
        sizes = [(len(rows), _work_per_row(spec, rows.nbytes / len(rows))) for rows in batches if len(rows)]
    widest = max((row_bytes for _, row_bytes in sizes), default=1)
    work_bytes = sum(rows * row_bytes for rows, row_bytes in sizes)
    return _Rows(
        sum(rows for rows, _ in sizes), work_bytes, RowGroupRun(None, 0, rows_per_batch(task_bytes, widest))
    )


def _runs(footer: pq.FileMetaData, spec: ScanSpec, probed_bytes: float, task_bytes: int) -> list[_Rows]:
    """Returns the row groups that are needed, in runs of about a batch."""
    sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
    starts, stated_bytes = np.cumsum([0, *sizes]).tolist(), stated_row_bytes(footer, spec.roots)
    runs: list[_Rows] = []
    for group in np.flatnonzero(_may_be_in_span(footer, spec)).tolist():
        row_bytes = _work_per_row(spec, max(stated_bytes[group], probed_bytes))
        first, work_bytes, batch_rows = group, sizes[group] * row_bytes, rows_per_batch(task_bytes, row_bytes)
        if runs and (groups := runs[-1].run.groups) and groups.stop == group:
            shared_rows = min(batch_rows, runs[-1].run.batch_rows)
            if runs[-1].rows + sizes[group] <= shared_rows:
                first, work_bytes, batch_rows = groups.start, work_bytes + runs.pop().work_bytes, shared_rows
        run = RowGroupRun(range(first, group + 1), starts[first], batch_rows)
        runs.append(_Rows(starts[group + 1] - starts[first], work_bytes, run))
    return runs or [_Rows(0, 0, RowGroupRun(range(0), 0, 1))]


def _may_be_in_span(footer: pq.FileMetaData, spec: ScanSpec) -> Bools:
    """Says which row groups may have rows in the span.

    Their statistics are typed as the source's rows are.
    """
    every = np.ones(footer.num_row_groups, np.bool_)
    name, leaf, paths = spec.time_column, spec.leaf, [column.path for column in footer.schema]
    if leaf is None or leaf.time is None or name is None or paths.count(name) != 1 or not len(every):
        return every
    stored = [footer.row_group(group).column(paths.index(name)).statistics for group in range(len(every))]
    if not all(s and s.has_min_max and s.physical_type == "INT64" and s.null_count == 0 for s in stored):
        return every
    declared = {column: spec for column, spec in leaf.columns.items() if column == leaf.time.column}
    clock = Source(leaf.name, "events", declared, leaf.time)
    try:
        raw = np.array([end for statistics in stored for end in (statistics.min_raw, statistics.max_raw)])
        ends = to_arrow(Column.ints(raw)).view(_type_at(footer.schema.to_arrow_schema(), name))
        time_ms = source_rows(clock, pa.table({name: ends})).rows.time_ms
    except (InputError, ValueError, TypeError, OverflowError):
        return every
    # In a zone with summer time, order on the wall clock is not quite order in time.
    zones = {leaf.time.zone, *(spec.time.zone for spec in declared.values() if spec.time)}
    span = spec.span if zones == {"UTC"} else spec.span.widened(DAY_MS, DAY_MS)
    return (time_ms[::2] <= span.last_ms) & (time_ms[1::2] >= span.first_ms)


def _type_at(fields: Iterable[pa.Field], path: str) -> pa.DataType | None:
    """Returns the type of the column at a dotted path, or None if the path does not lead through structs."""
    for field in fields:
        if field.name == path:
            return field.type
        if pa.types.is_struct(field.type) and path.startswith(f"{field.name}."):
            return _type_at(field.flatten(), path)
    return None
