"""Files, and tables in memory, cut into splits that each fit in a task."""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike, fspath

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skewless.errors import InputError
from skewless.feature_defs.plan import Location
from skewless.offline.files.columnar import Run, read_footer
from skewless.offline.files.listing import DataFile, distinct_files
from skewless.offline.files.reading import failing_to_read, format_of, read_file
from skewless.offline.scale.engine import Emitted, Engine, Input, Shuffle
from skewless.offline.scale.spans import Span
from skewless.pipelines.intake.batch import Batch, batch_of
from skewless.pipelines.intake.sources import source_rows
from skewless.pipelines.kernel import Bools
from skewless.pipelines.specs import DAY_MS, Source

_MOST_BATCH_ROWS = 1 << 21
_FOOTER_THREADS = 16
_BYTES_PER_ROW = {"csv": 30, "tsv": 30, "arrow": 30, "jsonl": 80}
_COMPRESSION_RATIO = 5


@dataclass(frozen=True)
class Wanted:
    """The columns that `paths` lead into, or `everything`. Rows of `leaf` outside `span` may be skipped."""

    paths: Collection[str]
    row_bytes: int
    everything: bool = False
    leaf: Source | None = None
    span: Span = field(default_factory=Span)

    def batch_rows(self, engine: Engine) -> int:
        return min(max(engine.task_bytes // self.row_bytes, 1), _MOST_BATCH_ROWS)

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
    rows: int
    read: Callable[[], Iterator[Batch]]


class _Splits:
    def __init__(self, engine: Engine, splits: Sequence[_Split]) -> None:
        self._engine, self._splits = engine, splits
        self.rows = sum(split.rows for split in splits)

    def scan(self, task: Callable[[int, Iterator[Batch]], Emitted], parts: int) -> Shuffle:
        return self._engine.each(self._splits, lambda number, split: task(number, split.read()), parts)


def open_input(engine: Engine, given: object, location: Location, wanted: Wanted) -> Input:
    """`given` is a path or a table that stands in for the location's paths, or else None."""
    if isinstance(given, str | PathLike):
        return open_input(engine, None, replace(location, paths=(fspath(given),)), wanted)
    if frame := engine.frame(location.paths if given is None else given, wanted):
        return frame
    if given is not None:
        batch = replace(batch_of(given), decimal=location.decimal)
        return _Splits(engine, [_Split(batch.length, lambda: iter([batch]))])
    return _Splits(engine, _file_splits(location, wanted, wanted.batch_rows(engine)))


def estimated_rows(location: Location) -> int:
    return sum(split.rows for split in _file_splits(location, Wanted((), 1), _MOST_BATCH_ROWS))


def _file_splits(location: Location, wanted: Wanted, batch_rows: int) -> list[_Split]:
    def splits_of(file: DataFile) -> list[_Split]:
        read = partial(read_file, file, location, wanted.paths, everything=wanted.everything)
        with failing_to_read(file):
            if (format := format_of(file, location)) != "parquet":
                return [_Split(_plain_bytes(file) // _BYTES_PER_ROW[format], read)]
            runs = _runs(read_footer(file), wanted, batch_rows)
            return [_Split(rows, partial(read, run=run)) for rows, run in runs]

    with ThreadPoolExecutor(_FOOTER_THREADS) as pool:
        return [split for splits in pool.map(splits_of, distinct_files(location.paths)) for split in splits]


def _plain_bytes(file: DataFile) -> int:
    with file.open() as stream:
        ratio = 1 if stream.seekable() else _COMPRESSION_RATIO
    return ratio * file.filesystem.get_file_info(file.path).size


def _runs(footer: pq.FileMetaData, wanted: Wanted, batch_rows: int) -> list[tuple[int, Run]]:
    """The row groups that are needed, in runs of about a batch, each with its number of rows."""
    sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
    starts = np.cumsum([0, *sizes]).tolist()
    runs: list[tuple[int, Run]] = []
    for group in np.flatnonzero(_may_be_in_span(footer, wanted)).tolist():
        first = group
        if runs and runs[-1][1].groups.stop == group and runs[-1][0] + sizes[group] <= batch_rows:
            first = runs.pop()[1].groups.start
        run = Run(range(first, group + 1), starts[first], batch_rows)
        runs.append((starts[group + 1] - starts[first], run))
    return runs or [(0, Run(range(0), 0, batch_rows))]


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
