"""The store as requests may see it: never empty, gone back in time, half loaded or short of a state."""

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
    """`head` is the latest that this process has seen. `states` are those that its requests read.

    `is_stalled` is set while the store cannot catch up with the archive.
    """

    def __init__(self, store: StoreReader, states: Collection[str]) -> None:
        self._store, self._states = store, set(states)
        self._sound_epoch: int | None = None
        self._loading: Head | None = None
        self._seeing = threading.Lock()
        self.head = Head()
        self.read_at = 0.0
        self.is_stalled = False
        self._acknowledged = self._erasures = 0

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        """The first key is the head's. Raises `StoreUnavailable` unless all values are true of that head."""
        self.read_at = time.monotonic()
        if self.is_stalled:
            raise StoreUnavailable(PRIMARY_HUNG)
        floor, acknowledged = self.head.commit, self._acknowledged
        head, values = self._read(keys)
        while head.epoch != self._sound_epoch and self._check_manifest():
            head, values = self._read(keys)
        if head.commit < floor or head.epoch != self._sound_epoch:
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
        """From now on no request is served without that commit."""
        with self._seeing:
            self._acknowledged = max(commit, self._acknowledged)

    def changed_keys(self, old: Head, new: Head) -> Column | None:
        """At least the keys whose answers differ between two heads, or None if any may."""
        return changed_keys(self._store, old, new)

    def observe(self, head: Head) -> None:
        if head != self.head:
            with self._seeing:
                if head.commit >= self.head.commit:
                    self.head = head._replace(loading=0)

    def _read(self, keys: list[bytes]) -> tuple[Head, list[bytes | None]]:
        while True:
            loading = self._loading
            seconds_left(0)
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
        head, manifest, _ = StoreSnapshot.of(self._store)
        self._erasures = max(manifest.erasures, self._erasures)
        is_erased = manifest.erasures == self._erasures
        if is_sound := bool(head.epoch) and is_erased and self._states <= manifest.states.keys():
            self._sound_epoch = head.epoch
        return is_sound
