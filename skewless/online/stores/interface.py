"""What a store must do. A store raises `StoreUnavailable` for every failure."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Literal, Protocol

Entry = tuple[bytes, bytes]
Role = Literal["primary", "replica", "shared"]
"""Only the primary writes to the embedded store. Every process writes to a shared one, such as Redis."""

SLICE_KEYS = 1000
"""Long work goes in slices of this many keys, so that requests get their turn between them."""


class StoreReader(Protocol):
    def get(self, keys: list[bytes]) -> list[bytes | None]:
        """Returns the keys' values, all as of one moment. A missing key gives None."""


class MemoryReader(dict[bytes, bytes]):
    """A `StoreReader` over a dict. As in a store, an empty value counts as missing."""

    def get(self, keys: list[bytes]) -> list[bytes | None]:  # type: ignore[override]
        return [self[key] or None if key in self else None for key in keys]


def get_in_slices(store: StoreReader, keys: list[bytes]) -> list[bytes | None]:
    """Reads any number of keys, in several calls. So the values may be of different moments."""
    size = 10 * SLICE_KEYS
    return list(chain.from_iterable(store.get(keys[at : at + size]) for at in range(0, len(keys), size)))


class Store(StoreReader, Protocol):
    """A key-value store. Threads may share one. A replica can only `get` and `refresh`."""

    kind: str
    role: Role

    def refresh(self) -> None:
        """On a replica, fetches the primary's writes, or becomes the primary if that is gone."""

    def write(self, entries: Iterable[Entry], expected: Mapping[bytes, bytes | None]) -> None:
        """Writes all of the entries atomically. An empty value removes its key.

        Raises, and writes nothing, unless the keys in `expected` still have those values.
        """

    def scan(self, prefix: bytes) -> Iterator[list[bytes]]:
        """Yields, in slices, at least every key with the prefix that exists throughout the scan."""

    def remove_prefix(self, prefix: bytes, expected: Mapping[bytes, bytes | None]) -> None:
        """Removes the keys that have the prefix. It may take several steps, and each checks `expected`.

        No key has the byte 0xff right after the prefix.
        """

    def purge(self) -> None:
        """Takes removed and replaced values off the disk, as far as a client can."""

    def close(self) -> None: ...


class RemoteStore(Store, Protocol):
    """A store that is outside the state folder."""

    def clear(self) -> None:
        """Removes every key, in one step."""


class Address(Protocol):
    """A store's URL, checked. Making one connects to nothing."""

    def open(self, namespace: str) -> RemoteStore:
        """Connects to the store. Stores with different namespaces share no key."""
