"""Sorts rows by key and event time, and keeps them sorted as rows are picked, merged and tie-broken."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from skewless.pipelines.aggregation.windows.window_edges import RowTimes
from skewless.pipelines.columns import Column, group_rows, is_sorted, owner_rows, sort_order, stable_order
from skewless.pipelines.jit import Ints, OutInts, index, kernel


def by_key_and_time(codes: Ints, count: int, time_ms: Ints) -> tuple[Ints, Ints]:
    """Returns the rows sorted by key and time, and where each key's rows start. Null keys are left out."""
    return group_rows(codes, count, None if is_sorted(time_ms) else stable_order(time_ms))


class Timeline(RowTimes):
    """Row times with the operations that reorder them. `RowTimes` has the fields and the window rules."""

    @property
    def keys(self) -> Ints:
        """The number of each row's key."""
        return owner_rows(self.key_offsets)

    def take(self, rows: Ints) -> Timeline:
        """Returns the given rows. They may repeat or skip, but must stay in order of key and time."""
        commit = None if self.commit is None else self.commit[rows]
        return Timeline(
            rows.searchsorted(self.key_offsets), self.time_ms[rows], self.arrival_ms[rows], commit
        )

    def followed_by(self, later: Timeline) -> tuple[Ints, Timeline]:
        """Merges two timelines of the same keys. Returns the order of the rows, and the merged timeline.

        The order indexes this timeline's rows followed by those of `later`.
        """
        order, time_ms, arrival_ms = np.empty((3, len(self) + len(later)), np.int64)
        first, second = ((part.key_offsets, part.time_ms, part.arrival_ms) for part in (self, later))
        _interleave(*first, *second, order, time_ms, arrival_ms)
        return order, Timeline(self.key_offsets + later.key_offsets, time_ms, arrival_ms)

    def tie_order(self, columns_of: Callable[[Ints], Sequence[Column]]) -> Ints | None:
        """Returns the row order that breaks ties of key and time, or None if there are no ties.

        Tied rows are sorted by arrival, and then by the columns that `columns_of` returns for them.
        """
        continues = np.zeros(len(self) + 1, np.bool_)
        continues[1:-1] = self.time_ms[1:] == self.time_ms[:-1]
        continues[self.key_offsets] = False
        tied = np.flatnonzero(continues[:-1] | continues[1:])
        if not len(tied):
            return None
        runs = np.cumsum(~continues[tied], dtype=np.int64)
        order = np.arange(len(self))
        order[tied] = tied[
            sort_order([Column.ints(runs), Column.ints(self.arrival_ms[tied]), *columns_of(tied)])
        ]
        return order

    def raise_to_latest(self, latest_ms: OutInts) -> None:
        """Raises each key's `latest_ms` to the time of its last row."""
        keys = np.flatnonzero(self.key_offsets[1:] > self.key_offsets[:-1])
        latest_ms[keys] = np.maximum(latest_ms[keys], self.time_ms[self.key_offsets[keys + 1] - 1])


@kernel
def _interleave(
    offsets: Ints, time_ms: Ints, arrival_ms: Ints,
    later_offsets: Ints, later_time_ms: Ints, later_arrival_ms: Ints,
    order: OutInts, both_time_ms: OutInts, both_arrival_ms: OutInts,
) -> None:  # fmt: skip
    """Merges each key's two sorted runs of rows. Of equal times, the first timeline's row goes first."""
    for key in range(len(offsets) - 1):
        row, end = offsets[key], offsets[key + 1]
        later, later_end = later_offsets[key], later_offsets[key + 1]
        for to in range(index(row + later), index(end + later_end)):
            if later == later_end or (row < end and time_ms[index(row)] <= later_time_ms[index(later)]):
                order[to], both_time_ms[to] = row, time_ms[index(row)]
                both_arrival_ms[to] = arrival_ms[index(row)]
                row += 1
            else:
                order[to], both_time_ms[to] = len(time_ms) + later, later_time_ms[index(later)]
                both_arrival_ms[to] = later_arrival_ms[index(later)]
                later += 1
