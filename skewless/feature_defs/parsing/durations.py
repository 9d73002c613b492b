"""Parses and formats durations, which are a whole number and a unit.

>>> parse_duration("90m"), format_duration(7_200_000)
(5400000, '2h')
"""

import re

from skewless.errors import InputError
from skewless.pipelines.specs import DAY_MS

MAX_DURATION_MS = 100_000 * DAY_MS

_UNITS_MS = {"d": DAY_MS, "h": 3_600_000, "m": 60_000, "s": 1_000, "ms": 1}
_DURATION = re.compile(r"([0-9]{1,30})(ms|s|m|h|d)")


def parse_duration(text: str) -> int:
    """Returns the milliseconds in `text`, or raises `InputError`. Zero needs no unit."""
    if text == "0":
        return 0
    if not (match := _DURATION.fullmatch(text)):
        raise InputError(f"{text!r} is not a duration; write a whole number and ms, s, m, h or d, as in 90m")
    duration_ms = int(match[1]) * _UNITS_MS[match[2]]
    if duration_ms > MAX_DURATION_MS:
        raise InputError(f"{text} is longer than the limit of {format_duration(MAX_DURATION_MS)}")
    return duration_ms


def format_duration(duration_ms: int) -> str:
    """Formats a duration in the largest unit that divides it."""
    if duration_ms == 0:
        return "0s"
    return next(f"{duration_ms // size}{unit}" for unit, size in _UNITS_MS.items() if duration_ms % size == 0)
