"""A thin wrapper around a RocksDB database, which raises `StoreUnavailable` for every failure."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import rocksdict

from skewless.errors import StoreUnavailable
from skewless.online.stores.interface import SLICE_KEYS, Entry

Access = Literal["write", "read", "replica"]
"""One process may write. A reader sees the database as it was opened; a replica can catch up."""

_CACHE_BYTES = 64 << 20  # Small, since finished rows are cached above it and files by the system below.
_WRITE_BUFFER_BYTES = 16 << 20  # A replica that opens the store replays up to twice this, holding the GIL.
_FAILURES = "rocksdb.background-errors"


class RocksStore:
    """One handle on a database. Its writes survive a killed process, but not a power cut until `sync`."""

    def __init__(self, path: Path, access: Access = "write") -> None:
        self._path, self._access = path, access
        access_type = {
            "write": rocksdict.AccessType.read_write(),
            "read": rocksdict.AccessType.read_only(),
            "replica": rocksdict.AccessType.secondary(str(path / "followers")),
        }[access]
        options = _options()
        with self._named_errors():
            # A column family that is not named gets its saved options, with a cache of rocksdict's own.
            self._db = rocksdict.Rdict(str(path), options, {"default": options}, access_type)

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        try:
            return self._db.get(keys)  # type: ignore[arg-type,return-value]
        except Exception as error:  # Spelled out, since a context manager costs the request path 1 µs.
            raise self._failure(error) from error

    def write(self, entries: Iterable[Entry]) -> None:
        """Writes all of the entries or none. An empty value removes its key."""
        batch = rocksdict.WriteBatch(raw_mode=True)
        for key, value in entries:  # rocksdict takes no batch of entries in one call.
            if value:
                batch.put(key, value)
            else:
                batch.delete(key)
        with self._named_errors():
            self._db.write(batch)

    def scan(self, prefix: bytes) -> Iterator[list[bytes]]:
        start = prefix
        while keys := self._keys_from(start, prefix):
            yield keys
            start = keys[-1] + b"\0"

    def remove_prefix(self, prefix: bytes) -> None:
        # A range removal slows every read until it is compacted, so only issue one that has work.
        if self._keys_from(prefix, prefix):
            with self._named_errors():
                self._db.delete_range(prefix, prefix + b"\xff")

    def sync(self) -> None:
        """Makes the writes so far survive a power cut too."""
        with self._named_errors():
            self._db.flush_wal(True)

    def compact(self) -> None:
        """Rewrites the files, which takes removed and replaced values off the disk."""
        options = rocksdict.CompactOptions()
        options.set_bottommost_level_compaction(rocksdict.BottommostLevelCompaction.force())
        with self._named_errors():
            self._db.flush()
            failures = self._db.property_int_value(_FAILURES)
            self._db.compact_range(None, None, options)  # It returns no status.
            if self._db.property_int_value(_FAILURES) != failures:
                raise OSError("a compaction did not finish; the LOG file there says why")

    def catch_up(self) -> None:
        with self._named_errors():
            self._db.try_catch_up_with_primary()

    def close(self) -> None:
        try:
            self._db.close()
        except Exception as error:
            # Closing flushes, which only the writer may do. The others are closed all the same.
            if self._access == "write":
                raise self._failure(error) from error

    def _keys_from(self, start: bytes, prefix: bytes) -> list[bytes]:
        with self._named_errors():
            cursor = self._db.iter()
            cursor.seek(start)
            keys: list[bytes] = []
            while len(keys) < SLICE_KEYS and (key := cursor.key()) is not None and key.startswith(prefix):
                keys.append(key)
                cursor.next()
            cursor.status()  # `Rdict.keys` never asks, and so takes a damaged block for the end.
            return keys

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # rocksdict raises plain Exceptions.
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> StoreUnavailable:
        remedy = "; `skewless rebuild` makes it again from the archive" if "Corruption" in str(error) else ""
        return StoreUnavailable(f"the store {self._path} failed: {error}{remedy}")


def _options() -> rocksdict.Options:
    table = rocksdict.BlockBasedOptions()
    table.set_block_cache(rocksdict.Cache(_CACHE_BYTES))
    table.set_bloom_filter(10, False)
    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_block_based_table_factory(table)
    options.set_compression_type(rocksdict.DBCompressionType.lz4())
    options.set_write_buffer_size(_WRITE_BUFFER_BYTES)
    options.set_max_open_files(-1)  # A replica must keep reading files that the writer has removed.
    options.set_max_log_file_size(1 << 20)  # A replica logs every time that it catches up.
    options.set_keep_log_file_num(2)
    return options
