"""Runs the loops of any number of operators in one kernel call.

The kernel is an interpreter, so no plan needs a kernel of its own. It copies a block of rows into registers
that stay in the CPU cache, and calls each operator's compiled loop on them.

A register is a slice of the arrays `words` and `ok`, which hold values and validity flags. A float is held as
its bits. A text is held as its `text_bounds` within `data`, which has all the inputs concatenated.

Every loop takes `(words, ok, data, places, size)`. `places` has the start of its result's register, then the
starts of its operands', and from index `CONSTANTS` on, its constants. Before a loop is called, its result is
already flagged null wherever an operand is null.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

from skewless.pipelines.columns import FLOAT64, Column, DataType
from skewless.pipelines.jit import (
    Bools,
    Ints,
    OutBools,
    OutInts,
    call_at,
    copy_bytes,
    index,
    inline,
    kernel,
    load_word,
    subroutine,
)
from skewless.pipelines.resources import lazy

_MOST_OPERANDS = 4
_BLOCK_ROWS = 256
CONSTANTS = 1 + _MOST_OPERANDS


@dataclass(frozen=True)
class Loop:
    """An operator that can be fused. It takes fixed-width types or text, and returns a fixed-width type."""

    function: Callable[..., None]
    parameters: Sequence[DataType]
    result: DataType
    constants: Sequence[int] = ()

    def __call__(self, *columns: Column) -> Column:
        return self._alone.run(*columns)[0]

    @lazy
    def _alone(self) -> "FusedLoops":
        count = len(self.parameters)
        return FusedLoops(count, [LoopCall(self, range(count))], [count])


class LoopCall(NamedTuple):
    """One use of a loop, with the registers of its operands."""

    loop: Loop
    operands: Sequence[int]


class FusedLoops:
    """Runs a list of loop calls together.

    Registers are numbered from 0: first the inputs, then the result of each of the `terms`. `kept` lists the
    registers to return.
    """

    def __init__(self, inputs: int, terms: Sequence[LoopCall], kept: Sequence[int]) -> None:
        types: dict[int, DataType] = {}
        for register, (loop, operands) in enumerate(terms, inputs):
            types.update(zip((register, *operands), (loop.result, *loop.parameters), strict=True))
        self._terms = terms
        self._is_text = np.array([types[register].is_text for register in range(inputs)])
        self._kept = np.array(kept, np.int64)
        self._results = [(register, types[register], types[register] == FLOAT64) for register in kept]
        self._varying: dict[tuple[bool, ...], Bools] = {}

    def run(self, *columns: Column) -> list[Column]:
        """Returns the kept columns. One that depends only on one-row inputs has one row itself."""
        arrays: list[Any] = []
        count, shape = 1, []
        for column in columns:
            arrays += (column.valid, column.offsets, column.values)
            shape.append(len(column.valid) != 1)
            if shape[-1]:
                count = len(column.valid)
        varies, room = self._varies(tuple(shape)), count or 1
        words, ok = np.empty(len(self._kept) * room, np.int64), np.empty(len(self._kept) * room, np.bool_)
        _run_blocks(self._code, self._is_text, varies, self._kept, count, b"".join(arrays), words, ok)
        floats, results, start = words.view(np.float64), [], 0
        for register, type, is_float in self._results:
            stop = start + (count if varies[register] else 1)
            results.append(Column(type, ok[start:stop], (floats if is_float else words)[start:stop]))
            start += room
        return results

    @lazy
    def _code(self) -> Ints:
        """The interpreter's program. For each term it has the loop's address, then the count and `places`."""
        code = []
        for register, (loop, operands) in enumerate(self._terms, len(self._is_text)):
            starts = [r * _BLOCK_ROWS for r in (register, *islice(cycle(operands), _MOST_OPERANDS))]
            code += [subroutine(loop.function), CONSTANTS + len(loop.constants), *starts, *loop.constants]
        return np.array(code, np.int64)

    def _varies(self, inputs: tuple[bool, ...]) -> Bools:
        """Returns whether each register has a value for each row, given that for each input."""
        if inputs not in self._varying:
            varies = list(inputs)
            for term in self._terms:
                varies.append(any(varies[operand] for operand in term.operands))
            self._varying[inputs] = np.array(varies)
        return self._varying[inputs]


@inline
def text_bounds(words: OutInts, at: int) -> tuple[int, int]:
    """Returns where a text starts and stops in `data`. The second half of `words` holds the stops."""
    return words[index(at)], words[index(at + (len(words) >> 1))]


@inline
def _load(
    words: OutInts, ok: OutBools, at: int, size: int,
    data: Any, column: int, length: int, is_text: bool, first: int,
) -> int:  # fmt: skip
    """Loads `size` rows, from `first` on, of the input at byte `column`. Returns where the next input is."""
    copy_bytes(ok, at, data, column + first, size)
    column += length
    if not is_text:
        copy_bytes(words, 8 * at, data, column + 8 * first, 8 * size)
        return column + 8 * length
    text = column + 8 * (length + 1)
    for i in range(size):
        words[index(at + i)] = text + load_word(data, column + 8 * (first + i))
        words[index(at + i + len(ok))] = text + load_word(data, column + 8 * (first + i + 1))
    return text + load_word(data, column + 8 * length)


@inline
def _repeat(words: OutInts, ok: OutBools, at: int, size: int) -> None:
    """Fills a register with its first value."""
    word, stop, flag = words[at], words[at + len(ok)], ok[at]
    for i in range(at, at + size):
        words[index(i)], words[index(i + len(ok))], ok[index(i)] = word, stop, flag


@inline
def _flag_known(ok: OutBools, places: Ints, size: int) -> None:
    """Flags a result as valid where all of its operands are."""
    out, a, b, c, d = places[0], places[1], places[2], places[3], places[4]
    for i in range(size):
        ok[index(out + i)] = ok[index(a + i)] & ok[index(b + i)] & ok[index(c + i)] & ok[index(d + i)]


@kernel
def _run_blocks(
    code: Ints, is_text: Bools, varies: Bools, kept: Ints, count: int, data: bytes,
    out: OutInts, out_ok: OutBools,
) -> None:  # fmt: skip
    """Interprets `code` on each block of rows. A value that all rows share is computed once per block."""
    ok = np.empty(len(varies) * _BLOCK_ROWS, np.bool_)
    words, room = np.empty(2 * len(ok), np.int64), count + (count == 0)
    for start in range(0, room, _BLOCK_ROWS):
        size, column, term = min(count - start, _BLOCK_ROWS), 0, 0
        for register in range(len(varies)):
            at = register * _BLOCK_ROWS
            length, first, rows = (count, start, size) if varies[register] else (1, 0, 1)
            if register < len(is_text):
                column = _load(words, ok, at, rows, data, column, length, is_text[register], first)
            elif column != len(data):
                raise ValueError("a column's arrays do not agree in length")
            else:
                places = code[term + 2 : term + 2 + code[term + 1]]
                _flag_known(ok, places, rows)
                call_at(code[term], words, ok, data, places, rows)
                term += 2 + len(places)
            if not varies[register]:
                _repeat(words, ok, at, size)
        for i in range(len(kept)):
            to, at, rows = i * room + start, kept[i] * _BLOCK_ROWS, size + (size == 0)
            copy_bytes(out, 8 * to, words, 8 * at, 8 * rows)
            copy_bytes(out_ok, to, ok, at, rows)
