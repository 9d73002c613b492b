"""Rows and requests, each sorted by key and then by time, and the time rules between them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from skewless.pipelines.column import Column, owner_rows
from skewless.pipelines.grouping import group_rows
from skewless.pipelines.kernel import Bools, IntMatrix, Ints, OutInts, kernel
from skewless.pipelines.machine import index
from skewless.pipelines.ordering import is_sorted, sort_order, stable_order
from skewless.pipelines.specs import Window

NEVER = 2**63 - 1
_LOOK_AHEAD = 4

Extent = tuple[Window, ...]
"""The time that all of these windows cover. Each has an old end, so the empty extent is all of time."""


def by_key_and_time(codes: Ints, count: int, time_ms: Ints) -> tuple[Ints, Ints]:
    """The rows that have a key, sorted by it and then by time, and where each key's rows start."""
    return group_rows(codes, count, None if is_sorted(time_ms) else stable_order(time_ms))


@dataclass(frozen=True)
class Queries:
    """Requests' times. Within a key neither they nor the `pins`, the last commits to be seen, ever fall."""

    key_offsets: Ints
    time_ms: Ints
    pins: Ints | None = None

    @staticmethod
    def one_per_key(keys: int, time_ms: int | Ints) -> Queries:
        return Queries(np.arange(keys + 1), np.full(keys, time_ms))


@dataclass(frozen=True, eq=False)
class Timeline:
    """When a source's rows happened and arrived. Its keys are numbered as those of the queries are."""

    key_offsets: Ints
    time_ms: Ints
    arrival_ms: Ints
    commit: Ints | None = None

    def __len__(self) -> int:
        return len(self.time_ms)

    @property
    def keys(self) -> Ints:
        return owner_rows(self.key_offsets)

    def take(self, rows: Ints) -> Timeline:
        """`rows` may repeat or skip, but must stay in order of key and time."""
        commit = None if self.commit is None else self.commit[rows]
        return Timeline(
            rows.searchsorted(self.key_offsets), self.time_ms[rows], self.arrival_ms[rows], commit
        )

    def followed_by(self, later: Timeline) -> tuple[Ints, Timeline]:
        """Both timelines as one, and the order of their rows, end to end, that gives it."""
        time_ms = np.concatenate([self.time_ms, later.time_ms])
        keys = np.concatenate([self.keys, later.keys])
        order, key_offsets = by_key_and_time(keys, len(self.key_offsets) - 1, time_ms)
        arrival_ms = np.concatenate([self.arrival_ms, later.arrival_ms])
        return order, Timeline(key_offsets, time_ms[order], arrival_ms[order])

    def tie_order(self, columns_of: Callable[[Ints], Sequence[Column]]) -> Ints | None:
        """The order that sorts rows of one key and time by arrival, then by the given rows' columns.

        None if there are no such rows.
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

    def settled(self, now_ms: int, lag_ms: int) -> Bools:
        """The rows that every request from `now_ms` on sees, until they expire."""
        return (self.time_ms + lag_ms <= now_ms) & (self.arrival_ms <= now_ms)

    def seen_at(self, queries: Queries, lag_ms: int) -> Ints:
        """For each row, the first query of its key to see it, which is at least `lag_ms` after its time."""
        if self.arrival_ms is self.time_ms:
            first = self._first_query(self.time_ms, queries, queries.time_ms, 1, lag_ms)
        else:
            visible_ms = np.maximum(self.time_ms + lag_ms, self.arrival_ms)
            first = self._first_query(visible_ms, queries, queries.time_ms, 1, 0)
        if queries.pins is None or self.commit is None:
            return first
        return np.maximum(first, self._first_query(self.commit, queries, queries.pins, 1, 0))

    def gone_at(self, queries: Queries, extent: Extent) -> Ints:
        """For each row, the first query of its key that it is too old for, or else the next key's first."""
        ends = [
            self._first_query(self.time_ms, queries, queries.time_ms, window.step_ms, _lifetime_ms(window))
            for window in extent
        ]
        if not ends:
            return queries.key_offsets[1:].repeat(self.key_offsets[1:] - self.key_offsets[:-1])
        return ends[0] if len(ends) == 1 else np.minimum.reduce(ends)

    def expiry_ms(self, extent: Extent) -> Ints:
        """For each row, the first request time that it is too old for."""
        expiry = np.full(len(self), NEVER)
        for window in extent:
            np.minimum(
                expiry, self.time_ms // window.step_ms * window.step_ms + _lifetime_ms(window), out=expiry
            )
        return expiry

    def lower_to_next_change(
        self, queries: Queries, lag_ms: int, lifetimes: IntMatrix, until_ms: OutInts
    ) -> None:
        """With one query a key, brings `until_ms` down to when a row next comes into sight or expires."""
        _next_change(
            self.key_offsets, self.time_ms, self.arrival_ms, lag_ms, lifetimes, queries.time_ms, until_ms
        )

    def _first_query(self, marks: Ints, queries: Queries, query_marks: Ints, step: int, delay: int) -> Ints:
        first = np.empty(len(marks), np.int64)
        _first_reaching(self.key_offsets, marks, queries.key_offsets, query_marks, step, delay, first)
        return first


def _lifetime_ms(window: Window) -> int:
    """How long after the start of its step a row leaves the window."""
    assert window.length_ms is not None
    return window.step_ms + window.length_ms


def lifetimes_of(extents: Iterable[Extent]) -> IntMatrix:
    """The step and the lifetime of each window."""
    pairs = {(window.step_ms, _lifetime_ms(window)) for extent in extents for window in extent}
    return np.array(sorted(pairs), np.int64).reshape(-1, 2)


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
def _first_reaching(
    key_offsets: Ints,
    marks: Ints,
    query_offsets: Ints,
    query_marks: Ints,
    step: int,
    delay: int,
    first: OutInts,
) -> None:
    """For each row, the first query of its key whose mark is at least `marks // step * step + delay`."""
    floor = 0
    for key in range(len(key_offsets) - 1):
        query = start = query_offsets[key]
        stop = query_offsets[key + 1]
        for row in range(index(key_offsets[key]), index(key_offsets[key + 1])):
            if start == stop:
                first[row] = stop
                continue
            if step == 1:
                floor = marks[row]
            elif not floor <= marks[row] < floor + step:
                floor = marks[row] // step * step
            needed = floor + delay
            # It is nearly always the last row's query or one of the next few, which are counted with no
            # branch to mispredict. A late row's may be anywhere.
            low, high = start, query
            if (query == start) | (query_marks[index(max(query - 1, 0))] < needed):
                ahead = 0
                for i in range(_LOOK_AHEAD):
                    ahead += (query + i < stop) & (query_marks[index(min(query + i, stop - 1))] < needed)
                low, high = query + ahead, stop if ahead == _LOOK_AHEAD else 0
            while low < high:
                middle = (low + high) >> 1
                if query_marks[middle] < needed:
                    low = middle + 1
                else:
                    high = middle
            first[row] = query = low
