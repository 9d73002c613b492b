"""Equal keys get equal codes, and rows are gathered by code."""

from collections.abc import Sequence

import numpy as np

from skewless.pipelines.column import NO_BYTES, NO_INTS, Column
from skewless.pipelines.hashing import avalanche, hash_text
from skewless.pipelines.kernel import Bools, Bytes, Ints, OutInts, inline, kernel
from skewless.pipelines.packing import pack


def group_codes(columns: Sequence[Column]) -> tuple[Ints, int]:
    """A code for each row, counting from 0 by first appearance, and how many there are.

    A row with a null in any column gets -1.
    """
    key = _as_one(columns)
    return _codes(key, len(key))


def match_codes(left: Sequence[Column], right: Sequence[Column]) -> tuple[Ints, Ints, int]:
    """`group_codes` of `left`, with those of `right` between them: -1 for a key that `left` lacks."""
    known = _as_one(left)
    codes, count = _codes(Column.concat([known, _as_one(right)]), len(known))
    return codes[: len(known)], codes[len(known) :], count


def group_rows(codes: Ints, count: int, order: Ints | None = None) -> tuple[Ints, Ints]:
    """The rows gathered by code, those of -1 left out, and where each code's rows start.

    Within a code, rows keep their own order, or follow `order`, which may leave some out.
    """
    offsets = np.zeros(count + 2, np.int64)
    rows = np.empty(len(codes if order is None else order), np.int64)
    _gather(codes if order is None else codes[order], NO_INTS if order is None else order, offsets, rows)
    return rows[: offsets[count]], offsets[:-1]


def first_rows(codes: Ints, count: int) -> Ints:
    """The first row that has each code. Every code below `count` must occur."""
    rows = np.empty(count + 1, np.int64)
    rows[codes[::-1]] = np.arange(len(codes) - 1, -1, -1)
    return rows[:count]


def _as_one(columns: Sequence[Column]) -> Column:
    if len(columns) == 1 and not columns[0].children:
        return columns[0]
    return pack(columns).null_unless(np.logical_and.reduce([column.valid for column in columns]))


def _codes(key: Column, assigning: int) -> tuple[Ints, int]:
    codes = np.empty(len(key), np.int64)
    words, text = (key.words, NO_BYTES) if key.type.is_fixed else (hash_text(key), key.values)
    return codes, _assign(words, key.valid, text, key.offsets, assigning, codes)


@inline
def _same_text(text: Bytes, offsets: Ints, a: int, b: int) -> bool:
    size = offsets[a + 1] - offsets[a]
    if size != offsets[b + 1] - offsets[b]:
        return False
    difference = 0
    for i in range(size):
        difference |= text[offsets[a] + i] ^ text[offsets[b] + i]
    return difference == 0


@inline
def _home(word: int, slots: int) -> int:
    return int(np.int64(avalanche(np.uint64(word))) & (slots - 1))


@kernel
def _assign(words: Ints, valid: Bools, text: Bytes, offsets: Ints, assigning: int, codes: OutInts) -> int:
    """An open hash table of (word, code + 1), kept under half full. Only the first rows may add to it."""
    table = np.zeros((64, 2), np.int64)
    firsts = np.empty(assigning, np.int64)
    count = row = 0
    while True:
        while row < len(words) and 2 * count < len(table):
            code = -1
            slot = _home(words[row], len(table))
            while valid[row] and table[slot, 1]:
                found = table[slot, 1] - 1
                if table[slot, 0] == words[row] and (
                    len(offsets) == 0 or _same_text(text, offsets, row, firsts[found])
                ):
                    code = found
                    break
                slot = (slot + 1) & (len(table) - 1)
            if code < 0 and valid[row] and row < assigning:
                code, firsts[count] = count, row
                count += 1
                table[slot, 0], table[slot, 1] = words[row], count
            codes[row] = code
            row += 1
        if row == len(words):
            return count
        table = np.zeros((4 * len(table), 2), np.int64)
        for code in range(count):
            slot = _home(words[firsts[code]], len(table))
            while table[slot, 1]:
                slot = (slot + 1) & (len(table) - 1)
            table[slot, 0], table[slot, 1] = words[firsts[code]], code + 1


@kernel
def _gather(codes: Ints, order: Ints, offsets: OutInts, rows: OutInts) -> None:
    for code in codes:
        offsets[code + 2] += code >= 0
    for i in range(2, len(offsets)):
        offsets[i] += offsets[i - 1]
    for i in range(len(codes)):
        if codes[i] >= 0:
            rows[offsets[codes[i] + 1]] = order[i] if len(order) else i
            offsets[codes[i] + 1] += 1
