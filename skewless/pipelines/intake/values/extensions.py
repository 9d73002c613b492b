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
PERIOD = "pandas.period"
_BOOL = "arrow.bool8"

_NUMPY_UNITS = {"H": "h", "min": "m", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")


class KnownExtension(pa.ExtensionType):  # type: ignore[misc]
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


class _UuidType(KnownExtension):
    NAME = UUID


class _IntervalType(KnownExtension):
    NAME = INTERVAL


class _PeriodType(KnownExtension):
    NAME = PERIOD


class _ByteBoolType(KnownExtension):
    NAME = _BOOL


def extension_type(name: str, storage: pa.DataType, metadata: bytes) -> pa.DataType:
    """Returns the extension type of that name, or `storage` if the stored values mean just the same."""
    if name == UUID and hasattr(pa, "uuid"):
        return pa.uuid()
    known = (kind(storage, metadata) for kind in KnownExtension.__subclasses__() if name == kind.NAME)
    return next(known, storage)


def storage_type(type: pa.DataType) -> pa.DataType:
    """Returns the type with every extension type in it replaced by the one that it is stored as."""

    def stored(field: pa.Field) -> pa.Field:
        return field.with_type(storage_type(field.type))

    if isinstance(type, pa.BaseExtensionType):
        return storage_type(type.storage_type)
    if pa.types.is_struct(type):
        return pa.struct(map(stored, type))
    if pa.types.is_map(type):
        return pa.map_(stored(type.key_field), stored(type.item_field), type.keys_sorted)
    if pa.types.is_list(type) or pa.types.is_large_list(type):
        return (pa.list_ if pa.types.is_list(type) else pa.large_list)(stored(type.value_field))
    return type


def viewed_as(values: pa.Array | pa.ChunkedArray, type: pa.DataType) -> pa.Array | pa.ChunkedArray:
    """Gives the same bytes another type."""
    if values.type == type:
        return values
    if isinstance(values, pa.ChunkedArray):
        return pa.chunked_array([chunk.view(type) for chunk in values.chunks], type)
    return values.view(type)


def without_extension(array: pa.ExtensionArray) -> pa.Array:
    name, storage = array.type.extension_name, array.storage
    if name == UUID:
        return uuid_text(storage)
    if name == _BOOL:
        return storage.cast(pa.bool_())
    if name == PERIOD:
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
        return np.busday_offset(np.zeros(1, "datetime64[D]"), ordinals)
    return ordinals.view(f"datetime64[{_NUMPY_UNITS.get(unit, unit)}]")


def _intervals(storage: pa.Array) -> pa.Array:
    """Parquet stores months, days and milliseconds in four bytes each, and Arrow has nanoseconds in eight."""
    validity, data = storage.buffers()
    parts = np.frombuffer(data, "<u4", (storage.offset + len(storage)) * 3).reshape(-1, 3).astype(np.int64)
    wide = np.column_stack([parts[:, 0] | parts[:, 1] << 32, parts[:, 2] * 10**6])
    buffers = [validity, pa.py_buffer(wide)]
    return pa.Array.from_buffers(pa.month_day_nano_interval(), len(storage), buffers, -1, storage.offset)
