"""Keeps the store level with the archive. Commits become visible whole, and in order."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from operator import itemgetter

from skewless.errors import StoreUnavailable
from skewless.files import LockBusy
from skewless.online.commit_log import LOCK_WAIT_S, Archive, in_chunks
from skewless.online.ingest.progress import CommitProgress, horizon_after, snapshot_after
from skewless.online.ingest.replica_writes import ReplicaWrite
from skewless.online.ingest.state_catalog import StateCatalog, merge_commits
from skewless.online.state import StateClock
from skewless.online.stores import (
    PRIMARY_HUNG,
    SLICE_KEYS,
    UNDO_PREFIX,
    Entry,
    Head,
    Heartbeat,
    Store,
    StoreSnapshot,
    StoreView,
    UndoReader,
    invalidation_entries,
    replaced_entries,
    undo_entries,
)
from skewless.pipelines.formats.state_folder import layout

_KEYS_PER_WRITE = 50 * SLICE_KEYS
_MOST_UNPACED_KEYS = 100
_POLL_S = 0.001
_TURN_S = 0.007  # Time for a request to end, and for the next to begin and end.
_IDLE_LOOK_S = 0.2  # With no commit to fetch, a look can still find the holder gone, or Redis restarted.


class Applier:
    """`standing` is the store's latest that was seen. `pause` is called between the slices of long work."""

    def __init__(
        self,
        store: Store,
        archive: Archive,
        catalog: StateCatalog,
        view: StoreView,
        clock: StateClock,
        pause: Callable[[], None],
    ) -> None:
        self.store, self.archive, self.catalog, self.pause = store, archive, catalog, pause
        self.view, self._handover = view, archive.lock.path.with_name(layout.HANDOVER)
        self._clock = clock
        self._heartbeat = Heartbeat(archive.lock.path.with_name(layout.LEASE))
        self._is_failing = False
        self._level_at = self._looked_at = time.monotonic()
        self._seeing = threading.Lock()
        self.snapshot = StoreSnapshot.of(store)

    @property
    def staleness_ms(self) -> int:
        """How long ago the store, as this process reads it, was last known to hold every commit."""
        return int((time.monotonic() - self._level_at) * 1000)

    @contextmanager
    def level(self, wait_s: float = LOCK_WAIT_S) -> Iterator[StoreSnapshot]:
        """Holds the archive's lock, with the store holding every commit. A follower waits for the holder."""
        deadline = time.monotonic() + wait_s
        while True:
            with self.archive.locked(wait_s):
                if (snapshot := self.catch_up()).head.commit == self.archive.last_commit:
                    yield snapshot
                    return
            self.wait_for(self.archive.last_commit, deadline - time.monotonic())

    def wait_for(self, commit: int, wait_s: float) -> None:
        """Without the lock. Returns once a follower has the commit, or has become the holder."""
        deadline = time.monotonic() + wait_s
        while self.look().head.commit < commit and self.store.role == "follower":
            if time.monotonic() > deadline:
                raise StoreUnavailable(f"the process that holds the store has not applied commit {commit}")
            if self.view.is_stalled and wait_s < math.inf:
                raise StoreUnavailable(PRIMARY_HUNG)
            time.sleep(_POLL_S)

    def follow(self) -> bool:
        """One round of keeping up with other processes. Whether there was anything new."""
        try:
            has_moved, self._is_failing = self._follow(), False
            return has_moved
        except Exception:
            self._is_failing = True
            raise
        finally:
            self.view.is_stalled = self._is_stalled()

    def beat(self) -> None:
        """The holder shows the others that it is alive, unless it is failing to apply their commits."""
        if self.store.role == "holder" and not self._is_failing:
            self._heartbeat.beat()

    def _is_stalled(self) -> bool:
        head = self.snapshot.head
        is_behind = self.store.role != "shared" and head.commit < self.archive.announced()
        return is_behind and self._heartbeat.has_hung(head, self._level_at)

    def _follow(self) -> bool:
        started, announced, before = time.monotonic(), self.archive.announced(), self.snapshot.head
        head, is_idle = before, started - self._looked_at > _IDLE_LOOK_S
        if announced > before.commit or is_idle:
            head = self.look().head
            self._looked_at = started if head.commit >= announced else 0.0
        if head.commit >= announced:
            self._level_at = started
        # Only the lock tells of a commit whose writer failed to announce it.
        if (head.commit < announced or is_idle) and self.store.role != "follower":
            with suppress(LockBusy), self.archive.locked(wait_s=10 * _POLL_S):
                self.catch_up()
        return self.snapshot.head != before

    def look(self) -> StoreSnapshot:
        self.store.refresh()
        return self._saw(StoreSnapshot.of(self.store))

    def catch_up(self, chunk_rows: int | None = None) -> StoreSnapshot:
        """Under the lock. Merges about `chunk_rows` rows at a time. A follower can only look."""
        snapshot = self.look()
        self.archive.require(snapshot.head.commit)
        if self.store.role != "follower":
            handed = ReplicaWrite.take(self._handover) if self.store.role == "holder" else None
            if snapshot.head.commit < self.archive.last_commit:
                snapshot = self._replay(snapshot, handed, chunk_rows)
        return snapshot

    def apply(
        self, before: Head, entries: Iterable[Entry], after: StoreSnapshot, paced: bool = False
    ) -> StoreSnapshot:
        """Under the lock. Fails, with nothing made visible, unless the store is still at `before`.

        A follower hands the entries to the holder, and the store stands where it did. A write that is `paced`
        lets requests run between its steps.
        """
        if self.store.role == "follower":
            in_order = sorted(entries, key=itemgetter(0))  # RocksDB inserts them faster so.
            ReplicaWrite(before, after.head, in_order).write(self._handover)
            return self.snapshot
        rest, closing = iter(entries), [after.ledger.entry(), after.head.entry()]
        first = list(islice(rest, _KEYS_PER_WRITE))
        if len(first) < _KEYS_PER_WRITE and not before.loading:
            written = first + invalidation_entries(before, after.head, first) + closing
            self.store.write(self._paced(written) if paced else written, before.expected())
            if paced:
                self._give_way()
            return self._saw(after)
        self.store.write(closing, self._load(before, chain(first, rest)).expected())
        self._saw(after)
        for keys in self.store.scan(UNDO_PREFIX):
            self.store.write(((key, b"") for key in keys), after.head.expected())
            self.pause()
        return after

    def _replay(
        self, snapshot: StoreSnapshot, handed: ReplicaWrite | None, chunk_rows: int | None
    ) -> StoreSnapshot:
        """Applies the archive's commits in chunks. A chunk that ends within a bulk load is written unseen."""
        head, now_ms = self._roll_back(snapshot.head), self._clock.shared_ms()
        states, unseen = self.catalog.of_manifest(snapshot.manifest), list[CommitProgress]()
        for commits in in_chunks(self.archive.commits(after=head.commit), chunk_rows):
            unseen += [CommitProgress.of_commit(commit, now_ms) for commit in commits]
            horizon_ms, last = horizon_after(head.horizon_ms, unseen), commits[-1]
            entries: Iterable[Entry] = merge_commits(states, self.store, commits, horizon_ms)
            if last.note.more:
                head = self._load(head, iter(entries))
                continue
            paced = False
            if handed is not None and (handed.before, handed.after.commit) == (head, last.number):
                entries, horizon_ms = handed.entries, handed.after.horizon_ms
                paced = len(handed.entries) > _MOST_UNPACED_KEYS
            after = snapshot_after(snapshot, unseen, last.number, horizon_ms, now_ms)
            snapshot = self.apply(head, entries, after, paced)
            head, unseen = snapshot.head, []
        return snapshot

    def _paced(self, entries: list[Entry]) -> Iterator[Entry]:
        """Reading a handover, filling a batch and writing it each hold the GIL. No request need meet two."""
        self._give_way()
        yield from entries
        self._give_way()

    def _give_way(self) -> None:
        if time.monotonic() - self.view.read_at < 3 * _TURN_S:
            time.sleep(_TURN_S)

    def _load(self, head: Head, entries: Iterator[Entry]) -> Head:
        """Writes the entries unseen. Gives the head that the store then has."""
        before = UndoReader(self.store, head) if head.loading else self.store
        while written := list(islice(entries, SLICE_KEYS)):
            head = self._write_slice(head, written + undo_entries(before, head, [key for key, _ in written]))
        return head

    def _roll_back(self, head: Head) -> Head:
        """Puts back the values that a load replaced before it was cut short, so that it can start again."""
        for entries in replaced_entries(self.store, head) if head.loading else ():
            head = self._write_slice(head, entries)
        return head

    def _write_slice(self, head: Head, entries: list[Entry]) -> Head:
        after = head._replace(loading=head.loading + 1)
        self.store.write([*entries, after.entry()], head.expected())
        self._saw(self.snapshot._replace(head=after))
        self.pause()
        return after

    def _saw(self, snapshot: StoreSnapshot) -> StoreSnapshot:
        with self._seeing:
            if snapshot.head.commit >= self.snapshot.head.commit:
                self.snapshot = snapshot
        self.view.saw(snapshot.head)
        return snapshot
