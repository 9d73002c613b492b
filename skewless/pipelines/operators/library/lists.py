"""Lists"""

from typing import Any

import numpy as np

from skewless.errors import SignatureError
from skewless.pipelines.columns import Column, element_rows, offsets_of, owner_rows, sort_order
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.operators.framework import broadcast_lists, operator, row_count, rows_of
from skewless.pipelines.resources import reserve

MAX_PADDED_SIZE = 10_000


@operator("(*items: S) -> list<S>", handles_null=True, examples={"[1 + 1, 0.5, None]": [2.0, 0.5, None]})
def list_(*items: Column) -> Column:
    """`[a, b, ...]`: a list of these values."""
    count = row_count(*items)
    by_row = np.arange(len(items) * count).reshape(len(items), count).T.ravel()
    elements = Column.concat([item.broadcast(count) for item in items]).take(by_row)
    return Column.lists(np.arange(count + 1) * len(items), elements)


@operator("(items: list<T>) -> int64", "(items: map<K, T>) -> int64", examples={"len([7, None])": 2})
def len_(items: Column) -> Column:
    """The number of elements or entries, nulls included."""
    return Column.ints(items.lengths, items.valid)


@operator("(items: list<T>, index: int64) -> T", examples={"[7, 8, 9][-1]": 9, "[7][3]": None})
def get(items: Column, index: Column) -> Column:
    """`items[index]`, counting from 0, or from the end if negative. Null past either end."""
    return _elements_at(items.children[0], items.offsets[:-1], items.lengths, index)


@operator(
    "(items: list<S>, indices: list<int64>) -> list<S>", name="get", examples={"[7, 8, 9][[2, 0]]": [9, 7]}
)
def get_each(items: Column, indices: Column) -> Column:
    """A list of indices gives the list of those elements."""
    indices = broadcast_lists(indices, items)
    rows = rows_of(items, len(indices))[owner_rows(indices.offsets)]
    found = _elements_at(items.children[0], items.offsets[rows], items.lengths[rows], indices.children[0])
    return Column.lists(indices.offsets, found, indices.valid)


@operator(
    "(items: list<T>, start: int64, stop: int64) -> list<T>",
    examples={"[7, 8, 9][:2]": [7, 8], "[7, 8, 9][-2:]": [8, 9]},
)
def slice_(items: Column, start: Column, stop: Column) -> Column:
    """`items[start:stop]`, as in Python."""
    lengths, valid = items.lengths, items.valid & start.valid & stop.valid
    low, high = (
        np.minimum(np.maximum(x + lengths * (x < 0), 0), lengths) for x in (start.values, stop.values)
    )
    offsets = offsets_of(np.maximum(high - low, 0) * valid)
    starts = Column.ints(items.offsets[:-1] + low)
    positions = element_rows(starts.values, rows_of(starts, len(valid)), offsets)
    return Column.lists(offsets, items.children[0].take(positions), valid)


def _padded_size(size: Any) -> int:
    if not 0 <= size.value <= MAX_PADDED_SIZE:
        raise SignatureError(f"must be from 0 to {MAX_PADDED_SIZE:,}")
    return size.value


@operator(
    "(items: list<S>, size: const int64, fill: S = None) -> list<S>",
    prepare={"size": _padded_size},
    handles_null=True,
    examples={"pad([7, 8], 3, 0)": [7, 8, 0], "pad([7, 8], 1)": [7]},
)
def pad(items: Column, fill: Column, *, size: int) -> Column:
    """Exactly `size` elements: the first of `items`, then `fill`. A null list counts as empty."""
    count, elements, places = row_count(items, fill), items.children[0], np.arange(size)
    reserve(count * size * 26)  # Each element has a position, a choice between two, and a value.
    padding = len(elements) + rows_of(fill, count)[:, None]
    positions = np.where(places < items.lengths[:, None], items.offsets[:-1, None] + places, padding)
    return Column.lists(np.arange(count + 1) * size, Column.concat([elements, fill]).take(positions.ravel()))


@operator("(items: list<T>) -> list<T>", examples={"reverse([7, 8, 9])": [9, 8, 7]})
def reverse(items: Column) -> Column:
    """The elements, last first."""
    mirrors = (items.offsets[:-1] + items.offsets[1:] - 1).repeat(items.lengths)
    return _with_elements(items, mirrors - np.arange(len(mirrors)))


@operator("(items: list<S>) -> list<S>", examples={"sort([9, None, 7])": [None, 7, 9]})
def sort(items: Column) -> Column:
    """The elements in ascending order, nulls first."""
    if not len(items.children[0]):
        return items
    return _with_elements(items, sort_order([Column.ints(owner_rows(items.offsets)), items.children[0]]))


@operator(
    "(items: list<T>, keep: list<bool>) -> list<T>", examples={"mask([7, 8, 9], [1, 5, 6] > 2)": [8, 9]}
)
def mask(items: Column, keep: Column) -> Column:
    """The elements beside which `keep` is true. Null if the lengths differ."""
    valid = items.valid & keep.valid & (items.lengths == keep.lengths)
    offsets = offsets_of(items.lengths * valid)
    positions, flags = (
        element_rows(side.offsets, rows_of(side, len(valid)), offsets) for side in (items, keep)
    )
    kept = keep.children[0].is_true[flags]
    return Column.lists(
        offsets_of(kept.astype(np.int64))[offsets], items.children[0].take(positions[kept]), valid
    )


@operator("(items: list<T>) -> list<T>", examples={"drop_nulls([7, None])": [7]})
def drop_nulls(items: Column) -> Column:
    """The elements that are not null."""
    return filtered(items, items.children[0].valid)


def filtered(items: Column, keep: Bools) -> Column:
    """Returns the lists with only those elements for which `keep` is true."""
    if keep.all():
        return items
    elements = items.children[0].take(np.flatnonzero(keep))
    return Column.lists(offsets_of(keep.astype(np.int64))[items.offsets], elements, items.valid)


def _elements_at(elements: Column, starts: Ints, lengths: Ints, index: Column) -> Column:
    place = index.values + lengths * (index.values < 0)
    return elements.take(np.where(index.valid & (place >= 0) & (place < lengths), starts + place, -1))


def _with_elements(items: Column, positions: Ints) -> Column:
    return Column.lists(items.offsets, items.children[0].take(positions), items.valid)
