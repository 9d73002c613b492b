"""Files, and tables in memory, cut into splits that each fit in a task."""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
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
from skewless.offline.engines.interface import Emitted, Engine, Shuffle, SplitInput
from skewless.offline.engines.routing import work_for_width
from skewless.offline.engines.row_widths import (
    plain_bytes_and_lines,
    probed_row_bytes,
    spread,
    stated_row_bytes,
)
from skewless.offline.engines.time_ranges import Span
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
from skewless.pipelines.intake import RawBatch, batch_of, roots_of, source_rows
from skewless.pipelines.jit import Bools
from skewless.pipelines.specs import DAY_MS, Source

_MOST_BATCH_ROWS = 1 << 21
_FOOTER_THREADS = 16
_NO_LIMIT = 1 << 62


@dataclass(frozen=True)
class Wanted:
    """The columns that `paths` lead into, or `everything`. Rows of `leaf` outside `span` may be skipped."""

    paths: Collection[str]
    row_bytes: int
    everything: bool = False
    leaf: Source | None = None
    span: Span = field(default_factory=Span)

    def batch_rows(self, engine: Engine) -> int:
        return _batch_rows(engine.task_bytes, self.row_bytes)

    @property
    def roots(self) -> Collection[str] | None:
        """The file's own columns that are read, or None for all."""
        return None if self.everything else {root for path in self.paths for root in roots_of(path)}

    def work_per_row(self, measured_bytes: float) -> int:
        """`row_bytes` is a guess from the types, which rows of a measured size can only raise."""
        return max(self.row_bytes, work_for_width(measured_bytes))

    @property
    def time_column(self) -> str | None:
        """The raw column that alone decides whether a row is in the span, if there is one."""
        leaf = self.leaf
        if leaf is None or leaf.time is None or self.span == Span() or leaf.time.format:
            return None
        name = leaf.time.column
        declared = leaf.columns.get(name)
        return name if declared is None else None if declared.expr else declared.path or name


@dataclass(frozen=True)
class _Split:
    """`batches` is about how many `read` gives."""

    work_bytes: int
    read: Callable[[], Iterator[RawBatch]]
    batches: int = 1


class _Splits:
    def __init__(self, engine: Engine, splits: Sequence[_Split], wanted: Wanted) -> None:
        self._engine, self._splits = engine, splits
        self.rows = sum(split.work_bytes for split in splits) // wanted.row_bytes

    def scan(self, task: Callable[[int, Iterator[RawBatch]], Emitted], parts: int) -> Shuffle:
        """A split has the number of its first batch, so that batches dealt out in turn spread evenly."""
        numbers = accumulate((split.batches for split in self._splits), initial=0)
        numbered = list(zip(numbers, self._splits, strict=False))
        return self._engine.each(numbered, lambda _, split: task(split[0], split[1].read()), parts)


def open_input(engine: Engine, given: object, location: Location, wanted: Wanted) -> SplitInput:
    """`given` is a path or a table that stands in for the location's paths, or else None."""
    if isinstance(given, str | PathLike):
        return open_input(engine, None, replace(location, paths=(fspath(given),)), wanted)
    if frame := engine.frame(location.paths if given is None else given, wanted):
        return frame
    if given is not None:
        batch = replace(batch_of(given), decimal=location.decimal)
        return _Splits(engine, [_Split(batch.length * wanted.row_bytes, lambda: iter([batch]))], wanted)
    return _Splits(engine, _file_splits(location, wanted, engine.task_bytes), wanted)


def estimated_work_bytes(location: Location, wanted: Wanted) -> int:
    """The memory needed to work on all of the location's rows at once."""
    return sum(split.work_bytes for split in _file_splits(location, wanted, _NO_LIMIT))


def _batch_rows(task_bytes: int, row_bytes: int) -> int:
    return min(max(task_bytes // row_bytes, 1), _MOST_BATCH_ROWS)


def _file_splits(location: Location, wanted: Wanted, task_bytes: int) -> list[_Split]:
    def probe(file: DataFile) -> float:
        with failing_to_read(file):
            return probed_row_bytes(file, wanted.roots) if format_of(file, location) == "parquet" else 0

    def splits_of(file: DataFile) -> list[_Split]:
        read = partial(read_file, file, location, wanted.paths, everything=wanted.everything)
        with failing_to_read(file):
            if (format := format_of(file, location)) == "parquet":
                runs = _runs(read_footer(file), wanted, probed_bytes, task_bytes)
            elif format == "arrow":
                runs = [_arrow_run(file, wanted, task_bytes)]
            else:
                size, lines = plain_bytes_and_lines(file)
                return [_Split(lines * wanted.work_per_row(size / lines), read, block_count(size))]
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


def _arrow_run(file: DataFile, wanted: Wanted, task_bytes: int) -> _Rows:
    """Only the batches tell how many rows the file has, and how large they are uncompressed."""
    with record_batches(file) as (_, batches):
        sizes = [(len(rows), wanted.work_per_row(rows.nbytes / len(rows))) for rows in batches if len(rows)]
    widest = max((row_bytes for _, row_bytes in sizes), default=1)
    work_bytes = sum(rows * row_bytes for rows, row_bytes in sizes)
    return _Rows(
        sum(rows for rows, _ in sizes), work_bytes, RowGroupRun(None, 0, _batch_rows(task_bytes, widest))
    )


def _runs(footer: pq.FileMetaData, wanted: Wanted, probed_bytes: float, task_bytes: int) -> list[_Rows]:
    """The row groups that are needed, in runs of about a batch."""
    sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
    starts, stated_bytes = np.cumsum([0, *sizes]).tolist(), stated_row_bytes(footer, wanted.roots)
    runs: list[_Rows] = []
    for group in np.flatnonzero(_may_be_in_span(footer, wanted)).tolist():
        row_bytes = wanted.work_per_row(max(stated_bytes[group], probed_bytes))
        first, work_bytes, batch_rows = group, sizes[group] * row_bytes, _batch_rows(task_bytes, row_bytes)
        if runs and (groups := runs[-1].run.groups) and groups.stop == group:
            shared_rows = min(batch_rows, runs[-1].run.batch_rows)
            if runs[-1].rows + sizes[group] <= shared_rows:
                first, work_bytes, batch_rows = groups.start, work_bytes + runs.pop().work_bytes, shared_rows
        run = RowGroupRun(range(first, group + 1), starts[first], batch_rows)
        runs.append(_Rows(starts[group + 1] - starts[first], work_bytes, run))
    return runs or [_Rows(0, 0, RowGroupRun(range(0), 0, 1))]


def _may_be_in_span(footer: pq.FileMetaData, wanted: Wanted) -> Bools:
    """Each row group's least and greatest time are read as the source reads any other."""
    every = np.ones(footer.num_row_groups, np.bool_)
    name, leaf, paths = wanted.time_column, wanted.leaf, [column.path for column in footer.schema]
    if leaf is None or leaf.time is None or paths.count(name) != 1 or not len(every):
        return every
    stored = [footer.row_group(group).column(paths.index(name)).statistics for group in range(len(every))]
    if not all(s and s.has_min_max and s.physical_type == "INT64" and s.null_count == 0 for s in stored):
        return every
    declared = {column: spec for column, spec in leaf.columns.items() if column == leaf.time.column}
    clock = Source(leaf.name, "events", declared, leaf.time)
    try:
        ends = pa.array([end for statistics in stored for end in (statistics.min, statistics.max)])
        time_ms = source_rows(clock, pa.table({name: ends})).rows.time_ms
    except (InputError, ValueError, OverflowError):
        return every
    # In a zone with summer time, order on the wall clock is not quite order in time.
    zones = {leaf.time.zone, *(spec.time.zone for spec in declared.values() if spec.time)}
    span = wanted.span if zones == {"UTC"} else wanted.span.widened(DAY_MS, DAY_MS)
    return (time_ms[::2] <= span.last_ms) & (time_ms[1::2] >= span.first_ms)
