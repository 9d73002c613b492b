"""Parses dates and times in text. Each spelling, and each `format`, is a regular expression with named parts.

Arrow's `strptime` would not do: it has no fractions of a second, and differs by platform and version.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skewless.errors import InputError
from skewless.pipelines.columns import from_arrow
from skewless.pipelines.intake.values.raw import flags, matches, only, present, take, text_array
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import DAY_MS

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_PARTS = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<short_year>\d\d)",
    "m": r"(?P<month>\d\d?)",
    "b": "(?P<month_name>" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS) + r"|sept)\.?",
    "d": r"(?P<day>\d\d?)",
    "j": r"(?P<day_of_year>\d{1,3})",
    "a": "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*",
    "H": r"(?P<hour>\d\d?)",
    "M": r"(?P<minute>\d\d?)",
    "S": r"(?P<second>\d\d?)",
    "f": r"(?P<fraction>\d{1,3})\d*",
    "p": r"(?P<half>[ap])\.?m\.?",
    "z": r"(?P<zone>z|utc|gmt|(?:utc|gmt)?(?P<sign>[+-])(?P<zone_hour>\d\d?)(?::?(?P<zone_minute>\d\d))?)",
    "%": "%",
}
_PARTS |= {alias: _PARTS[name] for alias, name in zip("BheAIZ", "bbdaHz", strict=True)}
_CLOCK = r"(?:(?:t|,?\s+|:){H}(?::{M}(?::{S}(?:[.,]{f})?)?)?(?:\s*{p})?(?:\s*{z})?)?"
_EITHER_ORDER = r"(?P<first>\d\d?)[-/.](?P<other>\d\d?)[-/.]{Y}"
_SPELLINGS = [
    spelling.format_map(_PARTS)
    for spelling in (
        "{Y}[-/.年]{m}[-/.月]{d}日?" + _CLOCK,
        r"{Y}(?P<month>\d\d)(?P<day>\d\d)t{H}{M}(?:{S}(?:[.,]{f})?)?{z}?",
        "(?:{a},? )?{d}(?:st|nd|rd|th)?[-/ ]{b}[-/ ]{Y}" + _CLOCK,
        "(?:{a},? )?{b} {d}(?:st|nd|rd|th)?,? {Y}" + _CLOCK,
        _EITHER_ORDER + _CLOCK,
    )
]


class WallTimes(NamedTuple):
    """Parsed times. `time_ms` is UTC where the text `has_offset`, and the time on a local clock elsewhere."""

    time_ms: Ints
    valid: Bools
    has_offset: Bools


def iso_time(time_ms: int) -> str:
    return f"{np.datetime64(int(time_ms), 'ms')}Z"


def format_pattern(format: str) -> str:
    """Returns the regular expression for a `strptime` format. Raises InputError if it cannot give a date."""
    spelled_out = re.sub("%.", lambda m: {"%F": "%Y-%m-%d", "%T": "%H:%M:%S"}.get(m[0], m[0]), format)
    pieces = []
    for directive, spaces, literal in re.findall(r"%-?(.?)|(\s+)|(.)", spelled_out):
        if not (spaces or literal or directive in _PARTS):
            known = " ".join(f"%{name}" for name in sorted([*_PARTS, "F", "T"]))
            raise InputError(f"the time format {format!r} has %{directive}, which is not one of {known}")
        pieces.append(_PARTS[directive] if directive else r"\s+" if spaces else re.escape(literal))
    pattern = "".join(pieces)
    names = re.findall(r"\?P<(\w+)>", pattern)
    if len(set(names)) < len(names) or not {"year", "short_year"} & set(names):
        raise InputError(f"the time format {format!r} must have a year, and no part twice")
    return pattern


def parse_times(text: pa.Array, format: str | None) -> WallTimes:
    """Parses the text. A value that fits no spelling, or names no real moment, is left invalid."""
    length = len(text)
    times = WallTimes(np.zeros(length, np.int64), np.zeros(length, np.bool_), np.zeros(length, np.bool_))
    pending = np.flatnonzero(present(text))
    for pattern in [format_pattern(format)] if format else _SPELLINGS:
        if not len(pending):
            break
        parts = pc.extract_regex(take(text, pending), f"(?i)^{pattern}$")
        fits = present(parts)
        if fits.any():
            for whole, found in zip(times, _assemble(parts.drop_null()), strict=True):
                whole[pending[fits]] = found
        pending = pending[~fits]
    return times


def why_not_a_time(text: str, format: str | None) -> str:
    if format:
        return f"is not a time in the format {format!r}"
    date = re.match(r"\s*(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)\b(.*)", text)
    if not date or (len(date[4]) == 4 and max(int(date[1]), int(date[3])) > 12):
        return "is not a time; write it as ISO 8601, such as 2024-03-01T08:00:00Z, or set the time's `format`"
    year = "%Y" if len(date[4]) == 4 else "%y"
    clock = ["", " %H:%M", " %H:%M:%S"][min(date[5].count(":"), 2)]
    day_first, month_first = (date[2].join([*order, year]) + clock for order in (("%d", "%m"), ("%m", "%d")))
    return f"is ambiguous: day or month may come first; set `format` to {day_first!r} or {month_first!r}"


def _assemble(found: pa.StructArray) -> WallTimes:
    parts = dict(zip((member.name for member in found.type), found.flatten(), strict=True))
    blank = take(text_array([""]), np.zeros(len(found), np.int64))
    if "fraction" in parts:
        parts["fraction"] = pc.utf8_rpad(parts["fraction"], 3, "0")
    hour, minute, second, fraction, zone_hour, zone_minute = (
        _digits(parts.get(name, blank))
        for name in ("hour", "minute", "second", "fraction", "zone_hour", "zone_minute")
    )
    days, valid = _days(parts, len(found))
    valid &= (minute < 60) & (second < 60) & (zone_hour < 24) & (zone_minute < 60)
    twelve_hours = _is_filled(parts.get("half", blank))
    if twelve_hours.any():
        valid &= ~twelve_hours | ((hour >= 1) & (hour <= 12))
        hour = np.where(twelve_hours, hour % 12 + 12 * matches(parts["half"], "[pP]"), hour)
    clock_ms = ((hour * 60 + minute) * 60 + second) * 1000 + fraction
    is_west = flags(pc.starts_with(parts.get("sign", blank), "-"))
    offset_ms = (zone_hour * 60 + zone_minute) * np.where(is_west, -60_000, 60_000)
    time_ms = days * DAY_MS + clock_ms - offset_ms
    return WallTimes(time_ms, valid & (clock_ms <= DAY_MS), _is_filled(parts.get("zone", blank)))


def _days(parts: dict[str, pa.Array], length: int) -> tuple[Ints, Bools]:
    """Returns the days since 1970, and whether there is such a date."""
    numbers = {name: _digits(parts[name]) for name in parts.keys() & {"month", "day", "first", "other"}}
    ones = np.ones(length, np.int64)
    month, day, valid = numbers.get("month", ones), numbers.get("day", ones), ones > 0
    # As in POSIX, two digits stand for a year from 1969 to 2068.
    year = _digits(parts["year"]) if "year" in parts else (_digits(parts["short_year"]) - 69) % 100 + 1969
    if "month_name" in parts:
        short = pc.utf8_lower(pc.utf8_slice_codeunits(parts["month_name"], 0, 3))
        place = pc.index_in(short, value_set=text_array([name[:3] for name in _MONTHS]).cast(short.type))
        month = from_arrow(place.cast(pa.int64())).values + 1
    if "first" in parts:  # Read only if there is one way to read it.
        month, day = np.sort([numbers["first"], numbers["other"]], axis=0)
        valid = (day > 12) | (day == month)
    months_long = 1
    if "day_of_year" in parts:
        month, day, months_long = ones, _digits(parts["day_of_year"]), 12
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    start, end = (edge.astype("datetime64[D]").view(np.int64) for edge in (months, months + months_long))
    return start + day - 1, valid & (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)


def _is_filled(text: pa.Array) -> Bools:
    return from_arrow(text).lengths > 0


def _digits(text: pa.Array) -> Ints:
    """Parses one part of each time. A part that was left out is 0."""
    numbers = from_arrow(only(text, _is_filled(text)).cast(pa.int64()))
    return numbers.values * numbers.valid
