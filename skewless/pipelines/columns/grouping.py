"""Groups rows by key. Equal keys get the same integer *code*, as with `pandas.factorize`.

>>> codes, count = group_codes([Column.ints(np.array([7, 9, 7]))])
>>> codes.tolist(), count
([0, 1, 0], 2)
>>> rows, offsets = group_rows(codes, count)
>>> rows.tolist(), offsets.tolist()
([0, 2, 1], [0, 2, 3])
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from skewless.pipelines.columns.column import NO_BYTES, NO_INTS, Column
from skewless.pipelines.columns.hashing import avalanche, hash_text
from skewless.pipelines.columns.packing import pack
from skewless.pipelines.jit import Bools, Bytes, IntMatrix, Ints, OutIntMatrix, OutInts, index, inline, kernel
from skewless.pipelines.resources import PIECE_ROWS, parallel_map, thread_count, unfilled


def group_codes(columns: Sequence[Column]) -> tuple[Ints, int]:
    """Returns the code of each row's key, and the number of distinct keys.

    Codes count from 0 in order of first appearance. A row with a null in any column gets -1.
    """
    codes, table = _Keys.of(columns).numbered()
    return codes, table.size


def match_codes(left: Sequence[Column], right: Sequence[Column]) -> tuple[Ints, Ints, int]:
    """Numbers the keys of both sides of a join. Returns the left codes, the right codes and their count.

    The left side is numbered as by `group_codes`. A right key that the left side lacks gets -1.
    """
    known, sought = _Keys.of(left), _Keys.of(right)
    codes, table = known.numbered()
    found = unfilled(len(sought.words), np.int64)

    def find(start: int) -> None:
        _find(*sought, known.text, known.offsets, table.slots, table.firsts, start, start + PIECE_ROWS, found)

    parallel_map(find, range(0, len(found), PIECE_ROWS), len(found))
    return codes, found, table.size


def group_rows(codes: Ints, count: int, order: Ints | None = None) -> tuple[Ints, Ints]:
    """Returns the rows sorted by code, and where each code's rows start. Rows of code -1 are left out.

    Within a code, rows keep their own order. If `order` is given they follow that, and a row that it does not
    list is left out.
    """
    codes, order = (codes, NO_INTS) if order is None else (codes[order], order)
    shares = (
        max(min(thread_count(), len(codes) // max(count, PIECE_ROWS)), 1) if len(codes) > PIECE_ROWS else 1
    )
    cursors, rows = np.zeros((shares, count + 1), np.int64), unfilled(len(codes), np.int64)
    offsets = np.empty(count + 1, np.int64)
    parallel_map(lambda share: _count(codes, share, cursors), range(shares), len(codes))
    _lay_out(cursors, offsets)
    parallel_map(lambda share: _gather(codes, order, share, cursors, rows), range(shares), len(codes))
    return rows[: offsets[count]], offsets


def first_rows(codes: Ints, count: int) -> Ints:
    """Returns the first row that has each code. Every code below `count` must occur."""
    rows = np.empty(count + 1, np.int64)
    rows[codes[::-1]] = np.arange(len(codes) - 1, -1, -1)
    return rows[:count]


class _Table(NamedTuple):
    """An open-addressing hash table that is kept under half full.

    Each slot holds a key's word and its code + 1. `firsts` holds the first row of each code.
    """

    slots: IntMatrix
    firsts: Ints
    size: int


class _Keys(NamedTuple):
    """Holds one word for each key: the key itself, or the hash of its text."""

    words: Ints
    valid: Bools
    text: Bytes
    offsets: Ints

    @staticmethod
    def of(columns: Sequence[Column]) -> "_Keys":
        key = columns[0]
        if len(columns) > 1 or key.children:
            key = pack(columns).null_unless(np.logical_and.reduce([column.valid for column in columns]))
        if key.type.is_fixed:
            return _Keys(key.words, key.valid, NO_BYTES, NO_INTS)
        return _Keys(hash_text(key), key.valid, key.values, key.offsets)

    def numbered(self) -> tuple[Ints, _Table]:
        codes = unfilled(len(self.words), np.int64)
        return codes, _Table(*_number(*self, codes))


@inline
def _same_text(
    text: Bytes, offsets: Ints, row: int, other_text: Bytes, other_offsets: Ints, other: int
) -> bool:
    size = offsets[row + 1] - offsets[row]
    if size != other_offsets[other + 1] - other_offsets[other]:
        return False
    difference = 0
    for i in range(size):
        difference |= text[index(offsets[row] + i)] ^ other_text[index(other_offsets[other] + i)]
    return difference == 0


@inline
def _slot_of(
    word: int,
    text: Bytes,
    offsets: Ints,
    row: int,
    known: Bytes,
    known_offsets: Ints,
    slots: IntMatrix,
    firsts: Ints,
) -> np.uint64:
    """Returns the slot that holds the row's key, or else the empty slot where it belongs."""
    mask = np.uint64(len(slots) - 1)
    slot = avalanche(np.uint64(word)) & mask
    while slots[slot, 1] and not (
        slots[slot, 0] == word
        and (
            len(offsets) == 0
            or _same_text(text, offsets, row, known, known_offsets, firsts[slots[slot, 1] - 1])
        )
    ):
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def _number(
    words: Ints, valid: Bools, text: Bytes, offsets: Ints, codes: OutInts
) -> tuple[IntMatrix, Ints, int]:
    slots, firsts = np.zeros((64, 2), np.int64), np.empty(len(words), np.int64)
    count = row = 0
    while True:
        while row < len(words) and 2 * count < len(slots):
            slot = _slot_of(words[row], text, offsets, row, text, offsets, slots, firsts)
            if valid[row] and not slots[slot, 1]:
                firsts[count] = row
                count += 1
                slots[slot, 0], slots[slot, 1] = words[row], count
            codes[row] = slots[slot, 1] - 1 if valid[row] else -1
            row += 1
        if row == len(words):
            return slots, firsts, count
        slots = np.zeros((4 * len(slots), 2), np.int64)
        for code in range(count):
            slot = _slot_of(words[firsts[code]], text, offsets, firsts[code], text, offsets, slots, firsts)
            slots[slot, 0], slots[slot, 1] = words[firsts[code]], code + 1


@kernel
def _find(
    words: Ints,
    valid: Bools,
    text: Bytes,
    offsets: Ints,
    known: Bytes,
    known_offsets: Ints,
    slots: IntMatrix,
    firsts: Ints,
    start: int,
    stop: int,
    codes: OutInts,
) -> None:
    for row in range(start, min(stop, len(words))):
        slot = _slot_of(words[row], text, offsets, row, known, known_offsets, slots, firsts)
        codes[row] = slots[slot, 1] - 1 if valid[row] else -1


@kernel
def _count(codes: Ints, share: int, counts: OutIntMatrix) -> None:
    """Counts the codes in one thread's share of the rows. Code c is counted at c + 1, to make room for -1."""
    for i in range(len(codes) * share // len(counts), len(codes) * (share + 1) // len(counts)):
        counts[index(share), index(codes[index(i)] + 1)] += 1


@kernel
def _lay_out(counts: OutIntMatrix, offsets: OutInts) -> None:
    """Replaces each count with the position at which those rows start."""
    offsets[0] = at = 0
    for place in range(1, len(offsets)):
        for share in range(len(counts)):
            counts[share, place], at = at, at + counts[share, place]
        offsets[place] = at


@kernel
def _gather(codes: Ints, order: Ints, share: int, cursors: OutIntMatrix, rows: OutInts) -> None:
    for i in range(len(codes) * share // len(cursors), len(codes) * (share + 1) // len(cursors)):
        place = index(codes[index(i)] + 1)
        if place:
            at = cursors[index(share), place]
            cursors[index(share), place], rows[index(at)] = at + 1, order[i] if len(order) else i


def key_columns(names: Sequence[str], columns: Mapping[str, Column], length: int) -> list[Column]:
    """Returns the named key columns at full length. A group with no key gets a constant key of 0."""
    return [columns[name].broadcast(length) for name in names] or [Column.ints(np.zeros(length, np.int64))]
