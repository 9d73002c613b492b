"""Types the values that a caller passes directly, as in a request. The first bad value raises InputError.

The usual forms are converted without Arrow, whose fixed cost would slow a request down.
"""

from array import array
from numbers import Integral
from typing import Any

import numpy as np

from skewless.errors import InputError
from skewless.pipelines.columns import TIMESTAMP, Column, DataType, all_true
from skewless.pipelines.intake.batch import raw_values
from skewless.pipelines.intake.values import (
    YEAR_2200_MS,
    Fault,
    ValueFormat,
    brief,
    convert,
    decimal_examples,
    plain,
    refuse_mixed_marks,
    text_column,
)

REQUEST_TIMES = ValueFormat(end_ms=YEAR_2200_MS)
PLAIN_NUMBERS = "write it as a plain number, such as 1500 or 1.5"
_DEFAULT = ValueFormat()
_ONE_VALID = all_true(1)


def typed_column(values: object, type: DataType, name: str) -> Column:
    """Converts a list, a NumPy or Arrow array, or a series. The caller may reuse its buffer afterwards."""
    if (column := _short_cut(values, type)) is not None:
        return column
    raw = plain(raw_values(values, name))
    column, faults = convert(raw, type, _DEFAULT)
    if faults:
        row, cause = first_fault(faults)
        raise InputError(f"column {name!r}, at index {row}: {cause}")
    refuse_mixed_marks(decimal_examples(raw, type, "the values", name), PLAIN_NUMBERS)
    return _detached(column)


def typed_value(value: object, type: DataType, name: str) -> Column:
    """Converts one value to a column of one row."""
    if type.kind == "string" and isinstance(value, str) and value.isascii():
        text = np.frombuffer(value.encode(), np.uint8)
        return Column(type, _ONE_VALID, text, np.array((0, len(text)), np.int64))
    if value is None:
        return Column.nulls(type, 1)
    if (column := _short_cut([value], type)) is not None:
        return column
    column, faults = convert([value], type, _DEFAULT)
    if faults:
        raise InputError(f"column {name!r}: {first_fault(faults)[1]}")
    return column


def parse_time(value: object) -> int:
    """Converts a timestamp, a number of milliseconds or ISO 8601 text to milliseconds. The default is UTC."""
    column, faults = convert([value], TIMESTAMP, REQUEST_TIMES)
    if not column.valid[0]:
        raise InputError(first_fault(faults)[1] if faults else f"{brief(value)} is not a time")
    return int(column.values[0])


def whole_number(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"`{name}` must be a whole number from {least} up, not {value!r}")
    return int(value)


def first_fault(faults: list[Fault]) -> tuple[int, str]:
    """Returns the first bad row and what is wrong with it."""
    fault = min(faults, key=lambda fault: fault.rows.min())
    return int(fault.rows.min()), _without_settings(fault.explain(int(fault.rows.argmin())))


def _without_settings(cause: str) -> str:
    """Rewords a cause that advises `unit`, `format` or `decimal`, since only a source has those settings."""
    if "`decimal" in cause:
        return f"{cause.rpartition(';')[0]}; {PLAIN_NUMBERS}"
    if "`unit" in cause:
        return f"{cause.replace('`unit: ', '`')}, but a number here must be milliseconds"
    if "`format`" in cause:
        return f"{cause.rpartition(';')[0]}; give milliseconds, or ISO 8601 such as 2024-03-01T08:00:00Z"
    return cause


def _short_cut(values: Any, type: DataType) -> Column | None:
    """Converts a plain list or NumPy array that has no nulls. Returns None for anything else."""
    kind = type.kind
    try:
        if values.__class__ is list:
            if kind == "int64":
                return Column(type, all_true(len(values)), np.frombuffer(array("q", values), np.int64))
            if kind == "float64":
                return Column.floats(np.frombuffer(array("d", values), np.float64))
            if kind == "string":
                return text_column(values)
            if kind == "bool" and all(value.__class__ is bool for value in values):
                return Column.bools(np.array(values, np.bool_))
        elif values.__class__ is np.ndarray and values.ndim == 1:
            if kind == "int64" and values.dtype.kind == "i":
                return Column.ints(values.astype(np.int64))
            if kind == "float64" and values.dtype.kind == "f":
                return Column.floats(values.astype(np.float64))
    except (TypeError, ValueError, OverflowError):
        pass  # A null or another kind of value: the general way reads it or says why not.
    return None


def _detached(column: Column) -> Column:
    """Copies the values, which may share memory with the caller. A request is logged after it returns."""
    children = tuple(map(_detached, column.children))
    return Column(column.type, column.valid, column.values.copy(), column.offsets, children)
