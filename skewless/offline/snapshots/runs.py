"""Holds each distinct row once for every unbroken run of snapshots that have it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skewless.offline.engines import Emitted, concat_rows, hash_partitions, scatter, take_rows
from skewless.pipelines.aggregation.windows import by_key_and_time
from skewless.pipelines.columns import BYTES, NO_INTS, Column, Packer, group_codes, key_columns
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Source, SourceRows

RUNS = "runs"
_INDEX_BYTES = 32


class RowRuns(NamedTuple):
    """Packed rows, each of which is in the snapshots numbered from its `first` to its `last`.

    `is_shared` marks a row that has the same key as another row of one of those snapshots.
    """

    packed: Column
    first: Ints
    last: Ints
    is_shared: Bools

    @staticmethod
    def of(packed: Column, numbers: Ints) -> RowRuns:
        """Makes a run of each row, given the number of its snapshot."""
        return RowRuns(packed, numbers, numbers, np.zeros(len(numbers), np.bool_))

    @staticmethod
    def empty() -> RowRuns:
        return RowRuns.of(Column.nulls(BYTES, 0), NO_INTS)

    @property
    def size_bytes(self) -> int:
        return self.packed.variable_bytes + _INDEX_BYTES * len(self.first)

    def merged(self) -> RowRuns:
        """Joins the runs of equal rows that touch or overlap."""
        order, first, _, reach = self._by_code(*group_codes([self.packed]))
        if not len(order):
            return self
        starts = np.flatnonzero(np.append(True, first[1:] > reach[:-1] + 1))
        kept = take_rows(self, order[starts])
        return kept._replace(last=kept.first + reach[np.append(starts[1:], len(order)) - 1] - first[starts])

    def with_shared(self, key: Sequence[Column]) -> RowRuns:
        """Also marks the runs that overlap another run of the same key."""
        order, first, last, reach = self._by_code(*group_codes(key))
        is_shared = self.is_shared.copy()
        is_shared[order[1:]] |= first[1:] <= reach[:-1]
        is_shared[order[:-1]] |= first[1:] <= last[:-1]
        return self._replace(is_shared=is_shared)

    def _by_code(self, codes: Ints, count: int) -> tuple[Ints, Ints, Ints, Ints]:
        """Sorts the runs by code and start, and lays the codes out one after another on a single line.

        Returns the order, each run's first and last place on that line, and the furthest place so far.
        """
        order, _ = by_key_and_time(codes, count, self.first)
        offsets = codes[order] * (int(self.last.max(initial=0)) + 2)
        last = offsets + self.last[order]
        return order, offsets + self.first[order], last, np.maximum.accumulate(last)


class RowCodec:
    """Packs a source's rows into bytes that are equal if the rows are, and routes them by key."""

    def __init__(self, leaf: Source) -> None:
        assert leaf.snapshots is not None
        self.leaf, self.keys, self.expires = leaf, leaf.snapshots.keys, leaf.snapshots.expires
        self._names = sorted(leaf.columns.keys() - set(leaf.snapshots.ignored))
        self._packer = Packer([leaf.types[name] for name in self._names])

    def pack(self, rows: SourceRows, chosen: Ints) -> Column:
        return self._packer.pack([rows.columns[name] for name in self._names], chosen)

    def unpack(self, packed: Column) -> dict[str, Column]:
        """Returns all of the source's columns. Those that are not compared are null."""
        columns = dict(zip(self._names, self._packer.unpack(packed), strict=True))
        types = self.leaf.types
        return {
            name: columns[name] if name in columns else Column.nulls(types[name], len(packed))
            for name in types
        }

    def key(self, number: int, packed: Column) -> list[Column]:
        """Returns the columns of one of the `keys`. If no group reads the source, the row is its own key."""
        return key_columns(self.keys[number], self.unpack(packed), len(packed)) if self.keys else [packed]

    def partitions(self, number: int, packed: Column, partitions: int) -> Ints:
        """Returns each row's partition by one of the `keys`, so that equal rows share one too."""
        if partitions == 1:
            return np.zeros(len(packed), np.int64)
        return hash_partitions(self.key(number, packed), partitions)


class SnapshotsSeen(NamedTuple):
    """A task's note of the numbers of the snapshots in which `where` kept a row."""

    numbers: list[int]


class RunCollector:
    """Merges the rows that one task reads into runs, and sends those on when they outgrow `limit_bytes`.

    Rows whose time is not one of `time_ms`, the times of the snapshots, are dropped.
    """

    def __init__(self, leaf: Source, time_ms: Ints, partitions: int, limit_bytes: int) -> None:
        self.leaf, self._codec, self._time_ms = leaf, RowCodec(leaf), time_ms
        self._partitions, self._limit_bytes = partitions, limit_bytes
        self._held, self._unmerged = RowRuns.empty(), list[RowRuns]()
        self._unmerged_bytes = 0

    def send(self, _: int, rows: SourceRows) -> Emitted:
        numbers = self._time_ms.searchsorted(rows.time_ms)
        chosen = np.flatnonzero(np.append(self._time_ms, np.iinfo(np.int64).max)[numbers] == rows.time_ms)
        self._unmerged.append(runs := RowRuns.of(self._codec.pack(rows, chosen), numbers[chosen]))
        self._unmerged_bytes += runs.size_bytes
        yield SnapshotsSeen(np.flatnonzero(np.bincount(runs.first)).tolist())
        if self._unmerged_bytes >= self._held.size_bytes:  # Merging no sooner keeps the total work linear.
            self._merge()
            if self._held.size_bytes > self._limit_bytes:
                yield from self.flush()

    def flush(self) -> Emitted:
        """Sends on all the runs that it holds."""
        self._merge()
        runs, self._held = self._held, RowRuns.empty()
        return scatter(runs, self._codec.partitions(0, runs.packed, self._partitions), RUNS)

    def _merge(self) -> None:
        if self._unmerged:
            parts, self._unmerged, self._unmerged_bytes = [self._held, *self._unmerged], [], 0
            self._held = concat_rows(parts).merged()
