"""Types literal constants, and turns them into columns. Nothing here calls a kernel."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from skewless.errors import SignatureError
from skewless.pipelines.columns import (
    BOOL,
    FLOAT64,
    INT64,
    INT64_MAX,
    INT64_MIN,
    NO_INTS,
    NULL,
    STRING,
    Column,
    DataType,
    offsets_of,
)
from skewless.pipelines.specs import Constant, Vocabulary


def literal(value: object) -> Constant:
    """Types a scalar that is written in an expression. Raises `SignatureError` if no type can hold it."""
    match value:
        case None:
            return Constant(None, NULL)
        case bool():
            return Constant(value, BOOL)
        case int() if INT64_MIN <= value <= INT64_MAX:
            return Constant(value, INT64)
        case float() if math.isfinite(value):
            return Constant(value + 0.0, FLOAT64)  # No -0.0, which would equal 0.0 yet have other bits.
        case str() if value.encode(errors="replace").decode() == value:
            return Constant(value, STRING)
        case int() | float():
            raise SignatureError(f"a number is too large for {'int64' if type(value) is int else 'float64'}")
    raise SignatureError(f"{value!r} is not a number, Unicode text, True, False or None")


def widened(constant: Constant, type: DataType) -> Constant:
    """Converts a constant to a wider type, such as an int64 to a float64."""
    return Constant(_widened(constant.value, type), type)


def constant_column(constant: Constant) -> Column:
    """Returns the constant as a column of one row."""
    return _column([constant.value], constant.type)


def _widened(value: Any, type: DataType) -> Any:
    if value is None or isinstance(value, Vocabulary):
        return value
    if type.kind == "list":
        return tuple(_widened(element, type.element) for element in value)
    if type.kind == "map":
        return tuple((key, _widened(element, type.element)) for key, element in value)
    return float(value) if type == FLOAT64 else int(value) if type == INT64 else value


def _column(values: Sequence[Any], type: DataType) -> Column:
    valid = np.array([value is not None for value in values], np.bool_)
    if type.is_fixed:
        dtype = np.float64 if type == FLOAT64 else np.int64
        return Column(type, valid, np.array([value or 0 for value in values], dtype))
    rows: list[Any] = [(value or "").encode() if type.is_text else value or () for value in values]
    offsets = offsets_of(np.array([len(row) for row in rows], np.int64))
    if type.is_text:
        return Column(type, valid, np.frombuffer(b"".join(rows), np.uint8), offsets)
    entries = [entry for row in rows for entry in row]
    parts = [entries] if type.kind == "list" else [[entry[side] for entry in entries] for side in (0, 1)]
    return Column(type, valid, NO_INTS, offsets, tuple(map(_column, parts, type.children)))
