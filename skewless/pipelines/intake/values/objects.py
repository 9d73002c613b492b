"""Converts Python objects to Arrow arrays without changing any value."""

import json
import math
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import chain
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from skewless.pipelines.columns import Column, offsets_of, to_arrow
from skewless.pipelines.intake.values.binary import decoded
from skewless.pipelines.intake.values.extensions import PERIOD, KnownExtension, storage_type, viewed_as
from skewless.pipelines.intake.values.limits import MAX_NESTING
from skewless.pipelines.intake.values.raw import (
    Raw,
    as_objects,
    plain,
    present,
    take,
    text_array,
    text_column,
)
from skewless.pipelines.jit import Ints

EXACT_IN_FLOAT = 2**53
"""From here on a float may be the rounding of another whole number."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_JSON_KINDS = frozenset({bool, int, float, str, list, dict})
_NONE = type(None)


def native(value: Any) -> Any:
    """Converts a value from NumPy, pandas, Arrow or the standard library to a built-in type."""
    if value is None or type(value) in _JSON_KINDS:
        return value
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[ms]").item()
    if isinstance(value, np.timedelta64):
        return value.astype("timedelta64[us]").item()
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, pa.Scalar | Enum):
        return native(value.value if isinstance(value, Enum) else value.as_py())
    if isinstance(value, bytes):
        return decoded(value)
    if isinstance(value, Decimal):
        return value if value.is_finite() else None
    if isinstance(value, UUID | str):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, tuple | list) else value


def by_kind(values: list[Any]) -> Iterator[tuple[Ints, Raw]]:
    """Groups the values by Python type. Yields each group's rows and values, with scalars as an array."""
    kinds = set(map(type, values))
    if not kinds <= {*_JSON_KINDS, _NONE}:
        values = list(map(native, values))
        kinds = set(map(type, values))
    if len(kinds) == 1 and _NONE not in kinds:
        yield from _of_one_kind(np.arange(len(values)), values)
        return
    for kind in sorted(kinds - {_NONE}, key=str):
        rows = [row for row, value in enumerate(values) if type(value) is kind]
        yield from _of_one_kind(np.array(rows, np.int64), [values[row] for row in rows])


def _of_one_kind(rows: Ints, values: list[Any]) -> Iterator[tuple[Ints, Raw]]:
    first = values[0]
    if isinstance(first, date):
        yield from _times(rows, values)
    elif not isinstance(first, int | float | str):
        yield rows, values
    else:
        try:
            yield rows, _scalars(values)
        except (OverflowError, UnicodeEncodeError):
            # Huge integers go on as their digits; what text cannot hold is left for the caller to refuse.
            texts = list(map(_as_text, values))
            fits = present(texts)
            yield rows, text_array(texts)
            if not fits.all():
                yield rows[~fits], take(values, np.flatnonzero(~fits))


def _as_text(value: int | str) -> str | None:
    try:
        return str(value).encode().decode()
    except ValueError:
        return None


def _scalars(values: list[Any]) -> pa.Array:
    """Makes an array of values that are all bools, all ints, all floats or all text."""
    first = values[0]
    if isinstance(first, str):
        return to_arrow(text_column(values))
    if isinstance(first, float):
        return to_arrow(Column.floats(np.array(values, np.float64)))
    if isinstance(first, bool):
        return to_arrow(Column.bools(np.array(values, np.bool_)))
    return to_arrow(Column.ints(np.array(values, np.int64)))


def _times(rows: Ints, values: list[Any]) -> Iterator[tuple[Ints, Raw]]:
    if not isinstance(values[0], datetime):
        values = [datetime.combine(day, time()) for day in values]
    has_offset = np.array([value.tzinfo is not None for value in values])
    aware = (value if value.tzinfo else value.replace(tzinfo=UTC) for value in values)
    time_ms = np.array([(value - _EPOCH) // timedelta(milliseconds=1) for value in aware], np.int64)
    for chosen, zone in ((has_offset, "UTC"), (~has_offset, None)):
        if chosen.any():
            yield rows[chosen], to_arrow(Column.ints(time_ms[chosen])).cast(pa.timestamp("ms", zone))


def writable(values: Raw | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Returns the values in their own type, or in the nearest one that can be shuffled and written."""
    if isinstance(values, list) or _has_union(values.type):
        return array_of(as_objects(values))
    name = getattr(values.type, "extension_name", None)
    if name == PERIOD:
        return plain(values)
    if name and not isinstance(values.type, KnownExtension):
        return values
    return viewed_as(values, storage_type(values.type))


def _has_union(type: pa.DataType) -> bool:
    return pa.types.is_union(type) or any(_has_union(type.field(n).type) for n in range(type.num_fields))


def array_of(values: list[Any], depth: int = 0) -> pa.Array:
    """Makes an array in the type that the values came in. Values that share no type become JSON text."""
    valid = present(values)
    found = [value for value in values if value is not None]
    if not found:
        return pa.nulls(len(values))
    try:
        array = _without_nulls(found, depth)
    except (OverflowError, ValueError, TypeError):
        array = mixed_texts(found)
    return array if valid.all() else take(array, np.where(valid, valid.cumsum() - 1, -1))


def _without_nulls(values: list[Any], depth: int) -> pa.Array:
    kinds = set(map(type, values))
    if not kinds <= _JSON_KINDS:
        return pa.array(values, from_pandas=True)
    if kinds == {int, float} and all(type(value) is float or abs(value) < EXACT_IN_FLOAT for value in values):
        return _scalars(list(map(float, values)))
    if len(kinds) > 1 or depth == MAX_NESTING:
        raise TypeError("no one type holds these values")
    if kinds == {list}:
        elements = array_of(list(chain.from_iterable(values)), depth + 1)
        offsets = offsets_of(np.fromiter(map(len, values), np.int64, len(values)))
        return pa.ListArray.from_arrays(to_arrow(Column.ints(offsets)).cast(pa.int32()), elements)
    if kinds == {dict}:
        names = list(dict.fromkeys(chain.from_iterable(values)))
        if not 0 < len(names) <= 1000:  # Parquet has no empty struct, and so many keys are data.
            raise TypeError("these objects are not records")
        fields = [array_of([value.get(name) for value in values], depth + 1) for name in names]
        return pa.StructArray.from_arrays(fields, names)
    if kinds == {float}:
        return pa.Array.from_buffers(pa.float64(), len(values), [None, pa.py_buffer(np.array(values))])
    return _scalars(values)


def mixed_texts(values: list[Any]) -> pa.Array:
    """Makes an array of text, in which values that are not text are written as JSON."""
    return text_array([_mixed_text(value) for value in values])


def _mixed_text(value: Any) -> str | None:
    value = native(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, bytes):
        return value.hex()
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return text.encode(errors="backslashreplace").decode()
