"""Rows as bytes: the one encoding behind stored keys, stored values and digests.

A row starts with its fixed columns: a byte for each that is 1 unless it is null, then their 64-bit words,
0 for a null. Each other column follows as a block of one value. A block of n values is n such bytes, then n
words if their type is fixed. If not, it is n 32-bit lengths, then the text, or a block of all the elements
(for a map, of keys and then of values). A struct is its fields. Numbers are little-endian.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from skewless.errors import StateError
from skewless.pipelines.column import NO_INTS, Column, all_true, end_to_end, offsets_of
from skewless.pipelines.datatypes import BYTES, DataType
from skewless.pipelines.kernel import (
    BoolMatrix,
    Bools,
    Bytes,
    IntMatrix,
    Ints,
    OutInts,
    inline,
    kernel,
)
from skewless.pipelines.machine import copy_bytes, index, load_u32, load_word, store_u32, store_word

_FIXED, _TEXT, _NESTED = range(3)


class _Shape(NamedTuple):
    """Which columns are fixed, and the others' blocks in the order written. A parent of -1 is the row."""

    fixed: tuple[int, ...]
    others: tuple[int, ...]
    kinds: Ints
    parents: Ints


class Packer:
    """Packs and unpacks rows of the given types. Keep one where calls are many and small."""

    def __init__(self, types: Sequence[DataType], prefix: bytes = b"") -> None:
        self._types = tuple(types)
        self._prefix = np.frombuffer(prefix, np.uint8)
        self._shape = _shape_of(self._types)
        self._fixed_types = [self._types[i] for i in self._shape.fixed]
        self._are_floats = [type.kind == "float64" for type in self._fixed_types]

    def pack(self, columns: Sequence[Column], rows: Ints | None = None) -> Column:
        """The given rows, by default all. A column of one row stands for every row."""
        shape = self._shape
        blocks = [columns[i] for i in shape.fixed]
        blocks += [block for i in shape.others for block in _blocks(columns[i])]
        if rows is None:
            rows = np.arange(next((len(column) for column in columns if len(column) != 1), 1))
        flags = [block.valid for block in blocks]
        words = [block.offsets if len(block.offsets) else block.values for block in blocks]
        texts = [block.values for block in blocks[len(shape.fixed) :] if block.type.is_text]
        data, offsets = _pack(
            shape.kinds,
            shape.parents,
            np.fromiter(map(len, flags), np.int64, len(flags)),
            end_to_end(flags, np.bool_),
            end_to_end(words, np.int64),
            end_to_end(texts, np.uint8),
            rows,
            self._prefix,
        )
        return Column(BYTES, all_true(len(rows)), data, offsets)

    def unpack(self, packed: Column) -> list[Column]:
        """A null gives a row of nulls."""
        shape = self._shape
        intact, fixed_valid, fixed_words, counts, valid, words, text = _unpack(
            shape.kinds, shape.parents, len(shape.fixed), len(self._prefix), packed.values, packed.offsets
        )
        if not intact:
            raise StateError("a stored row is damaged: its bytes do not match its types")
        views = fixed_words, fixed_words.view(np.float64)
        values = [views[is_float][place] for place, is_float in enumerate(self._are_floats)]
        columns = list(map(Column, self._fixed_types, fixed_valid, values))
        if shape.others:
            blocks = _Blocks(counts.tolist(), valid, words, text)
            for i in shape.others:
                columns.insert(i, blocks.take(self._types[i]))
        return columns


def pack(columns: Sequence[Column], rows: Ints | None = None) -> Column:
    return Packer([column.type for column in columns]).pack(columns, rows)


def unpack(packed: Column, types: Sequence[DataType]) -> list[Column]:
    return Packer(types).unpack(packed)


def split_bytes(column: Column) -> list[bytes]:
    lengths = column.lengths
    if len(lengths) > 8 and lengths[0] and (lengths == lengths[0]).all():
        return column.values.view(f"V{lengths[0]}").tolist()
    ends = column.offsets.tolist()
    return list(map(column.values.tobytes().__getitem__, map(slice, ends, ends[1:])))


def join_bytes(values: Sequence[bytes | None]) -> Column:
    """None, and empty bytes, give null."""
    present = list(filter(None, values))
    lengths = np.fromiter(map(len, present), np.int64, len(present))
    valid = all_true(len(values))
    if len(present) < len(values):
        valid = np.fromiter(map(bool, values), np.bool_, len(values))
        lengths, found = np.zeros(len(values), np.int64), lengths
        lengths[valid] = found
    return Column(BYTES, valid, np.frombuffer(b"".join(present), np.uint8), offsets_of(lengths))


@functools.lru_cache(maxsize=1024)
def _shape_of(types: tuple[DataType, ...]) -> _Shape:
    kinds: list[int] = []
    parents: list[int] = []

    def add(type: DataType, parent: int) -> None:
        if type.kind != "struct":
            kinds.append(_FIXED if type.is_fixed else _TEXT if type.is_text else _NESTED)
            parents.append(parent)
            parent = len(kinds) - 1
        for child in type.children:
            add(child, parent)

    others = tuple(i for i, type in enumerate(types) if not type.is_fixed)
    for i in others:
        add(types[i], -1)
    fixed = tuple(i for i, type in enumerate(types) if type.is_fixed)
    return _Shape(fixed, others, np.array(kinds, np.int64), np.array(parents, np.int64))


def _blocks(column: Column) -> Iterator[Column]:
    if column.type.kind != "struct":
        yield column
    for child in column.children:
        yield from _blocks(child)


class _Blocks:
    """Cuts the buffers that `_unpack` filled into columns."""

    def __init__(self, counts: list[int], valid: Bools, words: Ints, text: Bytes) -> None:
        self._counts, self._valid, self._words, self._text = iter(counts), valid, words, text
        self._at = self._text_at = 0

    def take(self, type: DataType) -> Column:
        if type.kind == "struct":
            fields = tuple(map(self.take, type.children))
            return Column(type, all_true(len(fields[0])), children=fields)
        start = self._at
        stop = start + next(self._counts)
        self._at = stop + 1
        valid = self._valid[start:stop]
        if type.is_fixed:
            words = self._words[start:stop]
            return Column(type, valid, words.view(np.float64) if type.kind == "float64" else words)
        offsets = self._words[start : stop + 1]
        if not type.is_text:
            return Column(type, valid, NO_INTS, offsets, tuple(map(self.take, type.children)))
        text_start, self._text_at = self._text_at, self._text_at + int(offsets[-1])
        return Column(type, valid, self._text[text_start : self._text_at], offsets)


@kernel
def _pack(
    kinds: Ints, parents: Ints, sizes: Ints, valid: Bools, words: Ints, text: Bytes, rows: Ints, prefix: Bytes
) -> tuple[Bytes, Ints]:
    fixed = len(sizes) - len(kinds)
    starts = np.zeros((len(sizes) + 1, 3), np.int64)  # Of each column's flags, words and text.
    for i in range(len(sizes)):
        kind = _FIXED if i < fixed else kinds[i - fixed]
        starts[i + 1, 0] = starts[i, 0] + sizes[i]
        starts[i + 1, 1] = starts[i, 1] + sizes[i] + (kind != _FIXED)
        starts[i + 1, 2] = starts[i, 2] + (words[starts[i + 1, 1] - 1] if kind == _TEXT else 0)
    covered = np.empty((len(kinds), 2), np.int64)  # The elements or bytes under each block's values.
    offsets = np.zeros(len(rows) + 1, np.int64)
    data = np.empty(0, np.uint8)
    for writing in range(2):
        at = 0
        for r in range(len(rows)):
            if writing:
                copy_bytes(data, at, prefix, 0, len(prefix))
                for i in range(fixed):
                    row = rows[r] if sizes[i] > 1 else 0
                    present = valid[starts[i, 0] + row]
                    data[at + len(prefix) + i] = present
                    store_word(data, at + len(prefix) + fixed + 8 * i, words[starts[i, 1] + row] * present)
            at += len(prefix) + 9 * fixed
            for block in range(len(kinds)):
                flags_at, words_at = starts[fixed + block, 0], starts[fixed + block, 1]
                low = rows[r] if sizes[fixed + block] > 1 else 0
                high = low + 1
                if parents[block] >= 0:
                    low, high = covered[parents[block], 0], covered[parents[block], 1]
                if writing:
                    copy_bytes(data, at, valid, flags_at + low, high - low)
                at += high - low
                if kinds[block] == _FIXED:
                    for j in range(low, high if writing else low):
                        store_word(data, at + 8 * (j - low), words[words_at + j] * valid[flags_at + j])
                    at += 8 * (high - low)
                    continue
                for j in range(low, high if writing else low):
                    store_u32(data, at + 4 * (j - low), words[words_at + j + 1] - words[words_at + j])
                at += 4 * (high - low)
                low, high = words[words_at + low], words[words_at + high]
                covered[block, 0], covered[block, 1] = low, high
                if kinds[block] == _TEXT:
                    if writing:
                        copy_bytes(data, at, text, starts[fixed + block, 2] + low, high - low)
                    at += high - low
            offsets[r + 1] = at
        if not writing:
            data = np.empty(at, np.uint8)
    return data, offsets


@inline
def _measure(
    kinds: Ints, parents: Ints, head: int, data: Bytes, offsets: Ints, counts: OutInts, under: OutInts
) -> int:
    """Adds up each block's values in `counts`. Returns the bytes of text, or -1 if a row is malformed."""
    text_size = 0
    for row in range(len(offsets) - 1):
        at, end = offsets[row] + head, offsets[row + 1]
        if end == offsets[row]:
            continue
        for block in range(len(kinds)):
            count = 1 if parents[block] < 0 else under[parents[block]]
            counts[block] += count if parents[block] >= 0 else 0
            size = count * (9 if kinds[block] == _FIXED else 5)
            if at + size > end:
                return -1
            under[block] = 0
            for j in range(0 if kinds[block] == _FIXED else count):
                under[block] += load_u32(data, at + count + 4 * j)
            if under[block] > end - at:
                return -1
            text = under[block] if kinds[block] == _TEXT else 0
            text_size += text
            at += size + text
            counts[len(kinds) + block] += text
        if at != end:
            return -1
    return text_size


@kernel
def _unpack(
    kinds: Ints, parents: Ints, fixed: int, skip: int, data: Bytes, offsets: Ints
) -> tuple[bool, BoolMatrix, IntMatrix, Ints, Bools, Ints, Bytes]:
    rows, blocks = len(offsets) - 1, len(kinds)
    counts = np.zeros(2 * blocks, np.int64)  # Values of each block, then its bytes of text.
    under = np.zeros(blocks, np.int64)
    text_size = _measure(kinds, parents, skip + 9 * fixed, data, offsets, counts, under)
    cursors = np.zeros((blocks + 1, 2), np.int64)
    for block in range(blocks):
        counts[block] += rows if parents[block] < 0 else 0
        cursors[block + 1, 0] = cursors[block, 0] + counts[block] + 1
        cursors[block + 1, 1] = cursors[block, 1] + counts[blocks + block]
    fixed_valid, fixed_words = np.empty((fixed, rows), np.bool_), np.empty((fixed, rows), np.int64)
    valid, words = np.empty(cursors[blocks, 0], np.bool_), np.empty(cursors[blocks, 0], np.int64)
    text = np.empty(max(text_size, 0), np.uint8)
    for block in range(blocks):
        words[cursors[block, 0]] = 0
    for row in range(rows if text_size >= 0 else 0):
        at, present = offsets[row] + skip, offsets[row + 1] > offsets[row]
        for i in range(index(fixed)):
            fixed_valid[i, index(row)] = present and data[index(at) + i] != 0
            fixed_words[i, index(row)] = load_word(data, at + fixed + 8 * int(np.int64(i))) if present else 0
        at += 9 * fixed
        for block in range(blocks):
            to = cursors[block, 0]
            if not present:
                if parents[block] < 0:
                    valid[to], words[to + 1] = False, words[to]
                    cursors[block, 0] += 1
                continue
            count = 1 if parents[block] < 0 else under[parents[block]]
            cursors[block, 0] += count
            for j in range(count):
                valid[to + j] = data[at + j] != 0
            at += count
            if kinds[block] == _FIXED:
                copy_bytes(words, 8 * to, data, at, 8 * count)
                at += 8 * count
                continue
            for j in range(count):
                words[to + j + 1] = words[to + j] + load_u32(data, at + 4 * j)
            at += 4 * count
            under[block] = words[to + count] - words[to]
            if kinds[block] == _TEXT:
                copy_bytes(text, cursors[block, 1], data, at, under[block])
                cursors[block, 1] += under[block]
                at += under[block]
    return text_size >= 0, fixed_valid, fixed_words, counts, valid, words, text
