"""A state of events is one or more layers, so that new events need not decode and encode all the old ones.

A layer is its size as a uint32, the latest time of its rows as an int64, and the packed rows. Its rows are
all later than those of the layers before it, so the layers read as one list.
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
    """The layers of some states, end to end, and where each state's start. A null state has an empty one."""

    packed: Column
    starts: Ints

    @staticmethod
    def of(states: Column) -> "Layers":
        starts = np.empty(len(states.offsets), np.int64)
        offsets = np.empty(len(states.values) // HEAD_BYTES + len(starts), np.int64)
        if (count := _split(states.values, states.offsets, starts, offsets)) < 0:
            raise StateError("a stored value is damaged: its layers do not add up to its size")
        return Layers(Column(BYTES, all_true(count), states.values, offsets[: count + 1]), starts)

    def have_room_for(self, new: Timeline) -> Bools:
        """The states that take their new rows as one more layer. The others are merged with them whole.

        A state is merged once its later layers have a quarter of the first one's size, so that merging costs
        in proportion to the new rows. So is one with no new rows, which is being asked what has expired.
        """
        has_room = np.zeros(len(self.starts) - 1, np.bool_)
        data, offsets = self.packed.values, self.packed.offsets
        first, last = offsets[self.starts[:-1]], offsets[self.starts[1:] - 1]
        base = offsets[self.starts[:-1] + 1] - first
        added = offsets[self.starts[1:]] - first - base
        is_light = (base >= _LEAST_BASE_BYTES) & (added * _BASE_PER_ADDED_BYTE < base)
        keys = np.flatnonzero(is_light & (new.key_offsets[1:] > new.key_offsets[:-1]))
        latest_ms = data[last[keys, None] + np.arange(_LATEST_AT, HEAD_BYTES)].view("<i8").ravel()
        has_room[keys] = new.time_ms[new.key_offsets[keys]] > latest_ms
        return has_room


def as_layers(packed: Column, latest_ms: Ints) -> Column:
    """Fills in the heads of rows that were just packed behind `HEAD_BYTES` spare bytes."""
    _write_heads(packed.values, packed.offsets, latest_ms)
    return packed


@kernel
def _split(data: Bytes, bounds: Ints, starts: OutInts, offsets: OutInts) -> int:
    """Gives the number of layers, or -1."""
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
