"""Stores a key's state as layers, so that new events can be appended without decoding the old ones.

A layer is its size as a uint32, the latest time of its rows as an int64, and then the packed rows. All of its
rows are later than those of the layers before it, so the layers read as one sorted list.
"""

from typing import NamedTuple

import numpy as np

from skewless.errors import StateError
from skewless.pipelines.aggregation.windows import Timeline
from skewless.pipelines.columns import BYTES, Column, all_true
from skewless.pipelines.jit import (
    Bools,
    Bytes,
    Ints,
    OutBytes,
    OutInts,
    kernel,
    load_u32,
    store_u32,
    store_word,
)

HEAD_BYTES = 12

_LATEST_AT = 4
_LEAST_BASE_BYTES = 256
_BASE_PER_ADDED_BYTE = 4


class Layers(NamedTuple):
    """The layers of some states. State i has the rows `starts[i]:starts[i + 1]` of `packed`.

    A null state has one empty layer.
    """

    packed: Column
    starts: Ints

    @staticmethod
    def of(states: Column) -> "Layers":
        """Splits states into their layers. Raises `StateError` if their sizes do not add up."""
        starts = np.empty(len(states.offsets), np.int64)
        offsets = np.empty(len(states.values) // HEAD_BYTES + len(starts), np.int64)
        if (count := _split(states.values, states.offsets, starts, offsets)) < 0:
            raise StateError("a stored value is damaged: its layers do not add up to its size")
        return Layers(Column(BYTES, all_true(count), states.values, offsets[: count + 1]), starts)

    def have_room_for(self, new: Timeline) -> Bools:
        """Returns a mask of the states that can take their new rows as one more layer.

        The other states are rewritten as a single layer. That happens if the new rows are not all later than
        the old ones, or if the state is tiny. It also happens once the later layers reach a quarter of the
        first one's size, which keeps the cost of rewriting in proportion to the new rows. A state with no new
        rows is always rewritten, since the caller then wants its expired rows dropped.
        """
        has_room = np.zeros(len(self.starts) - 1, np.bool_)
        data, offsets = self.packed.values, self.packed.offsets
        first, last = offsets[self.starts[:-1]], offsets[self.starts[1:] - 1]
        base = offsets[self.starts[:-1] + 1] - first
        added = offsets[self.starts[1:]] - first - base
        is_mostly_base = (base >= _LEAST_BASE_BYTES) & (added * _BASE_PER_ADDED_BYTE < base)
        keys = np.flatnonzero(is_mostly_base & (new.key_offsets[1:] > new.key_offsets[:-1]))
        latest_ms = data[last[keys, None] + np.arange(_LATEST_AT, HEAD_BYTES)].view("<i8").ravel()
        has_room[keys] = new.time_ms[new.key_offsets[keys]] > latest_ms
        return has_room


def as_layers(packed: Column, latest_ms: Ints) -> Column:
    """Fills in the layer headers of rows that were packed after `HEAD_BYTES` spare bytes."""
    _write_heads(packed.values, packed.offsets, latest_ms)
    return packed


@kernel
def _split(data: Bytes, bounds: Ints, starts: OutInts, offsets: OutInts) -> int:
    """Finds where each layer starts. Returns the number of layers, or -1 if a size is wrong."""
    count = offsets[0] = starts[0] = 0
    for state in range(len(bounds) - 1):
        at, end = bounds[state], bounds[state + 1]
        while at < end or count == starts[state]:
            size = load_u32(data, at) if at + HEAD_BYTES <= end else 0
            if at < end and not HEAD_BYTES < size <= end - at:
                return -1
            at, count = at + size, count + 1
            offsets[count] = at
        starts[state + 1] = count
    return count


@kernel
def _write_heads(data: OutBytes, offsets: Ints, latest_ms: Ints) -> None:
    for row in range(len(latest_ms)):
        store_u32(data, offsets[row], offsets[row + 1] - offsets[row])
        store_word(data, offsets[row] + _LATEST_AT, latest_ms[row])
