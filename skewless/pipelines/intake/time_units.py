"""Finds times that were written in a coarser unit than the source declares, and so fall in 1970.

Seconds that are read as milliseconds land in January 1970. An event time or arrival is taken for such a
mistake if the same number would be a recent time in a coarser unit. The one exception is a source whose clock
counts from zero, as in simulated data and some public logs: none of its times is recent, and it
only gets a warning.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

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
from skewless.pipelines.specs import Source, SourceRows, TimeColumn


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
