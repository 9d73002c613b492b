"""Writes SQL conditions that leave out rows whose time is outside a range.

A condition leaves out only the rows that intake would surely place outside the range. It keeps a row whose
time is null, spelt unusually, or before 1971 or after 2199, so that a bad time or a wrong unit is reported.
Every literal is made here from a number.
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

import pyarrow as pa

from skewless.pipelines.intake.values import YEAR_1971_MS, YEAR_2200_MS
from skewless.pipelines.specs import DAY_MS, TimeColumn

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_DIGIT_FORMATS = ("%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S")
_DIGITS = ", ".join(f"'{digit}'" for digit in range(10))
_MARGIN_MS = 2 * DAY_MS  # A day for any offset from UTC, and a day because a literal is rounded down.


class TimeFilter(NamedTuple):
    """Keeps the rows from `first_ms` to `last_ms`, whose times are written as `written` says.

    Each method takes the column in SQL, and returns a condition that is never null, or None to keep all rows.
    """

    written: TimeColumn
    first_ms: int
    last_ms: int

    def on_column(self, column: str, type: pa.DataType, *, takes_offsets: bool) -> str | None:
        """Filters a column of a known type. Some databases do not take a literal with an offset from UTC."""
        if pa.types.is_timestamp(type) or pa.types.is_date(type):
            is_utc = self.written.zone == "UTC" and pa.types.is_timestamp(type)
            if takes_offsets and is_utc:
                return self._between(
                    column, lambda ms: f"'{_formatted(ms, '%Y-%m-%d %H:%M:%S')}+00:00'", 1000
                )
            return self._between(column, _date, _MARGIN_MS)
        if pa.types.is_integer(type) or pa.types.is_float64(type) or pa.types.is_decimal(type):
            return self.on_numbers(column)
        is_text = type in (pa.string(), pa.large_string(), pa.string_view())
        return self.on_text(column) if is_text else None

    def on_numbers(self, column: str) -> str | None:
        format, unit = self.written.format, self.written.unit
        if format in _DIGIT_FORMATS:
            return self._between(column, lambda ms: _formatted(ms, format), _MARGIN_MS)
        return (
            None
            if unit is None
            else self._between(column, lambda ms: str(ms // 1000 * _PER_SECOND[unit]), 1000)
        )

    def on_text(self, column: str) -> str | None:
        """Leaves out text that starts with a date such as 2024-03-01, if that date is far from the range."""
        format = (self.written.format or "%F").replace("%Y-%m-%d", "%F")
        if not format.startswith(("%F ", "%FT")) and format != "%F":
            return None
        first, end = map(_date, self._bounds(_MARGIN_MS))
        has_date = f"{column} LIKE '20__-__-__%' AND substr({column}, 10, 1) IN ({_DIGITS})"
        return f"({column} IS NULL OR NOT ({has_date}) OR substr({column}, 1, 10) BETWEEN {first} AND {end})"

    def _between(self, column: str, literal: Callable[[int], str], margin_ms: int) -> str:
        """Writes ranges that an index on the column can answer."""
        first, end = map(literal, self._bounds(margin_ms))
        return (
            f"(({column} >= {first} AND {column} < {end}) OR {column} IS NULL "
            f"OR {column} < {literal(YEAR_1971_MS)} OR {column} >= {literal(YEAR_2200_MS)})"
        )

    def _bounds(self, margin_ms: int) -> tuple[int, int]:
        first_ms, end_ms = self.first_ms - margin_ms, self.last_ms + margin_ms
        return min(max(first_ms, YEAR_1971_MS), YEAR_2200_MS), min(max(end_ms, YEAR_1971_MS), YEAR_2200_MS)


def _formatted(time_ms: int, format: str) -> str:
    return (datetime(1970, 1, 1) + timedelta(milliseconds=time_ms)).strftime(format)


def _date(time_ms: int) -> str:
    return f"'{_formatted(time_ms, '%Y-%m-%d')}'"
