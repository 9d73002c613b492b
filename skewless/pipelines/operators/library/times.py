"""Time"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skewless.errors import SignatureError
from skewless.pipelines.columns import Column, from_arrow
from skewless.pipelines.operators.framework import operator, scalar_operator
from skewless.pipelines.operators.library.arithmetic import subtract_ints

# The years 1000 to 9998. Arrow's calendar wraps round far outside them.
_FIRST_MS, _END_MS = -30_610_224_000_000, 253_370_764_800_000
_IN_ZONE = "(time: int64, zone: const string = 'UTC') -> int64"


def _zoned_type(zone: Any) -> pa.DataType:
    """Returns Arrow's timestamp type for the zone. UTC needs no time zone database."""
    if zone.value == "UTC":
        return pa.timestamp("ms")
    type = pa.timestamp("ms", zone.value)
    try:
        # Only newer versions of Arrow take a bare offset, and a definition must work on all.
        if zone.value[:1].isalpha():
            _calendar(pc.hour, Column.ints(np.zeros(1, np.int64)), type)
            return type
    except pa.ArrowInvalid:
        pass
    raise SignatureError(
        f"{zone.value!r} is not in the machine's tzdata; use an IANA name such as 'Asia/Shanghai'"
    )


_ZONE = {"zone": _zoned_type}


@operator(
    _IN_ZONE, prepare=_ZONE, examples={"hour(1700000000000)": 22, "hour(1700000000000, 'Asia/Shanghai')": 6}
)
def hour(time: Column, *, zone: pa.DataType) -> Column:
    """The hour of the day, from 0 to 23."""
    return _calendar(pc.hour, time, zone)


@operator(_IN_ZONE, prepare=_ZONE, examples={"minute(1700000000000, zone='Asia/Kolkata')": 43})
def minute(time: Column, *, zone: pa.DataType) -> Column:
    """The minute of the hour, from 0 to 59."""
    return _calendar(pc.minute, time, zone)


@operator(_IN_ZONE, prepare=_ZONE, examples={"weekday(1700000000000)": 1})
def weekday(time: Column, *, zone: pa.DataType) -> Column:
    """The day of the week, from 0 for Monday to 6 for Sunday."""
    return _calendar(pc.day_of_week, time, zone)


@operator(_IN_ZONE, prepare=_ZONE, examples={"day(1700000000000)": 14})
def day(time: Column, *, zone: pa.DataType) -> Column:
    """The day of the month, from 1."""
    return _calendar(pc.day, time, zone)


@operator(_IN_ZONE, prepare=_ZONE, examples={"day_of_year(1700000000000)": 318})
def day_of_year(time: Column, *, zone: pa.DataType) -> Column:
    """The day of the year, from 1."""
    return _calendar(pc.day_of_year, time, zone)


@operator(_IN_ZONE, prepare=_ZONE, examples={"week(1700000000000)": 46})
def week(time: Column, *, zone: pa.DataType) -> Column:
    """The ISO 8601 week of the year, from 1 to 53."""
    return _calendar(pc.iso_week, time, zone)


@operator(_IN_ZONE, prepare=_ZONE, examples={"month(1700000000000)": 11})
def month(time: Column, *, zone: pa.DataType) -> Column:
    """The month, from 1 to 12."""
    return _calendar(pc.month, time, zone)


@operator(_IN_ZONE, prepare=_ZONE, examples={"year(1700000000000)": 2023})
def year(time: Column, *, zone: pa.DataType) -> Column:
    """The year."""
    return _calendar(pc.year, time, zone)


@scalar_operator("(time: int64, at: int64) -> int64", examples={"age(1000, at=61000)": 60000})
def age(time: int, at: int) -> int | None:
    """The milliseconds from `time` to `at`. `age(time)` is the age at `request_time`."""
    return subtract_ints(at, time)


def _calendar(field: Callable[[pa.Array], pa.Array], time: Column, zone: pa.DataType) -> Column:
    valid = time.valid & (time.values >= _FIRST_MS) & (time.values < _END_MS)
    times = pa.Array.from_buffers(zone, len(time), [None, pa.py_buffer(time.values * valid)])
    return Column.ints(from_arrow(field(times)).values, valid)
