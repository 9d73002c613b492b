"""Guards requests' reads, so that they never see a store that is empty, half loaded or gone back in time."""

import threading
import time
from collections.abc import Collection

from skewless.errors import StoreUnavailable
from skewless.online.stores.cache_invalidation import changed_keys
from skewless.online.stores.deadlines import seconds_left
from skewless.online.stores.interface import StoreReader
from skewless.online.stores.keyspace import HEAD_KEY, Head, StoreSnapshot
from skewless.online.stores.sliced_writes import UndoReader
from skewless.pipelines.columns import Column

LOST_DATA = "the store has lost data, and is catching up from the archive"
PRIMARY_HUNG = "the store is behind the archive, and its primary process has stopped applying commits"


class StoreView:
    """Reads the store for requests, which need the keyed states that are named in `states`.

    `head` is the latest that this process has seen, and `read_at` the time of the last read. While
    `is_stalled` is set, the store cannot catch up with the archive, and reads fail.
    """

    def __init__(self, store: StoreReader, states: Collection[str]) -> None:
        self._store, self._states = store, set(states)
        self._checked_epoch: int | None = None
        self._loading: Head | None = None
        self._lock = threading.Lock()
        self.head = Head()
        self.read_at = 0.0
        self.is_stalled = False
        self._acknowledged = self._erasures = 0

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        """Reads the keys, of which the first must be `HEAD_KEY`. All values are as of that head.

        Raises `StoreUnavailable` if the store lacks a state, or a commit that this process has seen or made.
        """
        self.read_at = time.monotonic()
        if self.is_stalled:
            raise StoreUnavailable(PRIMARY_HUNG)
        last_seen, acknowledged = self.head.commit, self._acknowledged
        head, values = self._read(keys)
        while head.epoch != self._checked_epoch and self._check_manifest():
            head, values = self._read(keys)
        if head.commit < last_seen or head.epoch != self._checked_epoch:
            raise StoreUnavailable(LOST_DATA)
        if head.commit < acknowledged:
            raise StoreUnavailable(
                f"the store has yet to apply commit {acknowledged}, which this process made"
            )
        self.observe(head)
        return values

    def read_head(self) -> Head:
        return Head.decode(self.get([HEAD_KEY])[0])

    def require_commit(self, commit: int) -> None:
        """Makes reads fail from now on unless the store has that commit."""
        with self._lock:
            self._acknowledged = max(commit, self._acknowledged)

    def changed_keys(self, old: Head, new: Head) -> Column | None:
        """At least the keys whose answers differ between two heads, or None if any may."""
        return changed_keys(self._store, old, new)

    def observe(self, head: Head) -> None:
        """Remembers the head, if it is the latest that this process has seen."""
        if head != self.head:
            with self._lock:
                if head.commit >= self.head.commit:
                    self.head = head._replace(loading=0)

    def _read(self, keys: list[bytes]) -> tuple[Head, list[bytes | None]]:
        """Reads the values as of the head, hiding the slices of a load that is under way."""
        while True:
            loading = self._loading
            seconds_left(0)  # Raises if the deadline has passed.
            values = (self._store if loading is None else UndoReader(self._store, loading)).get(keys)
            seconds_left(0)
            head = Head.decode(values[0])
            self._loading = head if head.loading else None
            if loading is None and not head.loading:
                return head, values
            if loading is not None and loading.commit == head.commit:
                head = head._replace(loading=0)
                values[0] = head.entry()[1]
                return head, values

    def _check_manifest(self) -> bool:
        """Whether the store has every needed state and every erasure. If so, it remembers the epoch."""
        head, manifest, _ = StoreSnapshot.of(self._store)
        self._erasures = max(manifest.erasures, self._erasures)
        has_every_erasure = manifest.erasures == self._erasures
        if is_complete := bool(head.epoch) and has_every_erasure and self._states <= manifest.states.keys():
            self._checked_epoch = head.epoch
        return is_complete
