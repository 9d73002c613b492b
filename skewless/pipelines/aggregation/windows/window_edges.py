"""Decides where a window starts and ends, and so which rows each request sees.

An event counts for a request at time t if all of these hold:

1. The fresh edge: `time < t`. A table's row also counts at `time == t`.
2. The old edge: `time >= floor((t - length) / step) * step`. The edge snaps back to a step, so that the store
   can merge all events of one step. A window of `all` has no old edge.
3. It had arrived: `arrival <= t`.
4. If the request is pinned to a commit, it was committed: `commit <= pin`.

`RowTimes.spans` applies these rules, for backfill and serving alike. With a window of 100 and a step of 10,
an event at time 25 counts for requests from 26 to 129:

>>> event = RowTimes(np.array([0, 1]), time_ms=np.array([25]), arrival_ms=np.array([25]))
>>> queries = Queries(np.array([0, 4]), time_ms=np.array([25, 26, 129, 130]))
>>> (spans,) = event.spans(queries, WindowEdges([(Window(100, step_ms=10),)], EVENT_LAG_MS))
>>> spans.counts.tolist()
[0, 1, 1, 0]
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from skewless.pipelines.aggregation.windows.sweep import Spans
from skewless.pipelines.jit import Bools, IntMatrix, Ints, OutIntMatrix, OutInts, index, kernel
from skewless.pipelines.specs import Window

EVENT_LAG_MS = 1
"""A request does not see an event of its own millisecond, which could be that request's outcome."""

TABLE_LAG_MS = 0
"""A request does see a table's row of its own millisecond."""

NEVER = 2**63 - 1
"""A time that is later than every request."""

Extent = tuple[Window, ...]
"""The intersection of some windows that have old edges. The empty extent is all of time.

It is usually one window. A decayed aggregate adds a second, beyond which it ignores events.
"""


@dataclass(frozen=True)
class Queries:
    """The times of some requests, sorted by key and then by time.

    Key k has the requests `key_offsets[k]:key_offsets[k + 1]`. `pins` has the last commit that each may see,
    and must not decrease within a key.
    """

    key_offsets: Ints
    time_ms: Ints
    pins: Ints | None = None

    @staticmethod
    def one_per_key(keys: int, time_ms: int | Ints) -> Queries:
        return Queries(np.arange(keys + 1), np.full(keys, time_ms))


class WindowEdges:
    """The edges of some extents, laid out for the kernels. A row counts from `lag_ms` after its time.

    An edge is a pair of a step and a delay: a row crosses it that long after the start of its step. No row
    ever crosses an edge whose step is 0.

    Attributes:
        all: The fresh edge, then each distinct old edge.
        finite: The old edges that rows do cross.
        of_extents: For each extent, the positions of its old edges in `all`.
    """

    def __init__(self, extents: Iterable[Extent], lag_ms: int) -> None:
        old_edges = [[(w.step_ms, _lifetime_ms(w)) for w in extent] or [(0, 0)] for extent in extents]
        distinct = list(dict.fromkeys(chain(*old_edges)))
        self.lag_ms = lag_ms
        self.all = np.array([(1, lag_ms), *distinct], np.int64)
        self.finite = np.array([edge for edge in distinct if edge[0]], np.int64).reshape(-1, 2)
        self.of_extents = [[1 + distinct.index(edge) for edge in own] for own in old_edges]


@dataclass(frozen=True, eq=False)
class RowTimes:
    """When some rows happened, arrived and were committed, sorted by key and then by event time.

    Key k has the rows `key_offsets[k]:key_offsets[k + 1]`. Keys are numbered as in the `Queries`.
    """

    key_offsets: Ints
    time_ms: Ints
    arrival_ms: Ints
    commit: Ints | None = None

    def __len__(self) -> int:
        return len(self.time_ms)

    def spans(self, queries: Queries, edges: WindowEdges) -> list[Spans]:
        """Returns, for each extent of `edges`, which queries each row counts for."""
        firsts = np.empty((len(edges.all), len(self.time_ms)), np.int64)
        _first_after(self.key_offsets, self.time_ms, queries.key_offsets, queries.time_ms, edges.all, firsts)
        seen_at = firsts[0]
        if self.arrival_ms is not self.time_ms:
            _postpone(self.key_offsets, self.arrival_ms, queries.key_offsets, queries.time_ms, seen_at)
        if queries.pins is not None and self.commit is not None:
            _postpone(self.key_offsets, self.commit, queries.key_offsets, queries.pins, seen_at)
        return [
            Spans(seen_at, firsts[own[0]] if len(own) == 1 else firsts[own].min(0), len(queries.time_ms))
            for own in edges.of_extents
        ]

    def visible(self, now_ms: int, lag_ms: int) -> Bools:
        """Returns a mask of the rows that every request from `now_ms` on sees, until they expire."""
        return (self.time_ms + lag_ms <= now_ms) & (self.arrival_ms <= now_ms)

    def expiries_ms(self, extents: Sequence[Extent], now_ms: int) -> IntMatrix:
        """Returns the time at which each row leaves each extent, or `now_ms` if it has left already."""
        expiries_ms = np.full((len(extents), len(self)), NEVER)
        for extent, own in zip(extents, expiries_ms, strict=True):
            for window in extent:
                _lower_to_expiry(self.time_ms, window.step_ms, _lifetime_ms(window), now_ms, own)
        return expiries_ms

    def lower_to_next_change(self, queries: Queries, edges: WindowEdges, until_ms: OutInts) -> None:
        """Lowers each key's `until_ms` to the next time at which one of its rows enters or leaves a window.

        There must be one query for each key. A cached result stays valid until that time.
        """
        times = self.key_offsets, self.time_ms, self.arrival_ms
        _next_change(*times, edges.lag_ms, edges.finite, queries.time_ms, until_ms)


def _lifetime_ms(window: Window) -> int:
    """Returns how long after the start of its step a row leaves the window."""
    assert window.length_ms is not None
    return window.step_ms + window.length_ms


@kernel
def _lower_to_expiry(time_ms: Ints, step_ms: int, lifetime_ms: int, now_ms: int, expiry_ms: OutInts) -> None:
    for row in range(len(time_ms)):
        if time_ms[row] + lifetime_ms <= now_ms:  # Saves a division for most rows of a short window.
            expiry_ms[row] = now_ms
        else:
            expiry_ms[row] = min(expiry_ms[row], max(time_ms[row] // step_ms * step_ms + lifetime_ms, now_ms))


@kernel
def _next_change(
    key_offsets: Ints,
    time_ms: Ints,
    arrival_ms: Ints,
    lag_ms: int,
    lifetimes: IntMatrix,
    now_ms: Ints,
    until_ms: OutInts,
) -> None:
    for key in range(len(until_ms)):
        for row in range(key_offsets[key], key_offsets[key + 1]):
            visible_ms = max(time_ms[row] + lag_ms, arrival_ms[row])
            if visible_ms > now_ms[key]:
                until_ms[key] = min(until_ms[key], visible_ms)
        for window in range(len(lifetimes)):
            step_ms, lifetime_ms = lifetimes[window, 0], lifetimes[window, 1]
            oldest_ms = ((now_ms[key] - lifetime_ms) // step_ms + 1) * step_ms
            for row in range(key_offsets[key], key_offsets[key + 1]):
                if time_ms[row] >= oldest_ms:
                    until_ms[key] = min(until_ms[key], time_ms[row] // step_ms * step_ms + lifetime_ms)
                    break


@kernel
def _first_after(
    key_offsets: Ints, time_ms: Ints, query_offsets: Ints, query_ms: Ints,
    edges: IntMatrix, firsts: OutIntMatrix,
) -> None:  # fmt: skip
    """Finds, for each edge and row, the first query of the row's key by which the row has crossed the edge.

    For each query, `crossed_before_ms` is the event time before which rows have crossed.
    """
    crossed_before_ms = np.empty(len(query_ms), np.int64)
    for edge in range(len(edges)):
        step_ms, delay_ms, first = edges[edge, 0], edges[edge, 1], firsts[edge]
        for i in range(len(query_ms)):
            edge_ms = query_ms[i] - delay_ms if step_ms else -NEVER
            crossed_before_ms[i] = (edge_ms // step_ms * step_ms if step_ms > 1 else edge_ms) + step_ms
        for key in range(len(key_offsets) - 1):
            row, end = key_offsets[key], key_offsets[key + 1]
            query, stop = query_offsets[key], query_offsets[key + 1]
            # This merges two sorted lists, with no branch to mispredict. Each step must wait for the last,
            # so a second merge runs backwards from the far ends at the same time to keep the CPU busy.
            while (row + 1 < end) & (query < stop):
                first[index(row)], first[index(end - 1)] = query, stop
                is_passed = time_ms[index(row)] < crossed_before_ms[index(query)]
                is_sooner = time_ms[index(end - 1)] < crossed_before_ms[index(stop - 1)]
                row, query = row + is_passed, query + (not is_passed)
                end, stop = end - (not is_sooner), stop - is_sooner
            while (row < end) & (query < stop):
                first[index(row)] = query
                is_passed = time_ms[index(row)] < crossed_before_ms[index(query)]
                row, query = row + is_passed, query + (not is_passed)
            for rest in range(row, end):
                first[index(rest)] = stop


@kernel
def _postpone(key_offsets: Ints, marks: Ints, query_offsets: Ints, query_marks: Ints, first: OutInts) -> None:
    """Moves each row's `first` query on to the first one whose mark is at least the row's own.

    The marks are either arrivals and request times, or commits and pins.
    """
    for key in range(len(key_offsets) - 1):
        stop = query_offsets[key + 1]
        for row in range(index(key_offsets[key]), index(key_offsets[key + 1])):
            low, high = first[row], stop
            if low < high and query_marks[index(low)] < marks[row]:
                while low < high:
                    middle = (low + high) >> 1
                    if query_marks[index(middle)] < marks[row]:
                        low = middle + 1
                    else:
                        high = middle
                first[row] = low
