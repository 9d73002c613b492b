"""The engine's column: Arrow's layout in NumPy arrays, which kernels take without any conversion.

>>> prices = Column.ints(np.array([10, 20, 30]))
>>> picked = prices.take(np.array([2, -1, 0]))
>>> picked.values.tolist(), picked.valid.tolist()
([30, 0, 10], [True, False, True])
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skewless.pipelines.columns.datatypes import BOOL, FLOAT64, INT64, DataType
from skewless.pipelines.jit import Bools, Bytes, Ints, OutBools, OutInts, copy_bytes, index, kernel
from skewless.pipelines.resources import reserve, unfilled

NO_INTS = np.empty(0, np.int64)
NO_BYTES = np.empty(0, np.uint8)

_TRUE = np.frombuffer(b"\1" * (1 << 16), np.bool_)
_POSITION_BYTES, _WORD_BYTES = 8, 9


class Column:
    """Holds values of one type. A column never changes once built, so columns share their arrays freely.

    - `valid` is False where the value is null.
    - A fixed-width type has one 64-bit *word* for each row in `values`. Floats are float64 and always finite.
      The rest are int64: a bool is 0 or 1, and a timestamp is UTC milliseconds. The word of a null is
      arbitrary.
    - Text keeps its UTF-8 bytes in `values`. A list has one child, and a map has two: its sorted keys and
      their values. Row i covers `offsets[i]:offsets[i + 1]` of those, and a null row is empty.
    - A struct has one child of its own length for each field, and is never null.
    """

    __slots__ = ("children", "offsets", "type", "valid", "values")

    def __init__(
        self,
        type: DataType,
        valid: Bools,
        values: NDArray[Any] = NO_INTS,
        offsets: Ints = NO_INTS,
        children: tuple[Column, ...] = (),
    ) -> None:
        self.type = type
        self.valid = valid
        self.values = values
        self.offsets = offsets
        self.children = children

    @staticmethod
    def ints(values: Ints, valid: Bools | None = None, type: DataType = INT64) -> Column:
        return Column(type, all_true(len(values)) if valid is None else valid, values)

    @staticmethod
    def floats(values: NDArray[np.float64], valid: Bools | None = None) -> Column:
        """Builds a float64 column in which NaN and infinities are null."""
        finite = np.isfinite(values)
        return Column(FLOAT64, finite if valid is None else finite & valid, values)

    @staticmethod
    def bools(values: Bools, valid: Bools | None = None) -> Column:
        return Column.ints(values.astype(np.int64), valid, BOOL)

    @staticmethod
    def lists(offsets: Ints, elements: Column, valid: Bools | None = None) -> Column:
        valid = all_true(len(offsets) - 1) if valid is None else valid
        return Column(DataType("list", (elements.type,)), valid, NO_INTS, offsets, (elements,))

    @staticmethod
    def struct(fields: Sequence[Column]) -> Column:
        type = DataType("struct", tuple(field.type for field in fields))
        return Column(type, all_true(len(fields[0])), children=tuple(fields))

    @staticmethod
    def nulls(type: DataType, length: int) -> Column:
        if type.kind == "struct":
            return Column.struct([Column.nulls(field, length) for field in type.children])
        valid = np.zeros(length, np.bool_)
        if type.is_fixed:
            return Column(type, valid, np.zeros(length, np.float64 if type == FLOAT64 else np.int64))
        children = tuple(Column.nulls(child, 0) for child in type.children)
        return Column(type, valid, NO_BYTES, np.zeros(length + 1, np.int64), children)

    @staticmethod
    def concat(parts: Sequence[Column]) -> Column:
        """Concatenates one or more columns of one type."""
        first = parts[0]
        filled = [part for part in parts if len(part)]
        if len(filled) < 2:
            return filled[0] if filled else first
        valid = np.concatenate([part.valid for part in filled])
        children = tuple(map(Column.concat, zip(*(part.children for part in filled), strict=True)))
        values = NO_INTS if children else np.concatenate([part.values for part in filled])
        if not len(filled[0].offsets):
            return Column(first.type, valid, values, NO_INTS, children)
        offsets = offsets_of(np.concatenate([part.lengths for part in filled]))
        return Column(first.type, valid, values, offsets, children)

    @staticmethod
    def concat_as(type: DataType, parts: Iterable[Column]) -> Column:
        """Concatenates any number of columns of `type`. No parts give an empty column."""
        return Column.concat([Column.nulls(type, 0), *parts])

    def __len__(self) -> int:
        return len(self.valid)

    def __repr__(self) -> str:
        return f"<Column of {len(self)} {self.type}>"

    @property
    def words(self) -> Ints:
        """The values of a fixed-width column, viewed as int64."""
        return self.values.view(np.int64)

    @property
    def lengths(self) -> Ints:
        """The length of each row: its bytes of text, or its elements in a list or map."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def variable_bytes(self) -> int:
        """The bytes that its text or its elements take, which the row count alone does not tell."""
        if self.type.is_text:
            return len(self.values)
        return sum(_WORD_BYTES * len(child) + child.variable_bytes for child in self.children)

    @property
    def is_true(self) -> Bools:
        """A mask of the rows of a bool column that are true. Null counts as false."""
        return self.valid & (self.values != 0)

    def take(self, rows: Ints) -> Column:
        """Returns the given rows, in that order. A row of -1 gives null. Bounds are not checked."""
        if self.type.is_fixed:
            words, valid = unfilled(len(rows), np.int64), unfilled(len(rows), np.bool_)
            _take_words(self.words, self.valid, rows, words, valid)
            return Column(self.type, valid, words.view(self.values.dtype))
        if self.type.kind == "struct":
            return Column.struct([field.take(rows) for field in self.children])
        offsets, valid = _take_offsets(self.offsets, self.valid, rows)
        reserve(
            offsets.item(-1) * (_POSITION_BYTES + _WORD_BYTES * len(self.children) if self.children else 1)
        )
        if not self.children:
            return Column(self.type, valid, _take_bytes(self.values, self.offsets, rows, offsets), offsets)
        elements = element_rows(self.offsets, rows, offsets)
        return Column(self.type, valid, NO_INTS, offsets, tuple(c.take(elements) for c in self.children))

    def slice(self, start: int, stop: int) -> Column:
        """Returns rows `start` to `stop` without copying their values. Both must lie within the column."""
        valid = self.valid[start:stop]
        if not len(self.offsets):
            fields = tuple(field.slice(start, stop) for field in self.children)
            return Column(self.type, valid, self.values[start:stop], NO_INTS, fields)
        low, high = int(self.offsets[start]), int(self.offsets[stop])
        children = tuple(child.slice(low, high) for child in self.children)
        return Column(self.type, valid, self.values[low:high], self.offsets[start : stop + 1] - low, children)

    def broadcast(self, length: int) -> Column:
        """Repeats a one-row column `length` times. A column that has `length` rows is returned as it is."""
        return self if len(self.valid) == length else self.take(np.zeros(length, np.int64))

    def null_unless(self, keep: Bools) -> Column:
        """Returns the column with null wherever `keep` is false."""
        if self.type.is_fixed:
            return Column(self.type, self.valid & keep, self.values)
        return self if keep.all() else self.take(np.where(keep, np.arange(len(keep)), -1))

    def retyped(self, type: DataType) -> Column:
        """Returns the same buffers under another type that has the same layout."""
        return Column(type, self.valid, self.values, self.offsets, self.children)


def all_true(length: int) -> Bools:
    """Returns a mask that is all true. Short masks share their memory, and so are read-only."""
    return _TRUE[:length] if length <= len(_TRUE) else np.ones(length, np.bool_)


def concat_buffers(arrays: Sequence[Any], dtype: type) -> NDArray[Any]:
    """Joins the arrays' bytes into one array. On many short arrays this is twice as fast as NumPy."""
    return np.frombuffer(b"".join(arrays), dtype)


def offsets_of(lengths: Ints) -> Ints:
    """Returns where each row starts, and where the last one ends, given the rows' lengths."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=offsets[1:])
    return offsets


def owner_rows(offsets: Ints) -> Ints:
    """Returns, for each element of a list column, the row that it belongs to."""
    return np.arange(len(offsets) - 1).repeat(offsets[1:] - offsets[:-1])


@kernel
def element_rows(offsets: Ints, rows: Ints, new_offsets: Ints) -> Ints:
    """Returns the positions of the leading elements of each of `rows`, as many as `new_offsets` allots."""
    elements = np.empty(new_offsets[-1], np.int64)
    for i in range(len(rows)):
        for j in range(new_offsets[i + 1] - new_offsets[i]):
            elements[new_offsets[i] + j] = offsets[rows[i]] + j
    return elements


@kernel
def _take_words(words: Ints, valid: Bools, rows: Ints, new_words: OutInts, new_valid: OutBools) -> None:
    """Copies words and flags in separate loops, so that more cache misses overlap."""
    no_nulls = len(valid) < 8 * len(rows)  # Checking a longer column for nulls would cost more than it saves.
    for i in range(len(valid) if no_nulls else 0):
        no_nulls &= valid[i]
    for i in range(len(rows)):
        new_words[i] = words[index(max(rows[i], 0))] * (rows[i] >= 0) if len(words) else 0
    for i in range(len(rows)):
        new_valid[i] = (rows[i] >= 0) & (len(valid) > 0 and (no_nulls or valid[index(max(rows[i], 0))]))


@kernel
def _take_offsets(offsets: Ints, valid: Bools, rows: Ints) -> tuple[Ints, Bools]:
    new_offsets = np.empty(len(rows) + 1, np.int64)
    new_valid = np.empty(len(rows), np.bool_)
    new_offsets[0] = end = 0
    for i in range(len(rows)):
        row = rows[i]
        new_valid[i] = valid[row] if row >= 0 else False
        end += offsets[row + 1] - offsets[row] if row >= 0 else 0
        new_offsets[i + 1] = end
    return new_offsets, new_valid


@kernel
def _take_bytes(data: Bytes, offsets: Ints, rows: Ints, new_offsets: Ints) -> Bytes:
    new_data = np.empty(new_offsets[-1], np.uint8)
    for i in range(len(rows)):
        if rows[i] >= 0:
            copy_bytes(new_data, new_offsets[i], data, offsets[rows[i]], new_offsets[i + 1] - new_offsets[i])
    return new_data
