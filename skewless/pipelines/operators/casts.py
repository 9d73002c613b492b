"""Conversions"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skewless.pipelines.arrow import from_arrow, to_arrow
from skewless.pipelines.column import NO_INTS, Column
from skewless.pipelines.datatypes import INT64, INT64_MAX, STRING, TIMESTAMP, list_of, map_of
from skewless.pipelines.expressions import Constant
from skewless.pipelines.kernel import Bools, Bytes, Ints, OutBools, OutBytes, OutInts, inline, kernel
from skewless.pipelines.operators.literals import constant_column
from skewless.pipelines.operators.registry import operator, scalar_operator

_MAX_DECIMAL_BYTES = len("-9223372036854775808")
_BOOL_TEXTS = constant_column(Constant(("false", "true"), list_of(STRING))).children[0]
_DECIMAL = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_WHOLE = r"^[+-]?\d+(\.\d*)?$"
_ZERO, _MINUS, _POINT = b"0-."
_TEN = np.uint64(10)


@operator("(x: int64) -> int64", "(x: bool) -> int64", "(x: timestamp) -> int64", examples={"int(True)": 1})
def int_(x: Column) -> Column:
    """A bool gives 0 or 1, and a timestamp its UTC milliseconds."""
    return x.retyped(INT64)


@scalar_operator("(x: float64) -> int64", name="int", examples={"int(-2.7)": -2, "int(1e30)": None})
def whole_number(x: float) -> int | None:
    """A float64 loses its fraction."""
    return int(x) if -(2.0**63) <= x < 2.0**63 else None


@operator("(x: string) -> int64", name="int", examples={"int('007')": 7, "int('seven')": None})
def int_of_text(x: Column) -> Column:
    """Text must be a decimal number with no exponent; it too loses its fraction."""
    values, valid = np.empty(len(x), np.int64), _matching(x, _WHOLE)
    _read_decimals(x.values, x.offsets, values, valid)
    return Column(INT64, valid, values)


@scalar_operator("(x: int64) -> float64", "(x: float64) -> float64", examples={"float(3)": 3.0})
def float_(x: float) -> float:
    """The nearest float64."""
    return float(x)


@operator("(x: string) -> float64", name="float", examples={"float('1.5e3')": 1500.0, "float('1,5')": None})
def float_of_text(x: Column) -> Column:
    """Text must be a decimal number, with or without an exponent."""
    return from_arrow(to_arrow(x.null_unless(_matching(x, _DECIMAL))).cast(pa.float64()))


@operator("(x: map<K, int64>) -> map<K, float64>", name="float", examples={"float({'a': 1})": {"a": 1.0}})
def float_of_map(x: Column) -> Column:
    """A map keeps its keys."""
    keys, values = x.children
    floats = Column.floats(values.values.astype(np.float64), values.valid)
    return Column(map_of(keys.type, floats.type), x.valid, NO_INTS, x.offsets, (keys, floats))


@scalar_operator("(x: float64) -> bool", examples={"bool(2)": True})
def bool_(x: float) -> bool:
    """Whether `x` is other than zero."""
    return x != 0


@operator("(ms: int64) -> timestamp", examples={"int(timestamp(1500))": 1500})
def timestamp(ms: Column) -> Column:
    """The time that many milliseconds after the start of 1970, UTC."""
    return ms.retyped(TIMESTAMP)


@operator("(x: key) -> string", name="str", examples={"str(-42)": "-42", "str(True)": "true"})
def text_of(x: Column) -> Column:
    """An int64, or a timestamp's milliseconds, in decimal. A bool is `true` or `false`."""
    if x.type.kind == "string":
        return x
    if x.type.kind == "bool":
        return _BOOL_TEXTS.take(np.where(x.valid, x.values, -1))
    text, offsets = np.empty(_MAX_DECIMAL_BYTES * len(x), np.uint8), np.empty(len(x) + 1, np.int64)
    return Column(STRING, x.valid, text[: _write_decimals(x.values, x.valid, text, offsets)], offsets)


def _matching(text: Column, pattern: str) -> Bools:
    return from_arrow(pc.match_substring_regex(to_arrow(text), pattern)).is_true


@inline
def write_decimal(value: int, text: OutBytes, at: int) -> int:
    """Writes `value` from `at` on, and returns where it ends."""
    rest = np.uint64(0) - np.uint64(value) if value < 0 else np.uint64(value)
    text[at] = _MINUS
    start = at + (value < 0)
    stop, bound = start + 1, _TEN
    while rest >= bound:  # The bound stops at 10**19, which still fits.
        stop, bound = stop + 1, bound * _TEN
    for place in range(stop - 1, start - 1, -1):
        text[place] = np.uint64(_ZERO) + rest % _TEN
        rest //= _TEN
    return stop


@kernel
def _write_decimals(values: Ints, valid: Bools, text: OutBytes, offsets: OutInts) -> int:
    offsets[0] = end = 0
    for row in range(len(values)):
        if valid[row]:
            end = write_decimal(values[row], text, end)
        offsets[row + 1] = end
    return end


@kernel
def _read_decimals(text: Bytes, offsets: Ints, values: OutInts, valid: OutBools) -> None:
    """Reads the rows that are `valid`, which hold well-formed numbers, and clears the flag on overflow."""
    for row in range(len(values)):
        size, negative = np.uint64(0), False
        for at in range(offsets[row], offsets[row + 1] if valid[row] else 0):
            if text[at] == _POINT:
                break
            negative |= text[at] == _MINUS
            if text[at] >= _ZERO:
                valid[row] &= size <= np.uint64(INT64_MAX // 10)
                size = size * _TEN + np.uint64(text[at] - _ZERO)
        valid[row] &= size <= np.uint64(INT64_MAX) + np.uint64(negative)
        values[row] = np.int64(np.uint64(0) - size if negative else size)
