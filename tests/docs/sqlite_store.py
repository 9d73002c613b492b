"""A store in one SQLite file, as sqlite:///path/to/file. The example of CONTRIBUTING.md."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from skewless.errors import StoreUnavailable
from skewless.online.stores.interface import SLICE_KEYS, Entry, Role

_IN_RANGE = "key >= ? AND key < ?"


class SqliteAddress:
    def __init__(self, url: str) -> None:
        self._path = url.removeprefix("sqlite://")

    def open(self, namespace: str) -> "SqliteStore":
        return SqliteStore(self._path, f"skewless_{namespace}")


class SqliteStore:
    kind = "sqlite"
    role: Role = "shared"

    def __init__(self, path: str, table: str) -> None:
        self._table, self._lock = table, threading.RLock()
        with self._using():
            self._db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute(f"CREATE TABLE IF NOT EXISTS {table} (key BLOB PRIMARY KEY, value BLOB)")

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        with self._using(), self._db:
            self._db.execute("BEGIN")
            return [self._value(key) for key in keys]

    def write(self, entries: Iterable[Entry], expected: Mapping[bytes, bytes | None]) -> None:
        with self._changing(expected):
            for key, value in entries:
                if value:
                    self._db.execute(f"REPLACE INTO {self._table} VALUES (?, ?)", (key, value))
                else:
                    self._db.execute(f"DELETE FROM {self._table} WHERE key = ?", (key,))

    def scan(self, prefix: bytes) -> Iterator[list[bytes]]:
        query, start = f"SELECT key FROM {self._table} WHERE {_IN_RANGE} ORDER BY key LIMIT ?", prefix
        while keys := [key for (key,) in self._run(query, start, prefix + b"\xff", SLICE_KEYS)]:
            yield keys
            start = keys[-1] + b"\0"

    def remove_prefix(self, prefix: bytes, expected: Mapping[bytes, bytes | None]) -> None:
        with self._changing(expected):
            self._run(f"DELETE FROM {self._table} WHERE {_IN_RANGE}", prefix, prefix + b"\xff")

    def clear(self) -> None:
        self._run(f"DELETE FROM {self._table}")

    def purge(self) -> None:
        self._run("VACUUM")
        self._run("PRAGMA wal_checkpoint(TRUNCATE)")

    def refresh(self) -> None:
        """Every read is up to date."""

    def close(self) -> None:
        with self._using():
            self._db.close()

    def _value(self, key: bytes) -> bytes | None:
        found = self._run(f"SELECT value FROM {self._table} WHERE key = ?", key)
        return found[0][0] if found else None

    def _run(self, query: str, *values: object) -> list[tuple[bytes]]:
        with self._using():
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def _changing(self, expected: Mapping[bytes, bytes | None]) -> Iterator[None]:
        with self._using(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            if any(self._value(key) != value for key, value in expected.items()):
                raise StoreUnavailable("the store has changed since it was read")
            yield

    @contextmanager
    def _using(self) -> Iterator[None]:
        """One thread at a time, and failures as the contract names them."""
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            raise StoreUnavailable(f"the store failed: {error}") from None
