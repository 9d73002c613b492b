"""Packs rows into bytes. Stored keys, stored values and digests all use this one encoding.

>>> packed = pack([Column.ints(np.array([7]))])
>>> split_bytes(packed)[0].hex(" ")
'01 07 00 00 00 00 00 00 00'

A row starts with its fixed-width columns: first a byte for each, which is 0 for a null, then their 64-bit
words. Each other column follows as a *block* that holds its one value.

A block of a fixed-width type is a run of words (see `packed_runs`). Any other block is a run of lengths,
followed by the text or by a block of all the elements. A map has a block of keys and then one of values, and
a struct is just its fields. Numbers are little-endian.
"""

import functools
import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from skewless.errors import StateError
from skewless.pipelines.columns.column import NO_INTS, Column, all_true, concat_buffers, offsets_of
from skewless.pipelines.columns.datatypes import BYTES, DataType
from skewless.pipelines.columns.packed_rows import FIXED, NESTED, TEXT, append_bytes, pack_rows, unpack_rows
from skewless.pipelines.jit import Bools, Bytes, Ints
from skewless.pipelines.resources import unfilled


class _RowLayout(NamedTuple):
    """Lists the fixed-width columns, the other columns, and the kind and parent of each block in order."""

    fixed: tuple[int, ...]
    others: tuple[int, ...]
    kinds: Ints
    parents: Ints


class Packer:
    """Packs and unpacks rows of the given types. Reuse one if you make many small calls."""

    def __init__(self, types: Sequence[DataType], prefix: bytes = b"") -> None:
        self._types = tuple(types)
        self._prefix = np.frombuffer(prefix, np.uint8)
        self._layout = _layout_of(self._types)
        self._fixed_types = [self._types[i] for i in self._layout.fixed]
        self._are_floats = [type.kind == "float64" for type in self._fixed_types]

    def pack(self, columns: Sequence[Column], rows: Ints | None = None) -> Column:
        """Packs the given rows, or all rows, into a bytes column. A one-row column is repeated."""
        layout = self._layout
        blocks = [columns[i] for i in layout.fixed]
        blocks += [block for i in layout.others for block in _blocks(columns[i])]
        if rows is None:
            rows = np.arange(next((len(column) for column in columns if len(column) != 1), 1))
        flags = [block.valid for block in blocks]
        words = [block.offsets if len(block.offsets) else block.values for block in blocks]
        texts = [block.values for block in blocks[len(layout.fixed) :] if block.type.is_text]
        data, offsets = pack_rows(
            layout.kinds,
            layout.parents,
            np.fromiter(map(len, flags), np.int64, len(flags)),
            concat_buffers(flags, np.bool_),
            concat_buffers(words, np.int64),
            concat_buffers(texts, np.uint8),
            rows,
            self._prefix,
        )
        return Column(BYTES, all_true(len(rows)), data, offsets)

    def unpack(self, packed: Column) -> list[Column]:
        """Unpacks a bytes column. A null gives a row of nulls, and damage raises `StateError`."""
        layout = self._layout
        intact, fixed_valid, fixed_words, counts, valid, words, text = unpack_rows(
            layout.kinds, layout.parents, len(layout.fixed), len(self._prefix), packed.values, packed.offsets
        )
        if not intact:
            raise StateError("a stored row is damaged: its bytes do not match its types")
        views = fixed_words, fixed_words.view(np.float64)
        values = [views[is_float][place] for place, is_float in enumerate(self._are_floats)]
        columns = list(map(Column, self._fixed_types, fixed_valid, values))
        if layout.others:
            blocks = _Blocks(counts.tolist(), valid, words, text)
            for i in layout.others:
                columns.insert(i, blocks.take(self._types[i]))
        return columns


def pack(columns: Sequence[Column], rows: Ints | None = None) -> Column:
    return Packer([column.type for column in columns]).pack(columns, rows)


def unpack(packed: Column, types: Sequence[DataType]) -> list[Column]:
    return Packer(types).unpack(packed)


def split_bytes(column: Column) -> list[bytes]:
    """Returns each row of a bytes column as Python bytes."""
    lengths = column.lengths
    if len(lengths) > 8 and lengths[0] and (lengths == lengths[0]).all():
        return column.values.view(f"V{lengths[0]}").tolist()
    return list(map(io.BytesIO(column.values.tobytes()).read, lengths.tolist()))


def join_bytes(values: Sequence[bytes | None]) -> Column:
    """Builds a bytes column from Python bytes. None and empty bytes become null."""
    present = list(filter(None, values))
    lengths = np.fromiter(map(len, present), np.int64, len(present))
    valid = all_true(len(values))
    if len(present) < len(values):
        valid = np.fromiter(map(bool, values), np.bool_, len(values))
        lengths, found = np.zeros(len(values), np.int64), lengths
        lengths[valid] = found
    return Column(BYTES, valid, np.frombuffer(b"".join(present), np.uint8), offsets_of(lengths))


def append_to_rows(column: Column, rows: Ints, added: Column) -> Column:
    """Appends `added[i]` to row `rows[i]` of a bytes column. `rows` must ascend. Empty results are null."""
    data = unfilled(len(column.values) + len(added.values), np.uint8)
    ends = np.empty(len(column.offsets), np.int64)
    append_bytes(column.values, column.offsets, rows, added.values, added.offsets, data, ends)
    return Column(BYTES, ends[1:] > ends[:-1], data, ends)


@functools.lru_cache(maxsize=1024)
def _layout_of(types: tuple[DataType, ...]) -> _RowLayout:
    kinds: list[int] = []
    parents: list[int] = []

    def add(type: DataType, parent: int) -> None:
        if type.kind != "struct":
            kinds.append(FIXED if type.is_fixed else TEXT if type.is_text else NESTED)
            parents.append(parent)
            parent = len(kinds) - 1
        for child in type.children:
            add(child, parent)

    others = tuple(i for i, type in enumerate(types) if not type.is_fixed)
    for i in others:
        add(types[i], -1)
    fixed = tuple(i for i, type in enumerate(types) if type.is_fixed)
    return _RowLayout(fixed, others, np.array(kinds, np.int64), np.array(parents, np.int64))


def _blocks(column: Column) -> Iterator[Column]:
    if column.type.kind != "struct":
        yield column
    for child in column.children:
        yield from _blocks(child)


class _Blocks:
    """Cuts the buffers that `unpack_rows` filled into columns."""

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
