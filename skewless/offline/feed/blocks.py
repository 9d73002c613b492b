"""Holds samples that are already in the model's layout, so that a shuffle moves whole rows at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skewless.pipelines.columns import Column, group_rows, offsets_of
from skewless.pipelines.jit import Bytes, Ints, OutBytes, OutInts, copy_bytes, kernel
from skewless.pipelines.resources import unfilled_matrix


class ListBlock(NamedTuple):
    """A list feature. Row i is `values[starts[i]:stops[i]]`, so a request's samples can share one list."""

    values: NDArray[Any]
    starts: Ints
    stops: Ints


class Block(NamedTuple):
    """Some samples. The three `matrices` hold dense features, sparse features, and labels with the weight."""

    matrices: Sequence[NDArray[Any]]
    lists: Sequence[ListBlock]
    others: Sequence[Column]

    @property
    def length(self) -> int:
        return len(self.matrices[0])

    def slice(self, start: int, stop: int) -> Block:
        return Block(
            [matrix[start:stop] for matrix in self.matrices],
            [ListBlock(one.values, one.starts[start:stop], one.stops[start:stop]) for one in self.lists],
            [column.slice(start, stop) for column in self.others],
        )


class _Draw(NamedTuple):
    """Some `rows` of a block, and their `places` in a result."""

    block: Block
    rows: Ints
    places: Ints


def gather(blocks: Sequence[Block], rows: Ints | None = None) -> Block:
    """Copies rows, numbered through all of the blocks, into one block whose lists are contiguous.

    By default it takes every row. The blocks are not joined first, which would copy a whole buffer once more.
    """
    offsets = offsets_of(np.array([block.length for block in blocks]))
    rows = np.arange(offsets[-1]) if rows is None else rows
    places, bounds = group_rows(offsets[1:].searchsorted(rows, "right"), len(blocks))
    draws = [
        _Draw(block, rows[own] - offset, own)
        for block, offset, own in zip(blocks, offsets, np.split(places, bounds[1:-1]), strict=False)
    ]
    first = blocks[0]
    return Block(
        [_matrix(draws, number, len(rows)) for number in range(len(first.matrices))],
        [_lists(draws, number, len(rows)) for number in range(len(first.lists))],
        [_column(draws, number, places) for number in range(len(first.others))],
    )


def _matrix(draws: Sequence[_Draw], number: int, length: int) -> NDArray[Any]:
    like = draws[0].block.matrices[number]
    matrix = unfilled_matrix(length, like.shape[1], like.dtype)
    data, row_bytes = _bytes(matrix), like.shape[1] * like.itemsize
    for block, rows, places in draws:
        _copy_rows(data, places, _bytes(block.matrices[number]), rows, row_bytes)
    return matrix


def _lists(draws: Sequence[_Draw], number: int, length: int) -> ListBlock:
    starts, sizes = np.empty(length, np.int64), np.empty(length, np.int64)
    for block, rows, places in draws:
        _locate_lists(starts, sizes, places, block.lists[number].starts, block.lists[number].stops, rows)
    offsets = offsets_of(sizes)
    data = _bytes(unfilled_matrix(offsets[-1], 1, np.int64))
    for block, _, places in draws:
        _copy_lists(data, offsets, places, _bytes(block.lists[number].values), starts)
    return ListBlock(data.view(draws[0].block.lists[number].values.dtype), offsets[:-1], offsets[1:])


def _column(draws: Sequence[_Draw], number: int, places: Ints) -> Column:
    order = np.empty_like(places)
    order[places] = np.arange(len(places))
    return Column.concat([block.others[number].take(rows) for block, rows, _ in draws]).take(order)


def _bytes(array: NDArray[Any]) -> Bytes:
    return array.reshape(-1).view(np.uint8)


@kernel
def _copy_rows(target: OutBytes, places: Ints, source: Bytes, rows: Ints, size: int) -> None:
    for i in range(len(rows)):
        copy_bytes(target, places[i] * size, source, rows[i] * size, size)


@kernel
def _locate_lists(
    new_starts: OutInts, sizes: OutInts, places: Ints, starts: Ints, stops: Ints, rows: Ints
) -> None:
    for i in range(len(rows)):
        new_starts[places[i]], sizes[places[i]] = starts[rows[i]], stops[rows[i]] - starts[rows[i]]


@kernel
def _copy_lists(target: OutBytes, offsets: Ints, places: Ints, source: Bytes, starts: Ints) -> None:
    """Offsets and starts count values, which have eight bytes each."""
    for place in places:
        size = offsets[place + 1] - offsets[place]
        copy_bytes(target, 8 * offsets[place], source, 8 * starts[place], 8 * size)
