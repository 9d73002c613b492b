"""Turns Arrow's extension types, such as UUIDs and pandas' periods, into plain types of the same meaning."""

import json
from typing import Self

import numpy as np
import pyarrow as pa

from skewless.pipelines.columns import Column, from_arrow, to_arrow
from skewless.pipelines.intake.values.binary import uuid_text
from skewless.pipelines.jit import Ints

UUID = "arrow.uuid"
INTERVAL = "parquet.interval"
_PERIOD = "pandas.period"
_BOOL = "arrow.bool8"

_NUMPY_UNITS = {"H": "h", "min": "m", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")


class _KnownExtension(pa.ExtensionType):
    """An extension type that Arrow may not know, as when it is old or pandas is not imported."""

    NAME = ""

    def __init__(self, storage: pa.DataType, metadata: bytes) -> None:
        self._metadata = metadata
        super().__init__(storage, self.NAME)

    def __arrow_ext_serialize__(self) -> bytes:
        return self._metadata

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pa.DataType, metadata: bytes) -> Self:
        return cls(storage, metadata)


class _UuidType(_KnownExtension):
    NAME = UUID


class _IntervalType(_KnownExtension):
    NAME = INTERVAL


class _PeriodType(_KnownExtension):
    NAME = _PERIOD


class _ByteBoolType(_KnownExtension):
    NAME = _BOOL


def extension_type(name: str, storage: pa.DataType, metadata: bytes) -> pa.DataType:
    """Returns the extension type of that name, or `storage` if the stored values mean just the same."""
    if name == UUID and hasattr(pa, "uuid"):
        return pa.uuid()
    known = (kind(storage, metadata) for kind in _KnownExtension.__subclasses__() if name == kind.NAME)
    return next(known, storage)


def without_extension(array: pa.ExtensionArray) -> pa.Array:
    name, storage = array.type.extension_name, array.storage
    if name == UUID:
        return uuid_text(storage)
    if name == _BOOL:
        return storage.cast(pa.bool_())
    if name == _PERIOD:
        ordinals = from_arrow(storage)
        frequency = json.loads(array.type.__arrow_ext_serialize__())["freq"]
        starts = _period_starts(ordinals.values * ordinals.valid, frequency).astype("datetime64[ms]")
        return to_arrow(Column.ints(starts.view(np.int64), ordinals.valid)).cast(pa.timestamp("ms"))
    return _intervals(storage) if name == INTERVAL else storage


def _period_starts(ordinals: Ints, frequency: str) -> np.ndarray:
    """pandas counts periods from 1970. A frequency such as `Q-JUN` or `W-SAT` says where each one ends."""
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    if unit in ("Y", "A", "Q"):
        months = ordinals * (3 if unit == "Q" else 12) + _MONTHS.index(end or "DEC") - 11
        return months.view("datetime64[M]")
    if unit == "W":
        return (ordinals * 7 - 10 + _WEEKDAYS.index(end or "SUN")).view("datetime64[D]")
    if unit == "B":
        return np.busday_offset("1970-01-01", ordinals)
    return ordinals.view(f"datetime64[{_NUMPY_UNITS.get(unit, unit)}]")


def _intervals(storage: pa.Array) -> pa.Array:
    """Parquet stores months, days and milliseconds in four bytes each, and Arrow has nanoseconds in eight."""
    validity, data = storage.buffers()
    parts = np.frombuffer(data, "<u4", (storage.offset + len(storage)) * 3).reshape(-1, 3).astype(np.int64)
    wide = np.column_stack([parts[:, 0] | parts[:, 1] << 32, parts[:, 2] * 10**6])
    buffers = [validity, pa.py_buffer(wide)]
    return pa.Array.from_buffers(pa.month_day_nano_interval(), len(storage), buffers, -1, storage.offset)
