"""Converts timestamps, dates, numbers and text to UTC milliseconds."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skewless.pipelines.columns import TIMESTAMP, Column, from_arrow, to_arrow
from skewless.pipelines.intake.values.bad_values import Converted, faults_at
from skewless.pipelines.intake.values.numbers import (
    MISSING,
    NUMBER,
    ROUNDED,
    WAS_ROUNDED,
    exact_below,
    lost_digits,
    plain_ints,
    refused,
    to_floats,
    try_cast,
    whole_numbers,
)
from skewless.pipelines.intake.values.raw import is_text, matches, only, present
from skewless.pipelines.intake.values.time_text import parse_times, why_not_a_time
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import DAY_MS, TimeColumn, TimeUnit

YEAR_1971_MS = 365 * DAY_MS
YEAR_2200_MS = 7_258_118_400_000
YEAR_10000_MS = 253_402_300_800_000
_YEAR_1_MS = -62_135_596_800_000
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
RECENT_MS = 1_100_000_000_000, 2_000_000_000_000  # From late 2004 to 2033.
_FAR = 2**52  # Beyond every calendar, and still safe to multiply by 1000.


def to_times(array: pa.Array, spec: TimeColumn, end_ms: int) -> Converted:
    """Converts the values. A time before the year 1, or from `end_ms` on, is a fault."""
    column, faults = _unchecked(array, spec)
    values = column.values
    if len(values) and not (values.min() >= _YEAR_1_MS and values.max() < end_ms):
        outside = column.valid & ((values < _YEAR_1_MS) | (values >= end_ms))
        faults += faults_at(outside, array, _out_of_range(spec, end_ms))
        column = column.null_unless(~outside)
    return column.retyped(TIMESTAMP), faults


def warn_of_1970(times: Column, spec: TimeColumn) -> str | None:
    """Returns a warning if all of the times fall in 1970, as seconds do when read as milliseconds."""
    if not times.valid.any() or not 0 <= times.values[times.valid.argmax()] < YEAR_1971_MS:
        return None
    time_ms = times.values[times.valid]
    if time_ms.min() < 0 or time_ms.max() >= YEAR_1971_MS:
        return None
    return f"every time in {spec.column!r} {why_in_1970(int(time_ms.max()), spec)}"


def why_in_1970(time_ms: int, spec: TimeColumn) -> str:
    written = time_ms * _PER_SECOND[spec.unit or "ms"] / 1000
    return f"falls in 1970; {_unit_advice(written) or 'check its `unit`'}"


def in_too_fine_a_unit(time_ms: Ints, unit: TimeUnit) -> Bools:
    """Marks the times that fall in 1970, and whose number would be a recent time in a coarser unit."""
    found = np.zeros(len(time_ms), np.bool_)
    for per_second in _PER_SECOND.values():
        if (ratio := _PER_SECOND[unit] // per_second) > 1:
            found |= (time_ms >= RECENT_MS[0] // ratio) & (time_ms < RECENT_MS[1] // ratio)
    return found


def _unchecked(array: pa.Array, spec: TimeColumn) -> Converted:
    type = array.type
    if pa.types.is_date(type):
        return _from_timestamps(array.cast(pa.timestamp("ms")), spec.zone), []
    if pa.types.is_timestamp(type):
        return _from_timestamps(array, spec.zone), []
    if is_text(array):
        return _from_text(array, spec)
    if pa.types.is_decimal(type) or pa.types.is_uint64(type) or (spec.format and pa.types.is_integer(type)):
        return _from_text(array.cast(pa.string()), spec)
    if spec.format and pa.types.is_floating(type):  # One null or fraction makes floats of 20240301's column.
        digits, faults = whole_numbers(to_floats(array, ".")[0], array)
        times, more = _from_text(to_arrow(digits).cast(pa.string()), spec)
        return times, faults + more
    if not (pa.types.is_integer(type) or pa.types.is_floating(type)):
        return refused(array, TIMESTAMP)
    numbers = from_arrow(array.cast(pa.int64())) if pa.types.is_integer(type) else to_floats(array, ".")[0]
    if spec.unit is None:
        return Column.nulls(TIMESTAMP, len(array)), faults_at(numbers.valid, array, _needs_unit)
    if pa.types.is_floating(type) and type.bit_width < 64:
        rounded = numbers.valid & (np.abs(numbers.values) >= exact_below(array))
        cause = f"{lost_digits(array)}; to use it as it is, declare the column as float64"
        return _from_numbers(numbers.null_unless(~rounded), spec.unit), faults_at(rounded, array, cause)
    return _from_numbers(numbers, spec.unit), []


def _from_timestamps(array: pa.Array, zone: str) -> Column:
    column = _from_numbers(from_arrow(array.view(pa.int64())), array.type.unit)
    return column if array.type.tz else Column.ints(_from_local(column.values, zone), column.valid)


def _from_numbers(numbers: Column, unit: str) -> Column:
    values, per_second = numbers.values, _PER_SECOND[unit]
    if values.dtype == np.float64:
        values = np.where(numbers.valid, values, 0.0)
        # The float nearest to 1.001 is just below it, and must still give 1001 ms.
        nearest = np.rint(np.clip(values / per_second, -_FAR / 1000, _FAR / 1000) * 1000)
        back = nearest / 1000 if unit == "s" else nearest * (per_second // 1000)
        return Column.ints(nearest.astype(np.int64) - (back > values), numbers.valid)
    if unit == "s":
        return Column.ints(np.clip(values, -_FAR, _FAR) * 1000, numbers.valid)
    return numbers if unit == "ms" else Column.ints(values // (per_second // 1000), numbers.valid)


def _from_text(written: pa.Array, spec: TimeColumn) -> Converted:
    if not spec.format and (clean := _from_clean_text(written, spec)) is not None:
        return clean, []
    text = pc.utf8_trim_whitespace(written)
    time_ms, valid, has_offset = parse_times(text, spec.format)
    time_ms = np.where(has_offset, time_ms, _from_local(time_ms, spec.zone))
    unread = present(text) & ~valid & ~matches(text, MISSING)
    faults = []
    if not spec.format and unread.any():
        text = pc.replace_substring_regex(text, r"^(\d{4,}),(\d+)$", r"\1.\2")
        is_number = matches(text, NUMBER)
        unread &= ~is_number
        if spec.unit is None:
            faults = faults_at(is_number, written, _needs_unit)
        else:
            faults = faults_at(is_rounded := matches(text, ROUNDED), written, WAS_ROUNDED)
            is_number &= ~is_rounded
            unread &= ~is_rounded
            time_ms = np.where(is_number, _from_number_text(only(text, is_number), spec.unit), time_ms)
            valid = valid | is_number
    faults += faults_at(unread, written, lambda value: why_not_a_time(value, spec.format))
    return Column.ints(time_ms, valid), faults


def _from_clean_text(text: pa.Array, spec: TimeColumn) -> Column | None:
    """Parses a column that is all digits, or all one form of ISO 8601. Returns None for any other."""
    if spec.unit and (numbers := plain_ints(text)) is not None:
        return _from_numbers(numbers, spec.unit)
    for type in (pa.timestamp("us", "UTC"), pa.timestamp("us")):
        if (parsed := try_cast(text, type)) is not None:
            return _from_timestamps(parsed, spec.zone)
    return None


def _from_number_text(text: pa.Array, unit: str) -> Ints:
    # Digits finer than a millisecond are cut first, or a float could round them up.
    cut = pc.replace_substring_regex(
        text, r"^\+?(\d+\.\d{3})\d*$" if unit == "s" else r"^\+?(\d+)\.\d*$", r"\1"
    )
    is_int = matches(cut, r"-?[0-8]?\d{1,18}")
    exact = _from_numbers(from_arrow(only(cut, is_int).cast(pa.int64())), unit)
    rest = _from_numbers(from_arrow(cut.cast(pa.float64())), unit)
    return np.where(is_int, exact.values, np.where(rest.valid, rest.values, _FAR))


def _from_local(wall_ms: Ints, zone: str) -> Ints:
    """Converts local times to UTC. A time that the clocks skip or repeat gets the offset before the change.

    Python's zone rules are asked once for each day, since Arrow's stop changing the clocks after 2037.
    """
    if zone == "UTC" or not len(wall_ms):
        return wall_ms
    rules = ZoneInfo(zone)

    def offsets_at(moments_ms: Ints) -> Ints:
        within = np.clip(moments_ms, _YEAR_1_MS, YEAR_10000_MS - 1).tolist()
        offsets = (rules.utcoffset(datetime(1970, 1, 1) + timedelta(milliseconds=ms)) for ms in within)
        return np.array(
            [(offset or timedelta()) // timedelta(milliseconds=1) for offset in offsets], np.int64
        )

    days, day_of = np.unique(wall_ms // DAY_MS, return_inverse=True)
    at_start = offsets_at(days * DAY_MS)
    offset_ms = at_start[day_of]
    changing = (at_start != offsets_at((days + 1) * DAY_MS))[day_of]
    minutes, minute_of = np.unique(wall_ms[changing] // 60_000, return_inverse=True)
    offset_ms[changing] = offsets_at(minutes * 60_000)[minute_of]
    return wall_ms - offset_ms


def _unit_advice(value: Any) -> str | None:
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    for unit, per_second in _PER_SECOND.items():
        if YEAR_1971_MS <= (time_ms := number / per_second * 1000) < YEAR_2200_MS:
            return f"`unit: {unit}` would fit, giving {np.datetime64(int(time_ms) // DAY_MS, 'D')}"
    return None


def _needs_unit(value: Any) -> str:
    advice = _unit_advice(value) or "for digits such as 20240301, set its `format` instead"
    return f"is a number, so the time needs a `unit` (s, ms, us or ns); {advice}"


def _out_of_range(spec: TimeColumn, end_ms: int) -> Callable[[Any], str]:
    year = np.datetime64(end_ms, "ms").astype("datetime64[Y]")

    def cause(value: Any) -> str:
        if str(value).startswith(("-", "0000")):
            return "is before the year 1"
        advice = _unit_advice(value)
        return f"is in the year {year} or later" + (f" when read as {spec.unit}; {advice}" if advice else "")

    return cause
