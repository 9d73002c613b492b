"""The key-value store that holds each key's state."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import rocksdict

from skewless.errors import StateError

_CACHE_BYTES = 256 << 20


class Store(Protocol):
    """Every failure is a `StateError`."""

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        """The values as they all stood at one moment."""

    def write(self, entries: Iterable[tuple[bytes, bytes]]) -> None:
        """All of the entries or none. An empty value removes its key."""

    def remove_prefixes(self, prefixes: Sequence[bytes]) -> None: ...

    def close(self) -> None: ...


class RocksStore:
    """Writes are not synced: the archive is, and the store catches up from it after a crash."""

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self._path = path
        access = rocksdict.AccessType.read_only() if read_only else rocksdict.AccessType.read_write()
        with self._named_errors():
            self._db = rocksdict.Rdict(str(path), _options(), access_type=access)

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        try:
            return self._db.get(keys)  # type: ignore[arg-type,return-value]
        except Exception as error:  # Spelled out, since a context manager costs the request path 1 µs.
            raise self._failure(error) from error

    def write(self, entries: Iterable[tuple[bytes, bytes]]) -> None:
        batch = rocksdict.WriteBatch(raw_mode=True)
        for key, value in entries:  # rocksdict takes no batch of entries in one call.
            if value:
                batch.put(key, value)
            else:
                batch.delete(key)
        with self._named_errors():
            self._db.write(batch)

    def remove_prefixes(self, prefixes: Sequence[bytes]) -> None:
        with self._named_errors():
            for prefix in prefixes:
                # A range removal slows every read until it is compacted, so only issue one that has work.
                first = next(iter(self._db.keys(from_key=prefix)), b"")
                if isinstance(first, bytes) and first.startswith(prefix):
                    self._db.delete_range(prefix, prefix + b"\xff")

    def close(self) -> None:
        with self._named_errors():
            self._db.close()

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # rocksdict raises plain Exceptions.
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> StateError:
        return StateError(f"the store {self._path} failed: {error}")


def _options() -> rocksdict.Options:
    table = rocksdict.BlockBasedOptions()
    table.set_block_cache(rocksdict.Cache(_CACHE_BYTES))
    table.set_bloom_filter(10, False)
    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_block_based_table_factory(table)
    options.set_compression_type(rocksdict.DBCompressionType.lz4())
    options.set_keep_log_file_num(2)
    return options
