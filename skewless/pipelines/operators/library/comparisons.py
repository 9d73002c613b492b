"""Comparisons"""

import functools
from collections.abc import Callable

import numpy as np

from skewless.pipelines.columns import BOOL, Column, DataType, TypeKind
from skewless.pipelines.jit import Bools, Bytes, Ints, OutBools, OutInts, inline, kernel
from skewless.pipelines.operators.framework import bounds_in, loop_over, operator, row_count, row_in

# A comparison is the set of outcomes for which it holds, so all six share their code.
BELOW, SAME, ABOVE = 1, 2, 4
_SIGNATURES = (
    "(a: int64, b: int64) -> bool",
    "(a: float64, b: float64) -> bool",
    "(a: int64, b: float64) -> bool",
    "(a: float64, b: int64) -> bool",
    "(a: string, b: string) -> bool",
)


@operator(*_SIGNATURES, examples={"2 == 2.0": True, "9007199254740993 == 9007199254740992.0": False})
def equal(a: Column, b: Column) -> Column:
    """`a == b`. An int64 and a float64 are compared exactly."""
    return _compare(a, b, SAME)


@operator(*_SIGNATURES, examples={"'007' != '7'": True})
def not_equal(a: Column, b: Column) -> Column:
    """`a != b`."""
    return _compare(a, b, BELOW | ABOVE)


@operator(*_SIGNATURES, examples={"'Z' < 'a'": True, "1 < 2 < 2": False})
def less(a: Column, b: Column) -> Column:
    """`a < b`. Text is ordered by its UTF-8 bytes."""
    return _compare(a, b, BELOW)


@operator(*_SIGNATURES, examples={"2 <= 2": True})
def less_equal(a: Column, b: Column) -> Column:
    """`a <= b`."""
    return _compare(a, b, BELOW | SAME)


@operator(*_SIGNATURES, examples={"[1, 5] > 2": [False, True]})
def greater(a: Column, b: Column) -> Column:
    """`a > b`."""
    return _compare(a, b, ABOVE)


@operator(*_SIGNATURES, examples={"1.5 >= 2": False})
def greater_equal(a: Column, b: Column) -> Column:
    """`a >= b`."""
    return _compare(a, b, SAME | ABOVE)


def _compare(a: Column, b: Column, outcomes: int) -> Column:
    if a.type.kind != "string":
        return _of_numbers(a.type.kind, b.type.kind, outcomes)(a, b)
    count = row_count(a, b)
    holds, valid = np.empty(count, np.int64), np.empty(count, np.bool_)
    _texts_hold(a.values, a.offsets, a.valid, b.values, b.offsets, b.valid, outcomes, holds, valid)
    return Column(BOOL, valid, holds)


@inline
def order_of_numbers(a: float, b: float) -> int:
    return BELOW if a < b else ABOVE if a > b else SAME


@inline
def order_of_texts(a: Bytes, a_start: int, a_stop: int, b: Bytes, b_start: int, b_stop: int) -> int:
    for i in range(min(a_stop - a_start, b_stop - b_start)):
        if a[a_start + i] != b[b_start + i]:
            return order_of_numbers(a[a_start + i], b[b_start + i])
    return order_of_numbers(a_stop - a_start, b_stop - b_start)


@inline
def _order_of_int_and_float(a: int, b: float) -> int:
    # Rounding keeps order, so only a tie needs a closer look, and then `b` is a whole number.
    if float(a) != b:
        return order_of_numbers(float(a), b)
    return order_of_numbers(a, int(b)) if b < 2.0**63 else BELOW


@inline
def _order_of_float_and_int(a: float, b: int) -> int:
    order = _order_of_int_and_float(b, a)
    return SAME if order == SAME else BELOW + ABOVE - order


@functools.cache
def _of_numbers(left: TypeKind, right: TypeKind, outcomes: int) -> Callable[..., Column]:
    mixed = _order_of_int_and_float if left == "int64" else _order_of_float_and_int
    order: Callable[..., int] = order_of_numbers if left == right else mixed

    def holds(a: float, b: float) -> bool:
        return order(a, b) & outcomes != 0

    holds.__name__ = holds.__qualname__ = f"{order.__name__}_in_{outcomes}"
    return loop_over(inline(holds), (DataType(left), DataType(right)), BOOL)


@kernel
def _texts_hold(
    a: Bytes, a_offsets: Ints, a_ok: Bools, b: Bytes, b_offsets: Ints, b_ok: Bools,
    outcomes: int, holds: OutInts, ok: OutBools,
) -> None:  # fmt: skip
    for row in range(len(holds)):
        (a_start, a_stop), (b_start, b_stop) = (
            bounds_in(a_ok, a_offsets, row),
            bounds_in(b_ok, b_offsets, row),
        )
        holds[row] = order_of_texts(a, a_start, a_stop, b, b_start, b_stop) & outcomes != 0
        ok[row] = a_ok[row_in(a_ok, row)] & b_ok[row_in(b_ok, row)]
