"""Arithmetic"""

import math

import numpy as np

from skewless.pipelines.columns import INT64_MIN
from skewless.pipelines.operators.framework import scalar_operator

_INTS = "(a: int64, b: int64) -> int64"
_FLOATS = "(a: float64, b: float64) -> float64"


@scalar_operator(_INTS, name="add", examples={"2 + 3": 5, "9223372036854775807 + 1": None})
def add_ints(a: int, b: int) -> int | None:
    """`a + b`. Null on overflow."""
    total = np.int64(np.uint64(a) + np.uint64(b))
    return None if (a ^ total) & (b ^ total) < 0 else int(total)


@scalar_operator(_FLOATS, examples={"2 + 0.5": 2.5})
def add(a: float, b: float) -> float:
    """`a + b`. Null on overflow."""
    return a + b


@scalar_operator(_INTS, name="subtract", examples={"2 - 3": -1})
def subtract_ints(a: int, b: int) -> int | None:
    """`a - b`. Null on overflow."""
    difference = np.int64(np.uint64(a) - np.uint64(b))
    return None if (a ^ b) & (a ^ difference) < 0 else int(difference)


@scalar_operator(_FLOATS, examples={"2 - 0.5": 1.5})
def subtract(a: float, b: float) -> float:
    """`a - b`. Null on overflow."""
    return a - b


@scalar_operator(_INTS, name="multiply", examples={"6 * 7": 42, "4294967296 * 4294967296": None})
def multiply_ints(a: int, b: int) -> int | None:
    """`a * b`. Null on overflow."""
    product = np.int64(np.uint64(a) * np.uint64(b))
    # A product that wrapped is off by 2**64 or more, which even a rounded estimate shows.
    return int(product) if abs(float(a) * float(b) - float(product)) < 2.0**62 else None


@scalar_operator(_FLOATS, examples={"[1, 2] * 0.5": [0.5, 1.0]})
def multiply(a: float, b: float) -> float:
    """`a * b`. Null on overflow."""
    return a * b


@scalar_operator(_FLOATS, examples={"7 / 2": 3.5, "1 / 0": None})
def divide(a: float, b: float) -> float:
    """`a / b`, always in floats. Division by zero is null."""
    return a / b


@scalar_operator(_INTS, name="floor_divide", examples={"-7 // 2": -4})
def floor_divide_ints(a: int, b: int) -> int | None:
    """`a // b`: the quotient, rounded down."""
    return None if b == 0 or (a == INT64_MIN and b == -1) else a // b


@scalar_operator(_FLOATS, examples={"7.5 // 2": 3.0})
def floor_divide(a: float, b: float) -> float | None:
    """`a // b`: the quotient, rounded down."""
    return None if b == 0 else a // b


@scalar_operator(_INTS, _FLOATS, examples={"-7 % 3": 2, "7.5 % 2": 1.5})
def modulo(a: float, b: float) -> float | None:
    """`a % b`: the remainder, with the sign of `b`."""
    return None if b == 0 else a % b


@scalar_operator(_FLOATS, examples={"2 ** 10": 1024.0, "pow(-8, 0.5)": None})
def pow_(a: float, b: float) -> float:
    """`a ** b`, always in floats."""
    return math.pow(a, b)


@scalar_operator("(x: int64) -> int64", name="negate", examples={"-(1 + 2)": -3})
def negate_int(x: int) -> int | None:
    """`-x`."""
    return None if x == INT64_MIN else -x


@scalar_operator("(x: float64) -> float64", examples={"-(1 / 2)": -0.5})
def negate(x: float) -> float:
    """`-x`."""
    return 0.0 - x
