"""Single values in columns: comparing them, replacing them and showing them."""

from typing import Any

import numpy as np

from skewless.pipelines.column import Column
from skewless.pipelines.grouping import match_codes
from skewless.pipelines.kernel import Bools, Ints
from skewless.pipelines.packing import pack


def differing(left: Column, right: Column) -> Bools:
    """Where two columns are not the same bit for bit. A null equals a null; values of two types differ."""
    if left.type != right.type:
        return left.valid | right.valid
    if left.type.is_fixed:
        return (left.valid != right.valid) | (left.valid & (left.words != right.words))
    left_codes, right_codes, _ = match_codes([pack([left])], [pack([right])])
    return left_codes != right_codes


def patched(column: Column, rows: Ints, values: Column) -> Column:
    """`column`, with `values` in place of the given rows."""
    if not len(rows):
        return column
    picks = np.arange(len(column))
    picks[rows] = len(column) + np.arange(len(rows))
    return Column.concat([column, values]).take(picks)


def json_value(column: Column, row: int) -> Any:
    """A timestamp becomes ISO 8601 text, and a map a list of [key, value] pairs."""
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


def iso_time(time_ms: int) -> str:
    return f"{np.datetime64(time_ms, 'ms')}Z"
