"""Turns a function of numbers into a `Loop`. The function is inlined into it, and LLVM vectorises that."""

from collections.abc import Callable, Sequence
from typing import Any

from skewless.pipelines.columns import FLOAT64, DataType
from skewless.pipelines.jit import Ints, OutBools, OutInts, bits_from_float, float_from_bits, index, inline
from skewless.pipelines.operators.framework.fused_loops import Loop


def loop_over(function: Callable[..., Any], parameters: Sequence[DataType], result: DataType) -> Loop:
    """Returns a loop that applies `function`, which must be `@inline`, to each row."""
    readers = [_float_at if type == FLOAT64 else _int_at for type in parameters]
    apply = inline((_unary, _binary, _ternary, _quaternary)[len(parameters) - 1](function, *readers))
    write = _write_float if result == FLOAT64 else _write_int

    def loop(words: OutInts, ok: OutBools, data: bytes, places: Ints, size: int) -> None:
        out, a, b, c, d = places[0], places[1], places[2], places[3], places[4]
        for i in range(size):
            ok[index(out + i)] &= write(words, out + i, apply(words, a + i, b + i, c + i, d + i))

    # Numba names machine code after the function, and loops loaded from its cache must not share a name.
    loop.__name__ = loop.__qualname__ = "_".join([function.__name__, *map(str, parameters)])
    loop.__module__ = function.__module__
    apply.__qualname__ = f"{loop.__name__}_once"
    return Loop(loop, parameters, result)


@inline
def _int_at(words: OutInts, at: int) -> int:
    return words[index(at)]


@inline
def _float_at(words: OutInts, at: int) -> float:
    return float_from_bits(words[index(at)])


@inline
def _write_int(words: OutInts, at: int, value: int | None) -> bool:
    if value is None:
        words[index(at)] = 0
        return False
    words[index(at)] = value
    return True


@inline
def _write_float(words: OutInts, at: int, value: float | None) -> bool:
    if value is None:
        words[index(at)] = 0
        return False
    words[index(at)] = bits_from_float(value)
    return value - value == 0  # Only a finite number less itself is 0.


def _unary(function: Any, first: Any) -> Any:
    return lambda words, a, b, c, d: function(first(words, a))


def _binary(function: Any, first: Any, second: Any) -> Any:
    return lambda words, a, b, c, d: function(first(words, a), second(words, b))


def _ternary(function: Any, first: Any, second: Any, third: Any) -> Any:
    return lambda words, a, b, c, d: function(first(words, a), second(words, b), third(words, c))


def _quaternary(function: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    return lambda words, a, b, c, d: function(
        first(words, a), second(words, b), third(words, c), fourth(words, d)
    )
