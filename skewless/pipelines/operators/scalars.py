"""Turns a function of numbers into a kernel over columns.

The function is inlined into a plain loop, which LLVM vectorises. A one-row operand is read in place.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skewless.pipelines.column import Column
from skewless.pipelines.datatypes import FLOAT64, DataType
from skewless.pipelines.kernel import Bools, Floats, Ints, OutBools, OutFloats, OutInts, inline, kernel

Loop = Callable[..., None]


def over_columns(
    function: Callable[..., Any], parameters: Sequence[DataType], result: DataType
) -> Callable[..., Column]:
    """`function`, which must be `@inline`, over columns of fixed types. Null if any operand is."""
    loop = (_unary, _binary, _ternary, _quaternary)[len(parameters) - 1](function)
    for name, type in zip("abcd", parameters, strict=False):
        loop.__annotations__ |= {name: Floats if type == FLOAT64 else Ints, f"{name}_ok": Bools}
    loop.__annotations__ |= {"out": OutFloats if result == FLOAT64 else OutInts, "ok": OutBools}
    # Numba names machine code after the function, and loops loaded from its cache must not share a name.
    loop.__name__ = loop.__qualname__ = "_".join([function.__name__, *map(str, parameters)])
    loop.__module__ = function.__module__
    launch, dtype, flag = (
        kernel(loop),
        np.dtype(np.float64 if result == FLOAT64 else np.int64),
        np.dtype(bool),
    )

    def run(*columns: Column) -> Column:
        count = 1
        arrays: list[NDArray[Any]] = []
        for column in columns:
            arrays += (column.values, column.valid)
            if count == 1:
                count = len(column.valid)
        values, valid = np.empty(count, dtype), np.empty(count, flag)
        launch(values, valid, *arrays)
        return Column(result, valid, values)

    return run


@inline
def _at(array: NDArray[Any], row: int) -> Any:
    return array[row] if len(array) > 1 else array[0]


@inline
def _store(out: NDArray[Any], ok: OutBools, row: int, value: Any, known: bool) -> None:
    if value is None:
        out[row], ok[row] = 0, False
    else:
        out[row], ok[row] = value, known & (value - value == 0)  # Only a finite value less itself is 0.


def _unary(function: Callable[..., Any]) -> Loop:
    def loop(out: Any, ok: Any, a: Any, a_ok: Any) -> None:
        for i in range(len(out)):
            _store(out, ok, i, function(a[i]), a_ok[i])

    return loop


def _binary(function: Callable[..., Any]) -> Loop:
    def loop(out: Any, ok: Any, a: Any, a_ok: Any, b: Any, b_ok: Any) -> None:
        # A loop for each shape keeps loads contiguous, which the commonest operators need to vectorise.
        if len(a) == len(b):
            for i in range(len(out)):
                _store(out, ok, i, function(a[i], b[i]), a_ok[i] & b_ok[i])
        elif len(b) == 1:
            value, known = b[0], b_ok[0]
            for i in range(len(out)):
                _store(out, ok, i, function(a[i], value), a_ok[i] & known)
        else:
            first, known = a[0], a_ok[0]
            for i in range(len(out)):
                _store(out, ok, i, function(first, b[i]), known & b_ok[i])

    return loop


def _ternary(function: Callable[..., Any]) -> Loop:
    def loop(out: Any, ok: Any, a: Any, a_ok: Any, b: Any, b_ok: Any, c: Any, c_ok: Any) -> None:
        for i in range(len(out)):
            known = _at(a_ok, i) & _at(b_ok, i) & _at(c_ok, i)
            _store(out, ok, i, function(_at(a, i), _at(b, i), _at(c, i)), known)

    return loop


def _quaternary(function: Callable[..., Any]) -> Loop:
    def loop(
        out: Any, ok: Any, a: Any, a_ok: Any, b: Any, b_ok: Any, c: Any, c_ok: Any, d: Any, d_ok: Any
    ) -> None:
        for i in range(len(out)):
            known = _at(a_ok, i) & _at(b_ok, i) & _at(c_ok, i) & _at(d_ok, i)
            _store(out, ok, i, function(_at(a, i), _at(b, i), _at(c, i), _at(d, i)), known)

    return loop
