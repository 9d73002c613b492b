"""The store in the state folder: one RocksDB database that many processes read.

The process that holds the lease, a file lock, is the *primary*, and only it writes. The others are
*replicas*, which read the same files and fetch its writes. When the primary exits or dies, a replica takes
the lease.
"""

import os
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from skewless.errors import StateError, StoreUnavailable
from skewless.files import FileLock
from skewless.online.stores.deadlines import seconds_left
from skewless.online.stores.interface import Entry, Role
from skewless.online.stores.rocks import RocksStore
from skewless.pipelines.formats.state_folder import layout

MAX_STALENESS_S = 1.0
"""A replica that has not caught up for this long does so before it reads."""

_OPEN_WAIT_S = 60.0
_RETRY_S = 0.01


class EmbeddedStore:
    """A `Store` on RocksDB. Writes are not synced, because after a crash it catches up from the archive."""

    kind = "rocksdb"

    def __init__(self, state: Path) -> None:
        self.role: Role = "replica"
        self._path = state / layout.STORE
        self._lease = FileLock(state / layout.LEASE)
        self._lock = threading.Lock()  # Orders writes, and keeps a replica from reading while it catches up.
        self._handle: RocksStore | None = None
        self._opened_on: list[str] | None = None
        self._refreshed_at = 0.0
        try:
            self._refresh()
        except BaseException:
            self.close()
            raise

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        if self.role == "primary":
            return self._db.get(keys)
        if not self._lock.acquire(timeout=seconds_left(_OPEN_WAIT_S)):
            raise StoreUnavailable(f"the store {self._path} is catching up, and did not answer in time")
        try:
            if time.monotonic() - self._refreshed_at > MAX_STALENESS_S:
                self._refresh()
            return self._db.get(keys)
        finally:
            self._lock.release()

    def refresh(self) -> None:
        if self.role == "replica":
            with self._lock:
                self._refresh()

    def write(self, entries: Iterable[Entry], expected: Mapping[bytes, bytes | None]) -> None:
        with self._lock:
            self._expect(expected)
            self._db.write(entries)

    def scan(self, prefix: bytes) -> Iterator[list[bytes]]:
        return self._db.scan(prefix)

    def remove_prefix(self, prefix: bytes, expected: Mapping[bytes, bytes | None]) -> None:
        with self._lock:
            self._expect(expected)
            self._db.remove_prefix(prefix)

    def purge(self) -> None:
        self._db.compact()

    def close(self) -> None:
        with self._lock:
            try:
                self._replace(None)
            finally:
                if self.role == "primary" and not self._lease.file.closed:
                    self._lease.release()
                self._lease.close()

    @property
    def _db(self) -> RocksStore:
        if self._handle is None:
            raise StateError("the online store is closed")
        return self._handle

    def _expect(self, expected: Mapping[bytes, bytes | None]) -> None:
        if self._db.get(list(expected)) != list(expected.values()):
            raise StoreUnavailable(f"the store {self._path} has changed since it was read")

    def _refresh(self) -> None:
        deadline = time.monotonic() + seconds_left(_OPEN_WAIT_S)
        while self.role == "replica" and not self._take_over():
            started = time.monotonic()
            try:
                if self._fetch_from_primary():
                    self._refreshed_at = started
                    return
            except StoreUnavailable:  # The primary may be creating the store, or have just removed a file.
                self._opened_on, self._refreshed_at = None, 0.0
                if started > deadline:
                    raise
                time.sleep(_RETRY_S)

    def _take_over(self) -> bool:
        """Becomes the primary if the lease is free, and returns whether it did."""
        if not self._lease.acquire():
            return False
        try:
            self._replace(RocksStore(self._path))
        except BaseException:
            self._lease.release()
            raise
        self.role = "primary"
        return True

    def _fetch_from_primary(self) -> bool:
        """Fetches the primary's writes, and returns whether it is certain that none was missed.

        RocksDB silently misses the end of a log file that the primary has flushed and removed. So when that
        happens, or when a new primary opens the store, the replica opens it again.
        """
        if self._opened_on != (files := self._first_files()):
            self._replace(RocksStore(self._path, "replica"))
            self._opened_on = files
        self._db.catch_up()
        return self._opened_on == self._first_files()

    def _first_files(self) -> list[str]:
        """The oldest log file and the manifests. They change whenever a replica must open the store again."""
        try:
            names = os.listdir(self._path)
        except OSError as error:
            raise StoreUnavailable(f"cannot read the store {self._path}: {error.strerror}") from error
        oldest_log = min((name for name in names if name.endswith(".log")), default="")
        return [oldest_log, *sorted(name for name in names if name.startswith("MANIFEST"))]

    def _replace(self, handle: RocksStore | None) -> None:
        old, self._handle = self._handle, handle
        if old is not None:
            old.close()
