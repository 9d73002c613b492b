"""Chooses the row groups of a Parquet file that a job needs, and gathers them into runs for tasks."""

from collections.abc import Iterable
from math import ceil
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skewless.errors import InputError
from skewless.offline.engines import FOREVER_MS, ScanSpec, Span, rows_per_batch, work_for_width
from skewless.offline.inputs.row_widths import stated_row_bytes
from skewless.offline.io.readers import RowGroupRun
from skewless.pipelines.columns import Column, to_arrow
from skewless.pipelines.intake import source_rows
from skewless.pipelines.intake.values import YEAR_1971_MS
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import DAY_MS, Source

FOOTER_THREADS = 16


class SizedRun(NamedTuple):
    """A run of row groups, with its rows and the memory that working on them takes."""

    rows: int
    work_bytes: int
    run: RowGroupRun

    @property
    def batches(self) -> int:
        return ceil(self.rows / self.run.batch_rows) or 1


def work_per_row(spec: ScanSpec, measured_bytes: float) -> int:
    """The spec has an estimate from the types, which the measured size of rows can only raise."""
    return max(spec.row_bytes, work_for_width(measured_bytes))


def row_group_runs(
    footer: pq.FileMetaData, needed: Bools, spec: ScanSpec, probed_bytes: float, task_bytes: int
) -> list[SizedRun]:
    """Returns the row groups that are `needed`, in runs of about a batch."""
    sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
    starts, stated_bytes = np.cumsum([0, *sizes]).tolist(), stated_row_bytes(footer, spec.roots)
    runs: list[SizedRun] = []
    for group in np.flatnonzero(needed).tolist():
        row_bytes = work_per_row(spec, max(stated_bytes[group], probed_bytes))
        first, work_bytes, batch_rows = group, sizes[group] * row_bytes, rows_per_batch(task_bytes, row_bytes)
        if runs and (groups := runs[-1].run.groups) and groups.stop == group:
            shared_rows = min(batch_rows, runs[-1].run.batch_rows)
            if runs[-1].rows + sizes[group] <= shared_rows:
                first, work_bytes, batch_rows = groups.start, work_bytes + runs.pop().work_bytes, shared_rows
        run = RowGroupRun(range(first, group + 1), starts[first], batch_rows)
        runs.append(SizedRun(starts[group + 1] - starts[first], work_bytes, run))
    return runs or [SizedRun(0, 0, RowGroupRun(range(0), 0, 1))]


def groups_in_span(footer: pq.FileMetaData, spec: ScanSpec, name: str | None) -> Bools:
    """Says which row groups may have rows in the span. `name` is the file's name for the time column."""
    return must_read(*group_times(footer, spec, name), spec.span)


def must_read(first_ms: Ints, last_ms: Ints, span: Span) -> Bools:
    """Marks the ranges of time that meet the span, and those that may do so in their right unit.

    Seconds that are read as milliseconds fall in 1970. Skipping them would hide the mistake from intake.
    """
    in_1970 = (last_ms > 1) & (last_ms < YEAR_1971_MS) & (span.last_ms >= YEAR_1971_MS)
    return in_1970 | ((first_ms <= span.last_ms) & (last_ms >= span.first_ms))


def group_times(footer: pq.FileMetaData, spec: ScanSpec, name: str | None) -> tuple[Ints, Ints]:
    """Returns the times between which each row group's rows lie, as far as its statistics tell."""
    count, paths = footer.num_row_groups, [column.path for column in footer.schema]
    if name is None or paths.count(name) != 1 or not count:
        return _any_time(count)
    stored = [footer.row_group(group).column(paths.index(name)).statistics for group in range(count)]
    if not all(s and s.has_min_max and s.physical_type == "INT64" and s.null_count == 0 for s in stored):
        return _any_time(count)
    raw = np.array([s.min_raw for s in stored] + [s.max_raw for s in stored])
    try:
        ends = to_arrow(Column.ints(raw)).view(_type_at(footer.schema.to_arrow_schema(), name))
    except (ValueError, TypeError):
        return _any_time(count)
    return range_times(ends[:count], ends[count:], spec)


def range_times(least: pa.Array, greatest: pa.Array, spec: ScanSpec) -> tuple[Ints, Ints]:
    """Types the ends of some ranges of the raw time column as the rows are typed."""
    leaf = spec.leaf
    if leaf is None or leaf.time is None or spec.time_column is None:
        return _any_time(len(least))
    declared = {column: spec for column, spec in leaf.columns.items() if column == leaf.time.column}
    clock = Source(leaf.name, "events", declared, leaf.time)
    try:
        ends = pa.table({spec.time_column: pa.concat_arrays([least, greatest])})
        first_ms, last_ms = source_rows(clock, ends).rows.time_ms.reshape(2, len(least))
    except (InputError, ValueError, OverflowError):
        return _any_time(len(least))
    # In a zone with summer time, order on the wall clock is not quite order in time.
    zones = {leaf.time.zone, *(spec.time.zone for spec in declared.values() if spec.time)}
    margin_ms = 0 if zones == {"UTC"} else DAY_MS
    return first_ms - margin_ms, last_ms + margin_ms


def _any_time(count: int) -> tuple[Ints, Ints]:
    return np.full(count, -FOREVER_MS), np.full(count, FOREVER_MS)


def _type_at(fields: Iterable[pa.Field], path: str) -> pa.DataType | None:
    """Returns the type of the column at a dotted path, or None if the path does not lead through structs."""
    for field in fields:
        if field.name == path:
            return field.type
        if pa.types.is_struct(field.type) and path.startswith(f"{field.name}."):
            return _type_at(field.flatten(), path)
    return None
