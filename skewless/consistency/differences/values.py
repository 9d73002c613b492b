"""Compares, replaces and shows single values in columns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skewless.pipelines.columns import FLOAT64, INT64, Column, match_codes, owner_rows, pack
from skewless.pipelines.intake.values import iso_time
from skewless.pipelines.jit import Bools, Floats, Ints

_LAST_BITS = 2.0**-44  # The last 8 of a float's 52.
_LAST_BITS_OF_FLOAT32 = 2.0**-22


def differing(left: Column, right: Column) -> Bools:
    """Marks the rows that differ in any bit. A null equals a null, and values of two types differ."""
    if left.type != right.type:
        return left.valid | right.valid
    if left.type.is_fixed:
        return (left.valid != right.valid) | (left.valid & (left.words != right.words))
    left_codes, right_codes, _ = match_codes([pack([left])], [pack([right])])
    return left_codes != right_codes


def within(left: Column, right: Column, *, absolute: float = 0.0, relative: float = 0.0) -> Bools:
    """Marks the rows in which every number is within either tolerance, and all else is the same."""

    def near(one: Column, other: Column) -> Bools:
        if one.type not in (INT64, FLOAT64):
            return ~differing(one, other)
        size = np.maximum(np.abs(numbers(one)), np.abs(numbers(other)))
        return distance(one, other) <= np.maximum(absolute, relative * size)

    return _alike(left, right, near)


def rounded(left: Column, right: Column, *, as_float32: bool = False) -> Bools:
    """Marks the rows that differ, if at all, only in the last bits of floats."""

    def near(one: Column, other: Column) -> Bools:
        if one.type != FLOAT64:
            return ~differing(one, other)
        return within(one, other, relative=_LAST_BITS_OF_FLOAT32 if as_float32 else _LAST_BITS)

    return _alike(left, right, near)


def _alike(left: Column, right: Column, near: Callable[[Column, Column], Bools]) -> Bools:
    both_null = ~left.valid & ~right.valid
    if left.type != right.type:
        return both_null
    if not left.children:
        return both_null | (left.valid & right.valid & near(left, right))
    alike = left.valid & right.valid & (left.lengths == right.lengths)
    left, right = left.null_unless(alike), right.null_unless(alike)
    for elements in zip(left.children, right.children, strict=True):
        alike[owner_rows(left.offsets)[~_alike(*elements, near)]] = False
    return both_null | alike


def numbers(column: Column) -> Floats:
    """Returns a fixed type's values as floats, with 0 for a null."""
    return np.where(column.valid, column.values, 0).astype(np.float64)


def distance(left: Column, right: Column) -> Floats:
    """Returns how far apart two numbers are. Ints are subtracted as ints, to keep large ones exact."""
    if left.type == FLOAT64:
        with np.errstate(over="ignore"):
            return np.minimum(np.abs(numbers(left) - numbers(right)), np.finfo(np.float64).max)
    low, high = np.minimum(left.values, right.values), np.maximum(left.values, right.values)
    return (high.view(np.uint64) - low.view(np.uint64)).astype(np.float64)


def patched(column: Column, rows: Ints, values: Column) -> Column:
    """Returns `column` with `values` in place of the given rows."""
    if not len(rows):
        return column
    picks = np.arange(len(column))
    picks[rows] = len(column) + np.arange(len(rows))
    return Column.concat([column, values]).take(picks)


def json_value(column: Column, row: int) -> Any:
    """Returns one value for JSON. A timestamp becomes ISO 8601 text, and a map a list of pairs."""
    kind = column.type.kind
    if not column.valid[row]:
        return None
    if column.type.is_fixed:
        value = column.values[row].item()
        return iso_time(value) if kind == "timestamp" else bool(value) if kind == "bool" else value
    start, stop = column.offsets[row : row + 2]
    if column.type.is_text:
        return column.values[start:stop].tobytes().decode(errors="backslashreplace")
    elements = [[json_value(child, at) for child in column.children] for at in range(start, stop)]
    return elements if kind == "map" else [element for [element] in elements]
