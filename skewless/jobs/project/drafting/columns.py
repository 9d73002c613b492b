"""Guesses the type of each column of a log, by asking intake whether it could read the values as one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skewless.pipelines.columns import BOOL, FLOAT64, INT64, STRING, TIMESTAMP, Column, DataType, list_of
from skewless.pipelines.intake.values import (
    YEAR_2200_MS,
    ValueFormat,
    convert,
    is_list,
    is_text,
    matches,
    plain,
    present,
)
from skewless.pipelines.specs import TimeColumn, TimeUnit

_YEAR_1990_MS = 631_152_000_000
_QUICK_LOOK_ROWS = 1_000
_NEARLY_ALL = 0.9
_FEW_VALUES = 20
_CODE = r"\s*(0\d+|[+-]?\d{20,})\s*"  # As a number, it would lose its zeros or its digits.
_FRACTION = r".*\d[.,eE].*|\s*[+-]?[.,]\d.*"
_NUMERIC = r"\s*[+-]?\d[\d.,]*\s*"


@dataclass(frozen=True)
class ColumnGuess:
    """What one column seems to hold. `path` is its name in the file, and `type` is None if no type fits.

    `unit` is set if its numbers could be times, and `doubt` if it is text that nearly passed for numbers.
    `few_values` are those of a text column that has only a few, the most frequent first.
    """

    path: str
    type: DataType | None
    unit: TimeUnit | None = None
    is_binary: bool = False
    doubt: str | None = None
    few_values: tuple[str, ...] = ()

    @property
    def words(self) -> list[str]:
        return words_of(self.path)


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def guess_columns(table: pa.Table) -> list[ColumnGuess]:
    """Guesses every column. The fields of nested objects count as columns, under dotted paths."""
    named = zip(table.schema.names, table.columns, strict=True)
    return [guess for name, values in named for guess in _guesses(name, values)]


def _guesses(path: str, given: pa.Array | pa.ChunkedArray) -> Iterator[ColumnGuess]:
    values = plain(given)
    if not path.strip() or isinstance(values, list):
        yield ColumnGuess(path, None)
    elif pa.types.is_struct(values.type):
        for field, child in zip(values.type, values.flatten(), strict=True):
            yield from _guesses(f"{path}.{field.name}", child)
    elif is_list(values):
        element = _scalar_type(values.flatten())
        yield ColumnGuess(path, element and list_of(element))
    elif (type := _scalar_type(values)) in (INT64, FLOAT64):
        if path.lower().endswith(("_id", " id")) or path.endswith(("Id", "ID")):
            # pandas writes ids as 7.0 when one is missing, and a float cannot be a key.
            type = type if _read_as(values, INT64) is None else INT64
        numbers = convert(values, type, ValueFormat())[0]
        is_binary = np.isin(numbers.values[numbers.valid], (0, 1)).all()
        yield ColumnGuess(path, type, _time_unit(values), bool(is_binary))
    elif type == STRING and is_text(values):
        yield ColumnGuess(path, type, doubt=_why_not_numbers(values), few_values=_few_values(values))
    else:
        yield ColumnGuess(path, type, is_binary=type == BOOL)


def _few_values(values: pa.Array) -> tuple[str, ...]:
    counts = pc.value_counts(values.drop_null())
    found = counts.to_pylist() if len(counts) <= _FEW_VALUES else []
    return tuple(entry["values"] for entry in sorted(found, key=lambda entry: -entry["counts"]))


def _scalar_type(values: pa.Array) -> DataType | None:
    kind = values.type
    if is_text(values):
        candidates = [INT64, FLOAT64, BOOL, TIMESTAMP]
        if matches(values, _CODE).any():
            candidates = []
        elif matches(values, _FRACTION).any():
            candidates.remove(INT64)
    elif pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return FLOAT64
    else:
        candidates = [BOOL] if pa.types.is_boolean(kind) else [INT64, TIMESTAMP]
    if kind.num_fields:
        return None
    return next((type for type in candidates if _read_as(values, type) is not None), STRING)


def _read_as(values: pa.Array, type: DataType, unit: TimeUnit | None = None) -> Column | None:
    """Converts the values, or returns None unless there are some and all of them are of this type."""
    written = ValueFormat(time=TimeColumn("", unit), end_ms=YEAR_2200_MS)
    if convert(values[:_QUICK_LOOK_ROWS], type, written)[1]:
        return None
    column, faults = convert(values, type, written)
    return column if not faults and column.valid.any() else None


def _time_unit(values: pa.Array) -> TimeUnit | None:
    for unit in get_args(TimeUnit):
        times = _read_as(values, TIMESTAMP, unit)
        if times is not None and times.values[times.valid].min() >= _YEAR_1990_MS:
            return unit
    return None


def _why_not_numbers(values: pa.Array) -> str | None:
    if matches(values, _NUMERIC).sum() < _NEARLY_ALL * present(values).sum():
        return None
    faults = convert(values, FLOAT64, ValueFormat())[1]
    return faults[0].explain(0) if faults else None
