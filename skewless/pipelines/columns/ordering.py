"""Sorts columns: nulls first, numbers by value, text by its bytes, and lists element by element."""

from collections.abc import Sequence

import numpy as np

from skewless.pipelines.columns.column import Column
from skewless.pipelines.columns.datatypes import BYTES, DataType
from skewless.pipelines.columns.grouping import first_rows, group_codes
from skewless.pipelines.jit import Bools, Bytes, Ints, inline, kernel


def sort_order(columns: Sequence[Column]) -> Ints:
    """Returns the row order that sorts by the first column, then by the next. The sort is stable."""
    order = np.arange(len(columns[0]))
    for column in reversed(columns):
        order = order[stable_order(order_words(column)[order])]
        if not column.valid.all():
            present = column.valid[order]
            order = np.concatenate([order[~present], order[present]])
    return order


def stable_order(words: Ints) -> Ints:
    """Returns the same as a stable `argsort`, but faster."""
    if is_sorted(words):
        return np.arange(len(words))
    row_bits, least = len(words).bit_length(), int(words.min())
    if (int(words.max()) - least).bit_length() + row_bits > 63:
        return words.argsort(kind="stable")
    # NumPy sorts values several times faster than it sorts indices, so each value carries its row.
    tagged = words - least
    tagged <<= row_bits
    tagged |= np.arange(len(words))
    tagged.sort()
    tagged &= (1 << row_bits) - 1
    return tagged


def is_sorted(words: Ints) -> bool:
    return not (words[1:] < words[:-1]).any()


def order_words(column: Column) -> Ints:
    """Returns integers that sort as the values do. Nulls all get the same, arbitrary, integer."""
    if not column.type.is_fixed:
        return ranked(column)[0]
    words = _flip_negatives(column.words) if column.type.kind == "float64" else column.words
    return words if column.valid.all() else np.where(column.valid, words, words[column.valid.argmax()])


def from_order_words(words: Ints, valid: Bools, type: DataType) -> Column:
    """The inverse of `order_words` for a fixed type."""
    return Column(type, valid, _flip_negatives(words).view(np.float64) if type.kind == "float64" else words)


def _flip_negatives(words: Ints) -> Ints:
    """Makes the bits of floats sort as the floats do, by reversing the order of the negative ones."""
    return words if words.min(initial=0) >= 0 else words ^ ((words >> 63) & (2**63 - 1))


def ranked(column: Column) -> tuple[Ints, Column]:
    """Returns each value's dense rank, with -1 for a null, and the distinct values in order."""
    plain = _as_bytes(column) if column.children else column
    codes, count = group_codes([plain])
    rows = first_rows(codes, count)
    distinct = plain.take(rows)
    is_fixed = plain.type.is_fixed
    order = order_words(distinct).argsort() if is_fixed else _sort_text(distinct.values, distinct.offsets)
    places = np.full(count + 1, -1)
    places[order] = np.arange(count)
    return places[codes], column.take(rows[order])


def _as_bytes(column: Column) -> Column:
    """Encodes lists, maps or structs as bytes that sort as they do: their parts' ranks, big-endian."""
    parts = np.stack([ranked(child)[0] + 1 for child in column.children], axis=1)
    offsets = column.offsets if len(column.offsets) else np.arange(len(column) + 1)
    return Column(
        BYTES, column.valid, parts.astype(">i8").ravel().view(np.uint8), offsets * 8 * parts.shape[1]
    )


@inline
def _precedes(text: Bytes, offsets: Ints, a: int, b: int) -> bool:
    a_size, b_size = offsets[a + 1] - offsets[a], offsets[b + 1] - offsets[b]
    for i in range(min(a_size, b_size)):
        if text[offsets[a] + i] != text[offsets[b] + i]:
            return text[offsets[a] + i] < text[offsets[b] + i]
    return a_size < b_size


@kernel
def _sort_text(text: Bytes, offsets: Ints) -> Ints:
    """A bottom-up merge sort."""
    count = len(offsets) - 1
    order, merged = np.empty(count, np.int64), np.empty(count, np.int64)
    for i in range(count):
        order[i] = i
    width = 1
    while width < count:
        for start in range(0, count, 2 * width):
            middle, stop = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for i in range(start, stop):
                if left == middle or (right < stop and _precedes(text, offsets, order[right], order[left])):
                    merged[i] = order[right]
                    right += 1
                else:
                    merged[i] = order[left]
                    left += 1
        order, merged = merged, order
        width *= 2
    return order
