"""Guesses the type of each column of a log, by asking intake whether it could read the values as one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skewless.jobs.project.drafting.text_lists import is_json_list, separator_in, split
from skewless.jobs.project.drafting.time_settings import time_of_numbers, time_of_text
from skewless.pipelines.columns import (
    BOOL,
    FLOAT64,
    INT64,
    STRING,
    TIMESTAMP,
    Column,
    DataType,
    list_of,
    to_arrow,
)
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
from skewless.pipelines.specs import TimeColumn, fingerprint

_QUICK_LOOK_ROWS = 1_000
_NEARLY_ALL = 0.9
_FEW_VALUES = 20
_BEST_RATING = 10
_CODE = r"\s*(0\d+|[+-]?\d{20,})\s*"  # As a number, it would lose its zeros or its digits.
_FRACTION = r".*\d[.,eE].*|\s*[+-]?[.,]\d.*"
_NUMERIC = r"\s*[+-]?\d[\d.,]*\s*"
_TYPED_NAME = re.compile(r"(?P<name>.+):(?P<type>token|float)(?P<sequence>_seq)?")
"""A header that gives each column's type after its name, as in `item_id:token`."""


@dataclass(frozen=True)
class ColumnGuess:
    """What one column seems to hold.

    Attributes:
        path: Its name in the file.
        type: Its type, or None if no type fits.
        time: The `unit` or `format` with which its values could be times.
        is_binary: Whether it has only 0 and 1.
        is_rating: Whether it has only a few small numbers, as stars are.
        is_unique: Whether no value repeats.
        doubt: Why it is text, if it nearly passed for numbers.
        few_values: The values of a text column that has only a few, the most frequent first.
        separator: What separates the elements, if it is a list that is written as plain text.
        lengths: For a list, a digest that is the same for lists that are equally long in every row.
        has_outcomes: Whether it is a list whose elements end in their outcome, as in `N12-1 N7-0`.
    """

    path: str
    type: DataType | None
    time: TimeColumn | None = None
    is_binary: bool = False
    is_rating: bool = False
    is_unique: bool = False
    doubt: str | None = None
    few_values: tuple[str, ...] = ()
    separator: str | None = None
    lengths: str | None = None
    has_outcomes: bool = False

    @property
    def words(self) -> list[str]:
        return words_of(self.path)

    @property
    def is_list(self) -> bool:
        return self.lengths is not None

    @property
    def is_nameless(self) -> bool:
        return re.fullmatch(r"column_\d+", self.path) is not None

    @property
    def element(self) -> DataType | None:
        """The type of one element of a list, or else the column's own type."""
        return self.type.element if self.type and self.is_list else self.type

    @property
    def holds_times(self) -> bool:
        return self.element == TIMESTAMP or self.time is not None


def words_of(name: str) -> list[str]:
    name = typed["name"] if (typed := _TYPED_NAME.fullmatch(name)) else name
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def guess_columns(table: pa.Table, decimal: str | None = None) -> list[ColumnGuess]:
    """Guesses every column. The fields of nested objects count as columns, under dotted paths."""
    written = ValueFormat(decimal, TimeColumn(""), YEAR_2200_MS)
    named = zip(table.schema.names, table.columns, strict=True)
    return [guess for name, values in named for guess in _guesses(name, values, written)]


def _guesses(path: str, given: pa.Array | pa.ChunkedArray, written: ValueFormat) -> Iterator[ColumnGuess]:
    values = plain(given)
    if not path.strip() or isinstance(values, list):
        yield ColumnGuess(path, None)
    elif pa.types.is_struct(values.type):
        for field, child in zip(values.type, values.flatten(), strict=True):
            yield from _guesses(f"{path}.{field.name}", child, written)
    elif is_list(values):
        yield _list(path, values, written)
    else:
        scalar = _scalar(path, values, written)
        yield (is_text(values) and _list_in_text(scalar, values, written)) or scalar


def _scalar(path: str, values: pa.Array, written: ValueFormat) -> ColumnGuess:
    type = _scalar_type(values, written)
    if type == FLOAT64 and words_of(path)[-1:] == ["id"]:
        # pandas writes ids as 7.0 when one is missing, and a float cannot be a key.
        type = type if _read_as(values, INT64, written) is None else INT64
    if type in (INT64, FLOAT64):
        numbers = convert(values, type, written)[0]
        distinct = np.unique(numbers.values[numbers.valid])
        return ColumnGuess(
            path,
            type,
            time_of_numbers(to_arrow(numbers)),
            is_binary=bool(np.isin(distinct, (0, 1)).all()),
            is_rating=len(distinct) <= _FEW_VALUES
            and bool(((distinct >= 0) & (distinct <= _BEST_RATING)).all()),
            is_unique=len(distinct) == len(values),
        )
    if type == STRING and is_text(values):
        counts = pc.value_counts(values.drop_null())
        few = sorted(counts.to_pylist() if len(counts) <= _FEW_VALUES else [], key=lambda one: -one["counts"])
        return ColumnGuess(
            path,
            type,
            time_of_text(values),
            is_unique=len(counts) == len(values),
            doubt=_why_not_numbers(values, written),
            few_values=tuple(one["values"] for one in few),
        )
    return ColumnGuess(path, type, time_of_text(values) if type == TIMESTAMP else None, type == BOOL)


def _list(path: str, lists: pa.Array, written: ValueFormat) -> ColumnGuess:
    elements = plain(lists.flatten())
    if isinstance(elements, list) or (element := _scalar(path, elements, written)).type is None:
        return ColumnGuess(path, None)
    return ColumnGuess(
        path,
        list_of(element.type),
        element.time,
        element.is_binary,
        lengths=fingerprint(pc.list_value_length(lists)[:_QUICK_LOOK_ROWS].to_pylist()),
        has_outcomes=is_text(elements)
        and element.type == STRING
        and bool(matches(elements, ".+-[01]").all()),
    )


def _list_in_text(scalar: ColumnGuess, text: pa.Array, written: ValueFormat) -> ColumnGuess | None:
    typed = _TYPED_NAME.fullmatch(scalar.path)
    if typed and typed["sequence"]:
        separator: str | None = " "
    elif typed or scalar.type != STRING or scalar.time:
        return None
    elif is_json_list(text):
        lists = _read_as(text, list_of(STRING), written)
        return None if lists is None else _list(scalar.path, to_arrow(lists), written)
    else:
        separator = separator_in(text)
    if separator is None:
        return None
    guess = _list(scalar.path, split(text, separator), written)
    element = guess.element if guess.element in (INT64, FLOAT64) else STRING
    return replace(guess, type=list_of(element), separator=separator)


def _scalar_type(values: pa.Array, written: ValueFormat) -> DataType | None:
    kind = values.type
    if is_text(values):
        candidates = [INT64, FLOAT64, BOOL, TIMESTAMP]
        if matches(values, _CODE).any():
            candidates = []
        elif matches(values, _FRACTION).any():
            candidates.remove(INT64)
        elif matches(values, r"\d{19}").any():  # As floats, ids beyond int64 would lose digits.
            candidates.remove(FLOAT64)
    elif pa.types.is_decimal(kind) and kind.scale == 0:
        candidates = [INT64]
    elif pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_duration(kind):
        return FLOAT64
    else:
        candidates = [BOOL] if pa.types.is_boolean(kind) else [INT64, TIMESTAMP]
    if kind.num_fields:
        return None
    return next((type for type in candidates if _read_as(values, type, written) is not None), STRING)


def _read_as(values: pa.Array, type: DataType, written: ValueFormat) -> Column | None:
    """Converts the values, or returns None unless there are some and all of them are of this type."""
    if convert(values[:_QUICK_LOOK_ROWS], type, written)[1]:
        return None
    column, faults = convert(values, type, written)
    return column if not faults and column.valid.any() else None


def _why_not_numbers(values: pa.Array, written: ValueFormat) -> str | None:
    if matches(values, _NUMERIC).sum() < _NEARLY_ALL * present(values).sum():
        return None
    faults = convert(values, FLOAT64, written)[1]
    return faults[0].explain(0) if faults else None
