"""Applies commits to the store, which makes them visible to requests: whole, and in the archive's order.

This is step 5 of the protocol in `commit.py`. `Applier.apply` writes values that a writer has merged.
`Applier.catch_up` applies every commit that the store lacks, such as a replica's or one from before a crash.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from operator import itemgetter

from skewless.errors import StateError, StoreUnavailable
from skewless.online.commit_log import LOCK_WAIT_S, Archive, in_chunks
from skewless.online.ingest.progress import CommitProgress, horizon_after, snapshot_after
from skewless.online.ingest.remerge import corrected_keys
from skewless.online.ingest.replica_writes import ReplicaWrite
from skewless.online.ingest.state_catalog import StateCatalog, merge_commits
from skewless.online.state import StateClock
from skewless.online.stores import (
    HEAD_KEY,
    LOST_DATA,
    PRIMARY_HUNG,
    SLICE_KEYS,
    UNDO_PREFIX,
    Entry,
    Head,
    SlicedWriter,
    Store,
    StoreSnapshot,
    StoreView,
    invalidation_entries,
)
from skewless.pipelines.formats.state_folder import layout

_KEYS_PER_WRITE = 50 * SLICE_KEYS
_MOST_UNPACED_KEYS = 100
_POLL_S = 0.001
_TURN_S = 0.007  # Time for a request to end, and for the next to begin and end.
_logger = logging.getLogger("skewless")


class Applier:
    """Keeps the store caught up with the archive. Threads may share one.

    `snapshot` is the latest that this process has seen of the store. `pause` is called between the slices of
    long work, so that requests get their turn.
    """

    def __init__(
        self,
        store: Store,
        archive: Archive,
        catalog: StateCatalog,
        view: StoreView,
        clock: StateClock,
        pause: Callable[[], None],
    ) -> None:
        self.store, self.archive, self.catalog, self.view, self.pause = store, archive, catalog, view, pause
        self._clock = clock
        self._handover = archive.lock.path.with_name(layout.HANDOVER)
        self._slices = SlicedWriter(store, self._after_slice)
        self._snapshot_lock = threading.Lock()
        self.snapshot = StoreSnapshot.of(store)

    def apply(
        self, before: Head, entries: Iterable[Entry], after: StoreSnapshot, paced: bool = False
    ) -> StoreSnapshot:
        """Makes a commit visible, by writing its entries and the new head. The caller holds the lock.

        Raises, with nothing made visible, unless the store is still at `before`. A replica only hands the
        entries to the primary, and returns the old snapshot. A `paced` write pauses for requests.
        """
        if self.store.role == "replica":
            in_order = sorted(entries, key=itemgetter(0))  # RocksDB inserts sorted keys faster.
            ReplicaWrite(before, after.head, in_order).write(self._handover)
            return self.snapshot
        rest, new_head = iter(entries), [after.progress.entry(), after.head.entry()]
        first = list(islice(rest, _KEYS_PER_WRITE))
        if len(first) < _KEYS_PER_WRITE and not before.loading:
            written = first + invalidation_entries(before, after.head, first) + new_head
            self.store.write(self._paced(written) if paced else written, before.expected())
            if paced:
                self._yield_to_requests()
            return self._observe(after)
        # There are too many for one write. The slices stay hidden until the new head is written.
        self.store.write(new_head, self._slices.write(before, chain(first, rest)).expected())
        self._observe(after)
        for keys in self.store.scan(UNDO_PREFIX):
            self.store.write(((key, b"") for key in keys), after.head.expected())
            self.pause()
        return after

    def catch_up(self, chunk_rows: int | None = None) -> StoreSnapshot:
        """Applies the commits that the store lacks, about `chunk_rows` rows at a time.

        The caller holds the lock. A replica cannot write, so it only refreshes.
        """
        snapshot = self.refresh()
        self.archive.require_commit(snapshot.head.commit)
        if self.store.role != "replica":
            handed = ReplicaWrite.take(self._handover) if self.store.role == "primary" else None
            if snapshot.head.commit < self.archive.last_commit:
                snapshot = self._replay(snapshot, handed, chunk_rows)
        return snapshot

    @contextmanager
    def caught_up(self, wait_s: float = LOCK_WAIT_S) -> Iterator[StoreSnapshot]:
        """Holds the commit lock, with every commit in the store. A replica first waits for the primary."""
        deadline = time.monotonic() + wait_s
        while True:
            with self.archive.locked(wait_s):
                if (snapshot := self.catch_up()).head.commit == self.archive.last_commit:
                    yield snapshot
                    return
            self._wait_for_primary(self.archive.last_commit, deadline - time.monotonic())

    def refresh(self) -> StoreSnapshot:
        """Reads the store's present snapshot. A replica first fetches the primary's writes."""
        self.store.refresh()
        return self._observe(StoreSnapshot.of(self.store))

    def confirm_reads(self, snapshot: StoreSnapshot) -> None:
        """Raises `StoreUnavailable` if Redis has lost data since the caller took the lock, at `snapshot`.

        Nobody can refill Redis while the lock is held, so an unchanged head proves every read since then.
        """
        if self.store.role == "shared" and self.store.get([HEAD_KEY]) != [snapshot.head.entry()[1]]:
            raise StoreUnavailable(LOST_DATA)

    def wait_until_visible(self, commit: int, wait_s: float) -> None:
        """Waits, without the lock, until this process's requests see a commit that it has archived."""
        with deferring_failure(commit):
            if self.store.role == "replica":
                self._wait_for_primary(commit, wait_s)
            # The replica may have become the primary while it waited.
            if self.store.role == "primary" and self.snapshot.head.commit < commit:
                with self.archive.locked(wait_s):
                    self.catch_up()

    def _wait_for_primary(self, commit: int, wait_s: float) -> None:
        """Returns once this replica has the commit, or has become the primary."""
        deadline = time.monotonic() + wait_s
        while self.refresh().head.commit < commit and self.store.role == "replica":
            if time.monotonic() > deadline:
                raise StoreUnavailable(f"the store's primary process has not applied commit {commit}")
            if self.view.is_stalled and wait_s < math.inf:
                raise StoreUnavailable(PRIMARY_HUNG)
            time.sleep(_POLL_S)

    def _replay(
        self, snapshot: StoreSnapshot, handed: ReplicaWrite | None, chunk_rows: int | None
    ) -> StoreSnapshot:
        """Merges and applies the archive's commits in chunks, reusing values that a replica has merged."""
        head, now_ms = self._slices.roll_back(snapshot.head), self._clock.shared_ms()
        states, hidden = self.catalog.of_manifest(snapshot.manifest), list[CommitProgress]()
        # Retracted rows are taken out first, or never merged. So nothing may show before the last retraction.
        retractions = self.archive.retractions(after=head.commit)
        corrected = corrected_keys(states, self.archive, head.commit, retractions, head.horizon_ms)
        for commits in in_chunks(self.archive.commits(after=head.commit), chunk_rows):
            hidden += [CommitProgress.of_commit(commit, now_ms) for commit in commits]
            horizon_ms, last = horizon_after(head.horizon_ms, hidden), commits[-1]
            merge = partial(
                merge_commits, states, commits=commits, retractions=retractions, horizon_ms=horizon_ms
            )
            entries: Iterable[Entry] = corrected.before(merge, self.store)
            # The chunk may end within commits that must become visible together.
            if last.note.more or last.number < retractions.last_commit:
                head = self._slices.write(head, iter(entries))
                continue
            paced = False
            if handed is not None and (handed.before, handed.after.commit) == (head, last.number):
                entries, horizon_ms = handed.entries, handed.after.horizon_ms
                paced = len(handed.entries) > _MOST_UNPACED_KEYS
            after = snapshot_after(snapshot, hidden, last.number, horizon_ms, now_ms)
            snapshot = self.apply(head, entries, after, paced)
            head, hidden = snapshot.head, []
        if hidden:  # Trying again would never end.
            raise StateError(
                f"{self.archive.folder} is damaged: it ends within commits that count only together; "
                "restore a backup"
            )
        return snapshot

    def _paced(self, entries: list[Entry]) -> Iterator[Entry]:
        """Pauses before and after the store takes the entries into its batch.

        Reading a replica's write, filling the batch and writing it each hold the GIL. With a pause between
        them, no request waits for more than one.
        """
        self._yield_to_requests()
        yield from entries
        self._yield_to_requests()

    def _yield_to_requests(self) -> None:
        if time.monotonic() - self.view.read_at < 3 * _TURN_S:
            time.sleep(_TURN_S)

    def _after_slice(self, head: Head) -> None:
        self._observe(self.snapshot._replace(head=head))
        self.pause()

    def _observe(self, snapshot: StoreSnapshot) -> StoreSnapshot:
        """Keeps the snapshot as the latest, unless another thread has seen a later one."""
        with self._snapshot_lock:
            if snapshot.head.commit >= self.snapshot.head.commit:
                self.snapshot = snapshot
        self.view.observe(snapshot.head)
        return snapshot


@contextmanager
def deferring_failure(commit: int) -> Iterator[None]:
    """Logs a failure to apply a commit that is archived. Raising would make the caller send it again."""
    try:
        yield
    except StateError as error:
        _report_delay(commit, error)


def _report_delay(commit: int, error: StateError) -> None:
    _logger.warning("commit %d is archived, and will be applied once the store is back: %s", commit, error)
