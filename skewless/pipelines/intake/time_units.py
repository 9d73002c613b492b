"""Finds times that were written in a coarser unit than the source declares, and so fall in 1970.

Seconds that are read as milliseconds land in January 1970. An event time or arrival is taken for such a
mistake if the same number would be a recent time in a coarser unit. The one exception is a source whose clock
counts from zero, as in simulated data and some public logs: none of its times is recent, and it
only gets a warning.

A file is also compared with the others beside it, which catches the mistake in older times and in any column.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from skewless.errors import InputError
from skewless.pipelines.columns import TIMESTAMP, Column, to_arrow
from skewless.pipelines.intake.row_typing import UncheckedRows
from skewless.pipelines.intake.values import (
    RECENT_MS,
    YEAR_1971_MS,
    BadRow,
    Fault,
    in_too_fine_a_unit,
    warn_of_1970,
    why_in_1970,
)
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import DAY_MS, Source, SourceRows, TimeColumn

_NEAR_MS = 10 * 365 * DAY_MS


class BatchTimes(NamedTuple):
    """The least and the greatest time in one column of a batch."""

    origin: str
    column: str
    first_ms: int
    last_ms: int


def time_ranges(columns: Mapping[str, Column], origin: str) -> Iterator[BatchTimes]:
    for name, column in columns.items():
        if column.type == TIMESTAMP and len(time_ms := column.values[column.valid]):
            yield BatchTimes(origin, name, int(time_ms.min()), int(time_ms.max()))


def source_times(leaf: Source, rows: SourceRows) -> dict[str, Column]:
    """Returns the rows' columns, with their times and arrivals among them."""
    times = {
        name: Column.ints(time_ms).retyped(TIMESTAMP) for name, (_, time_ms) in _row_times(leaf, rows).items()
    }
    return {**rows.columns, **times}


def refuse_files_in_another_unit(ranges: Iterable[BatchTimes]) -> None:
    """Raises InputError for a file whose times are all in 1970, and near the rest in a coarser unit."""
    by_column: dict[str, dict[str, BatchTimes]] = defaultdict(dict)
    for one in ranges:
        known = by_column[one.column].get(one.origin, one)
        ends = min(known.first_ms, one.first_ms), max(known.last_ms, one.last_ms)
        by_column[one.column][one.origin] = BatchTimes(one.origin, one.column, *ends)
    for files in by_column.values():
        latest = max(files.values(), key=lambda one: one.last_ms)
        real = [one for one in files.values() if one.last_ms >= YEAR_1971_MS + _NEAR_MS]
        earliest_ms = min((max(one.first_ms, YEAR_1971_MS + _NEAR_MS) for one in real), default=0)
        for one in files.values() if real else ():
            is_date = one.last_ms % DAY_MS == 0  # Such as a date of birth, or the zero that stands for none.
            for ratio in () if is_date or one.first_ms < 0 else (10**3, 10**6, 10**9):
                if (
                    earliest_ms - _NEAR_MS
                    <= one.last_ms * ratio
                    <= min(latest.last_ms, RECENT_MS[1]) + _NEAR_MS
                ):
                    day = np.datetime64(one.last_ms * ratio // DAY_MS, "D")
                    raise InputError(
                        f"{one.origin}: every time in {one.column!r} falls in 1970, unlike those of "
                        f"{latest.origin}. In a unit {ratio:,} times as long they end on {day}; write every "
                        "file in the same unit"
                    )


def wrong_unit_faults(leaf: Source, reading: UncheckedRows) -> Iterator[Fault]:
    """Yields a fault for each time column that has such rows."""
    for spec, time_ms in _row_times(leaf, reading.rows).values():
        may_have_some = spec.unit and time_ms.min(initial=YEAR_1971_MS) < YEAR_1971_MS
        if may_have_some and len(rows := np.flatnonzero(in_too_fine_a_unit(time_ms, spec.unit or "ms"))):
            times = to_arrow(Column.ints(time_ms[rows])).cast(pa.timestamp("ms"))
            yield Fault(reading.origins[rows], times, partial(_cause, spec), spec.column)


def has_real_times(leaf: Source, rows: SourceRows, column: str) -> bool:
    """Whether some time in the column is recent, which shows that its clock does not count from zero."""
    return bool(_row_times(leaf, rows)[column][1].max(initial=0) >= RECENT_MS[0])


def check_units(
    leaf: Source, rows: SourceRows, suspects: Sequence[BadRow], *, is_live: bool
) -> Iterator[str]:
    """Judges all of a source's rows together. Yields a warning for each column that lies wholly in 1970.

    `suspects` are rows with such a time from batches that had no real time to compare with, as a whole file
    in seconds has none. A live batch may be one row, so its other timestamps, such as a date of birth, are
    never refused.
    """
    for row in suspects:
        if has_real_times(leaf, rows, row.column or ""):
            raise InputError(f"source {leaf.name!r}: {row}")
    times = {
        name: (column.time or TimeColumn(name), rows.columns[name], not is_live)
        for name, column in leaf.columns.items()
        if column.type == TIMESTAMP
    }
    for name, (spec, time_ms) in _row_times(leaf, rows).items():
        times[name] = spec, Column.ints(time_ms), bool(spec.unit)
    for spec, column, may_refuse in times.values():
        if warning := warn_of_1970(column, spec):
            time_ms = column.values[column.valid]
            is_recent = in_too_fine_a_unit(time_ms.max(keepdims=True), spec.unit or "ms")[0]
            counts_from_zero = time_ms.min() * 2 <= time_ms.max()
            if may_refuse and is_recent and not counts_from_zero:
                raise InputError(f"source {leaf.name!r}: {warning}")
            yield warning


def _row_times(leaf: Source, rows: SourceRows) -> dict[str, tuple[TimeColumn, Ints]]:
    """Returns the event times and the declared arrivals by column, each with its declaration."""
    both = (leaf.time, rows.time_ms), (leaf.arrival, rows.arrival_ms)
    return {spec.column: (_with_unit(leaf, spec), time_ms) for spec, time_ms in both if spec}


def _with_unit(leaf: Source, spec: TimeColumn) -> TimeColumn:
    """A time that is also declared under `columns` may have its unit there."""
    declared = leaf.columns.get(spec.column)
    return replace(spec, unit=spec.unit or declared.time.unit) if declared and declared.time else spec


def _cause(spec: TimeColumn, time: datetime) -> str:
    return why_in_1970((time - datetime(1970, 1, 1)) // timedelta(milliseconds=1), spec)
