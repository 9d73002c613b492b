"""Conversions"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skewless.pipelines.columns import (
    INT64,
    INT64_MAX,
    NO_INTS,
    STRING,
    TIMESTAMP,
    Column,
    from_arrow,
    list_of,
    map_of,
    to_arrow,
)
from skewless.pipelines.jit import (
    Bools,
    Bytes,
    Ints,
    OutBools,
    OutBytes,
    OutInts,
    bit_length,
    index,
    inline,
    kernel,
    store_word,
)
from skewless.pipelines.operators.framework import constant_column, operator, scalar_operator
from skewless.pipelines.specs import Constant

SPARE_BYTES = 16
"""The extra room that a text buffer needs, since text is written one or two words at a time."""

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
    count = len(x.valid)
    text, offsets = (
        np.empty(_MAX_DECIMAL_BYTES * count + SPARE_BYTES, np.uint8),
        np.empty(count + 1, np.int64),
    )
    return Column(STRING, x.valid, text[: _write_decimals(x.values, x.valid, text, offsets)], offsets)


def _matching(text: Column, pattern: str) -> Bools:
    return from_arrow(pc.match_substring_regex(to_arrow(text), pattern)).is_true


@inline
def _write_eight_digits(value: int, padded: bool, text: OutBytes, at: int) -> int:
    """Writes a value below 10**8 in decimal, and returns where it ends.

    It splits the value into halves, quarters and digits, side by side in one word. The three multiplications
    and shifts divide by 10,000, by 100 and by 10.
    """
    upper = value * 109_951_163 >> 40
    word = upper | value - 10_000 * upper << 32
    hundreds = word * 10_486 >> 20 & 0x7F_0000_007F
    word = hundreds | word - 100 * hundreds << 16
    tens = word * 103 >> 10 & 0x000F_000F_000F_000F
    word = tens | word - 10 * tens << 8
    marked = word | 1 << 56  # The last digit is written even if it is 0.
    zeros = 0 if padded else bit_length(marked & -marked) - 1 >> 3
    store_word(text, at, (word | 0x3030_3030_3030_3030) >> 8 * zeros)
    return at + 8 - zeros


@inline
def write_decimal(value: int, text: OutBytes, at: int) -> int:
    """Writes `value` from `at` on, and returns where it ends. Needs `SPARE_BYTES` of room past that."""
    size = np.uint64(0) - np.uint64(value) if value < 0 else np.uint64(value)
    text[index(at)] = _MINUS
    at += value < 0
    upper = int(np.int64(size // np.uint64(10**8)))
    if upper >= 10**8:
        at = _write_eight_digits(upper // 10**8, False, text, at)
    if upper:
        at = _write_eight_digits(upper % 10**8, upper >= 10**8, text, at)
    return _write_eight_digits(int(np.int64(size % np.uint64(10**8))), upper > 0, text, at)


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
