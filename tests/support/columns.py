"""Columns to and from plain Python values: timestamps are int milliseconds, and maps are dicts."""

import itertools
import random
from typing import Any

import pyarrow as pa

from skewless.pipelines.columns.arrow import arrow_type, from_arrow
from skewless.pipelines.columns.column import Column
from skewless.pipelines.columns.datatypes import INT64_MAX, INT64_MIN, DataType

_EXTREMES = {
    "bool": [False, True],
    "int64": [0, -1, INT64_MAX, INT64_MIN, 2**53, 2**53 + 1, -(2**53) - 1, 2**32, 3_037_000_500, -(2**31)],
    "float64": [0.0, 0.1, -2.5, 0.5, 1e308, -1e308, 5e-324, 2.0**53, 2.0**63, -(2.0**63), 1e16, 1e-9],
    "timestamp": [0, -1, 951_782_400_000, 1_615_705_199_999, 1_615_705_200_000, 1_704_067_199_999],
    "string": [
        "",
        " ",
        "7",
        "007",
        "-12.50",
        "1e3",
        "a b  a",
        "é",
        "e\u0301",
        "Ａｂ",
        "推荐",
        "😀",
        "a\0b",
        "ab" * 40,
    ],
}


def column_of(values: list[Any], type: DataType) -> Column:
    return from_arrow(pa.array([_for_arrow(value, type) for value in values], arrow_type(type)))


def values_of(column: Column) -> list[Any]:
    """Also asserts that the column is well formed."""
    valid, kind = column.valid.tolist(), column.type.kind
    if column.type.is_fixed:
        assert column.values.dtype == ("float64" if kind == "float64" else "int64")
        rows = column.values.tolist()
        if kind == "bool":
            rows = [
                {0: False, 1: True}[row] if known else None for row, known in zip(rows, valid, strict=True)
            ]
    elif kind == "struct":
        rows = list(zip(*map(values_of, column.children), strict=True))
    else:
        rows = _variable_rows(column)
        assert not any(row for row, known in zip(rows, valid, strict=True) if not known)
    return [row if known else None for row, known in zip(rows, valid, strict=True)]


def random_values(rng: random.Random, type: DataType, n: int) -> list[Any]:
    """Mostly small values that repeat, with nulls, extremes and empty ones. `rng` may also be NumPy's."""
    if not isinstance(rng, random.Random):
        rng = random.Random(int(rng.integers(2**62)))
    return [None if rng.random() < 0.15 else _random_value(rng, type) for _ in range(n)]


def _random_value(rng: random.Random, type: DataType) -> Any:
    if type.kind == "list":
        return random_values(rng, type.element, rng.choice([0, 1, 2, 2, 3, 3, 3, 9]))
    if type.kind == "map":
        keys = sorted({_random_value(rng, type.children[0]) for _ in range(rng.randrange(6))})
        return dict(zip(keys, random_values(rng, type.element, len(keys)), strict=True))
    if type.kind == "bool" or rng.random() < 0.25:
        return rng.choice(_EXTREMES[type.kind])
    if type.kind == "string":
        return "".join(rng.choices("aabB ,", k=rng.choice([1, 1, 2, 6])))
    if type.kind == "timestamp":
        return rng.randrange(2_000_000_000_000)
    if type.kind == "float64":
        return rng.choice([float(rng.randint(-3, 5)), rng.uniform(-100, 100)])
    return rng.randint(-3, 5)


def _variable_rows(column: Column) -> list[Any]:
    offsets, kind = column.offsets.tolist(), column.type.kind
    assert tuple(child.type for child in column.children) == column.type.children
    parts = [values_of(child) for child in column.children] or [column.values.tobytes()]
    flat = list(zip(*parts, strict=True)) if kind == "map" else parts[0]
    assert offsets[0] == 0 and offsets[-1] == len(flat)
    rows = [flat[start:stop] for start, stop in itertools.pairwise(offsets)]
    if kind == "map":
        assert all([key for key, _ in row] == sorted(dict(row)) for row in rows)
        return [dict(row) for row in rows]
    return [row.decode() for row in rows] if kind == "string" else rows


def _for_arrow(value: Any, type: DataType) -> Any:
    if value is None or not type.children:
        return value
    if type.kind == "list":
        return [_for_arrow(element, type.element) for element in value]
    return [(key, _for_arrow(value[key], type.element)) for key in sorted(value)]
