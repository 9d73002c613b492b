"""Picks the partition of each row, and cuts a batch into the pieces for those partitions."""

from collections.abc import Iterator, Sequence

import numpy as np

from skewless.offline.engines.batches import Rows, slice_rows, take_rows
from skewless.offline.engines.interface import Piece
from skewless.pipelines.columns import Column, group_rows, hash_text, pack
from skewless.pipelines.jit import Bools, Ints

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def has_no_null(keys: Sequence[Column]) -> Bools:
    return np.logical_and.reduce([key.valid for key in keys])


def hash_partitions(keys: Sequence[Column], partitions: int) -> Ints:
    """Returns each row's partition. Equal keys share one, and a null equals a null."""
    if partitions == 1:
        return np.zeros(len(keys[0]), np.int64)
    if len(keys) == 1 and keys[0].type.is_fixed:
        words = keys[0].words * keys[0].valid
    else:
        words = hash_text(keys[0] if len(keys) == 1 and keys[0].type.is_text else pack(keys))
    top = (words.view(np.uint64) * _GOLDEN_RATIO) >> np.uint64(32)
    return (top.view(np.int64) * partitions) >> 32


def key_partitions(keys: Sequence[Column], partitions: int) -> Ints:
    """As `hash_partitions`, for a join. Keys with a null match nothing, so they are spread evenly."""
    destinations = hash_partitions(keys, partitions)
    loose = np.flatnonzero(~has_no_null(keys))
    destinations[loose] = loose % partitions
    return destinations


def split_rows(batch: Rows, codes: Ints) -> Iterator[tuple[int, Rows]]:
    """Yields each code that occurs with its rows, in their order. Rows with the code -1 are left out.

    If all rows have one code, the batch itself is yielded.
    """
    highest = int(codes.max(initial=-1))
    if highest >= 0 and codes.min() == highest:
        yield highest, batch
    elif highest >= 0:
        order, offsets = group_rows(codes, highest + 1)
        grouped, ends = take_rows(batch, order), offsets.tolist()
        for code in np.flatnonzero(np.diff(offsets)).tolist():
            yield code, slice_rows(grouped, ends[code], ends[code + 1])


def scatter(batch: object, destinations: Ints, tag: str) -> Iterator[Piece]:
    """Sends each row of the batch to its destination, or nowhere if that is -1."""
    return (Piece(partition, tag, rows) for partition, rows in split_rows(batch, destinations))
