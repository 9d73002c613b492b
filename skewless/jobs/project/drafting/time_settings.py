"""Guesses the `unit` or `format` with which a column's values would be times."""

from typing import get_args

import pyarrow as pa

from skewless.pipelines.columns import TIMESTAMP
from skewless.pipelines.intake.values import YEAR_2200_MS, ValueFormat, convert, is_text, present
from skewless.pipelines.specs import TimeColumn, TimeUnit

_YEAR_1990_MS = 631_152_000_000
_YEAR_2050_MS = 2_524_608_000_000
_QUICK_LOOK_ROWS = 1_000
_SHARE_OF_TIMES = 0.99  # Real logs have a few times from broken clocks.
_FORMATS_BY_DIGITS = {
    8: ("%Y%m%d", "%y%m%d%H"),
    10: ("%Y%m%d%H",),
    12: ("%Y%m%d%H%M",),
    14: ("%Y%m%d%H%M%S",),
}
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def time_of_numbers(numbers: pa.Array) -> TimeColumn | None:
    """Returns the settings that read numbers as recent times: as digits such as 20240301, or since 1970."""
    known = numbers.drop_null()
    digits = len(str(known[0].as_py()).partition(".")[0]) if len(known) else 0
    for format in _FORMATS_BY_DIGITS.get(digits, ()):
        if _fits(known, settings := TimeColumn("", format=format), 1, _YEAR_2050_MS):
            return settings
    units = (TimeColumn("", unit) for unit in get_args(TimeUnit))
    return next((settings for settings in units if _fits(known, settings, _SHARE_OF_TIMES)), None)


def time_of_text(text: pa.Array) -> TimeColumn | None:
    """Returns the format of dates such as 11/15/2019, if only one order of day and month fits all of them."""
    known = text.drop_null()
    if not is_text(known) or not len(known) or not known[0].as_py()[:1].isdigit():
        return None
    formats = (
        mark.join([*order, "%Y"]) + clock
        for mark in "/.-"
        for order in (("%d", "%m"), ("%m", "%d"))
        for clock in _CLOCKS
    )
    fitting = [settings for format in formats if _fits(known, settings := TimeColumn("", format=format), 1)]
    return fitting[0] if len(fitting) == 1 else None


def _fits(values: pa.Array, settings: TimeColumn, share: float, end_ms: int = YEAR_2200_MS) -> bool:
    """Whether that share of the values are times from 1990 until `end_ms`."""
    for part in (values[:_QUICK_LOOK_ROWS], values):
        times = convert(part, TIMESTAMP, ValueFormat(time=settings, end_ms=end_ms))[0]
        if (times.valid & (times.values >= _YEAR_1990_MS)).sum() < max(share * present(part).sum(), 1):
            return False
    return True
