"""Fetches one level of a request's stored features, in a single round trip to the store."""

import threading
from collections.abc import Callable, Sequence
from itertools import chain, islice

from skewless.online.ingest import GroupState
from skewless.online.serving.row_cache import Probe, RowCache
from skewless.online.stores import HEAD_KEY, Head, StoreReader, StoreView
from skewless.pipelines.aggregation.groups import GroupValues
from skewless.pipelines.columns import BOOL, Column, Packer, join_bytes, split_bytes
from skewless.pipelines.execution import KeyedRead
from skewless.pipelines.specs import GroupRead, Scene

HeadCheck = Callable[[Head], None]
"""Raises if values as of that head cannot be served."""


class ConcurrentCommit(Exception):
    """A commit landed between two reads of one request, which must therefore start again."""


class DirectReads:
    """Reads every key from the store, and finishes its features."""

    def __init__(self, scene: Scene, store: StoreReader) -> None:
        self._store = store
        self._groups = {read.group.name: GroupState(read.group) for read in scene.reads}

    def read(self, reads: Sequence[KeyedRead], time_ms: int, check_head: HeadCheck) -> list[GroupValues]:
        head, states = self._fetch([split_bytes(self._keys(keyed)) for keyed in reads])
        check_head(head)
        return [self._finish(keyed.read, part, time_ms) for keyed, part in zip(reads, states, strict=True)]

    def _keys(self, keyed: KeyedRead) -> Column:
        return self._groups[keyed.read.group.name].keyspace.packed(keyed.keys)

    def _fetch(self, keys: list[list[bytes]]) -> tuple[Head, list[list[bytes | None]]]:
        values = iter(self._store.get([HEAD_KEY, *chain(*keys)]))
        return Head.decode(next(values)), [list(islice(values, len(part))) for part in keys]

    def _finish(self, read: GroupRead, states: list[bytes | None], time_ms: int) -> GroupValues:
        return self._groups[read.group.name].engine.read_states(join_bytes(states), time_ms, read.features)


class CachedReads(DirectReads):
    """Reads from the store only the keys that the row caches lack.

    The caches are always as of `_head`, and a read counts only if the store is still at that head afterwards.
    That costs an extra read of the head, so this suits only the embedded store.
    """

    def __init__(self, scene: Scene, view: StoreView, budget_bytes: int) -> None:
        super().__init__(scene, view)
        self._view = view
        self._caches = {read.group.name: RowCache(budget_bytes // len(scene.reads)) for read in scene.reads}
        self._rows = {
            read.group.name: Packer([BOOL, *(read.group.features[name].type for name in read.features)])
            for read in scene.reads
        }
        self._head = Head()
        self._lock = threading.Lock()

    def read(self, reads: Sequence[KeyedRead], time_ms: int, check_head: HeadCheck) -> list[GroupValues]:
        keys = list(map(self._keys, reads))
        with self._lock:
            head = self._caught_up()
            probes = [
                self._caches[r.read.group.name].probe(k, time_ms) for r, k in zip(reads, keys, strict=True)
            ]
        check_head(head)
        if not any(len(probe.missing) for probe in probes):
            return [self._unpacked(r.read, probe.rows, {}) for r, probe in zip(reads, probes, strict=True)]
        keys = [part.take(probe.missing) for part, probe in zip(keys, probes, strict=True)]
        later_head, states = self._fetch(list(map(split_bytes, keys)))
        if later_head != head:
            raise ConcurrentCommit
        return [
            self._completed(keyed.read, probe, missing, found, time_ms, head)
            for keyed, probe, missing, found in zip(reads, probes, keys, states, strict=True)
        ]

    def _caught_up(self) -> Head:
        """Reads the head, and drops the cached rows of the keys that have been written since the last."""
        head = self._view.read_head()
        if head != self._head:
            keys = self._view.changed_keys(self._head, head)
            for cache in self._caches.values():
                if keys is None:
                    cache.clear()
                else:
                    cache.forget(keys)
            self._head = head
        return head

    def _completed(
        self,
        read: GroupRead,
        probe: Probe,
        keys: Column,
        states: list[bytes | None],
        time_ms: int,
        head: Head,
    ) -> GroupValues:
        """Finishes and caches the rows that the probe missed, and returns the features of every key."""
        if not states:
            return self._unpacked(read, probe.rows, {})
        fresh = self._finish(read, states, time_ms)
        features = map(fresh.features.__getitem__, read.features)
        rows = self._rows[read.group.name].pack([Column.bools(fresh.hits), *features])
        assert fresh.until_ms is not None
        with self._lock:
            # A value past its cap has to be counted each time it is served.
            if head == self._head and not fresh.capped:
                self._caches[read.group.name].keep(keys, rows, time_ms, fresh.until_ms)
        return (
            fresh
            if len(rows) == len(probe.rows)
            else self._unpacked(read, probe.with_rows(rows), fresh.capped)
        )

    def _unpacked(self, read: GroupRead, rows: Column, capped: dict[str, int]) -> GroupValues:
        hits, *features = self._rows[read.group.name].unpack(rows)
        return GroupValues(dict(zip(read.features, features, strict=True)), hits.values != 0, capped)
