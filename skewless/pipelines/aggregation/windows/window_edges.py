"""Rows and requests, each sorted by key and then by time, and the time rules between them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from skewless.pipelines.aggregation.windows.sweep import Spans
from skewless.pipelines.columns import Column, group_rows, is_sorted, owner_rows, sort_order, stable_order
from skewless.pipelines.jit import Bools, IntMatrix, Ints, OutIntMatrix, OutInts, index, kernel
from skewless.pipelines.specs import Window

NEVER = 2**63 - 1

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


class WindowEdges:
    """When rows count: from `lag_ms` after their time, until they leave each of some extents.

    `delays` has pairs of a step and a delay: first the lag's, then those in each extent's `rows`. A step of 0
    is a delay without end.
    """

    def __init__(self, extents: Iterable[Extent], lag_ms: int) -> None:
        pairs = [[(w.step_ms, _lifetime_ms(w)) for w in extent] or [(0, 0)] for extent in extents]
        distinct = list(dict.fromkeys(chain(*pairs)))
        self.delays = np.array([(1, lag_ms), *distinct], np.int64)
        self.rows = [[1 + distinct.index(pair) for pair in own] for own in pairs]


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
        order, time_ms, arrival_ms = np.empty((3, len(self) + len(later)), np.int64)
        first, second = ((part.key_offsets, part.time_ms, part.arrival_ms) for part in (self, later))
        _interleave(*first, *second, order, time_ms, arrival_ms)
        return order, Timeline(self.key_offsets + later.key_offsets, time_ms, arrival_ms)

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

    def spans(self, queries: Queries, reach: WindowEdges) -> list[Spans]:
        """One for each of the extents."""
        firsts = np.empty((len(reach.delays), len(self.time_ms)), np.int64)
        _first_after(
            self.key_offsets, self.time_ms, queries.key_offsets, queries.time_ms, reach.delays, firsts
        )
        seen_at = firsts[0]
        if self.arrival_ms is not self.time_ms:
            _postpone(self.key_offsets, self.arrival_ms, queries.key_offsets, queries.time_ms, seen_at)
        if queries.pins is not None and self.commit is not None:
            _postpone(self.key_offsets, self.commit, queries.key_offsets, queries.pins, seen_at)
        return [
            Spans(seen_at, firsts[own[0]] if len(own) == 1 else firsts[own].min(0), len(queries.time_ms))
            for own in reach.rows
        ]

    def raise_to_latest(self, latest_ms: OutInts) -> None:
        """Brings each key's `latest_ms` up to the time of its last row."""
        keys = np.flatnonzero(self.key_offsets[1:] > self.key_offsets[:-1])
        latest_ms[keys] = np.maximum(latest_ms[keys], self.time_ms[self.key_offsets[keys + 1] - 1])

    def expiries_ms(self, extents: Sequence[Extent], now_ms: int) -> IntMatrix:
        """For each extent and row, the first request time from `now_ms` on that the row is too old for."""
        expiries_ms = np.full((len(extents), len(self)), NEVER)
        for extent, own in zip(extents, expiries_ms, strict=True):
            for window in extent:
                _lower_to_expiry(self.time_ms, window.step_ms, _lifetime_ms(window), now_ms, own)
        return expiries_ms

    def lower_to_next_change(
        self, queries: Queries, lag_ms: int, lifetimes: IntMatrix, until_ms: OutInts
    ) -> None:
        """With one query a key, brings `until_ms` down to when a row next comes into sight or expires."""
        _next_change(
            self.key_offsets, self.time_ms, self.arrival_ms, lag_ms, lifetimes, queries.time_ms, until_ms
        )


def _lifetime_ms(window: Window) -> int:
    """How long after the start of its step a row leaves the window."""
    assert window.length_ms is not None
    return window.step_ms + window.length_ms


def lifetimes_of(extents: Iterable[Extent]) -> IntMatrix:
    """The step and the lifetime of each window."""
    pairs = {(window.step_ms, _lifetime_ms(window)) for extent in extents for window in extent}
    return np.array(sorted(pairs), np.int64).reshape(-1, 2)


@kernel
def _lower_to_expiry(time_ms: Ints, step_ms: int, lifetime_ms: int, now_ms: int, expiry_ms: OutInts) -> None:
    for row in range(len(time_ms)):
        if time_ms[row] + lifetime_ms <= now_ms:  # Spares most rows of a short window the division.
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
    delays: IntMatrix, firsts: OutIntMatrix,
) -> None:  # fmt: skip
    """For each step and delay, and each row: its key's first query that long after the start of its step."""
    horizons_ms = np.empty(len(query_ms), np.int64)
    for pair in range(len(delays)):
        step_ms, delay_ms, first = delays[pair, 0], delays[pair, 1], firsts[pair]
        for i in range(len(query_ms)):
            reach_ms = query_ms[i] - delay_ms if step_ms else -NEVER
            horizons_ms[i] = (reach_ms // step_ms * step_ms if step_ms > 1 else reach_ms) + step_ms
        for key in range(len(key_offsets) - 1):
            row, end = key_offsets[key], key_offsets[key + 1]
            query, stop = query_offsets[key], query_offsets[key + 1]
            # A merge of two sorted lists, with no branch to mispredict. Each step waits for the one before
            # it, so a second merge runs back from the far ends meanwhile.
            while (row + 1 < end) & (query < stop):
                first[index(row)], first[index(end - 1)] = query, stop
                is_passed = time_ms[index(row)] < horizons_ms[index(query)]
                is_sooner = time_ms[index(end - 1)] < horizons_ms[index(stop - 1)]
                row, query = row + is_passed, query + (not is_passed)
                end, stop = end - (not is_sooner), stop - is_sooner
            while (row < end) & (query < stop):
                first[index(row)] = query
                is_passed = time_ms[index(row)] < horizons_ms[index(query)]
                row, query = row + is_passed, query + (not is_passed)
            for rest in range(row, end):
                first[index(rest)] = stop


@kernel
def _postpone(key_offsets: Ints, marks: Ints, query_offsets: Ints, query_marks: Ints, first: OutInts) -> None:
    """Moves each row's `first` query on to the first whose mark is at least the row's own."""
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


@kernel
def _interleave(
    offsets: Ints, time_ms: Ints, arrival_ms: Ints,
    later_offsets: Ints, later_time_ms: Ints, later_arrival_ms: Ints,
    order: OutInts, both_time_ms: OutInts, both_arrival_ms: OutInts,
) -> None:  # fmt: skip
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
