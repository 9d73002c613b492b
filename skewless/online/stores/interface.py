"""What a store must do. Every failure is a `StoreUnavailable`."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Literal, Protocol

Entry = tuple[bytes, bytes]
Role = Literal["primary", "replica", "shared"]

SLICE_KEYS = 1000
"""Long work goes in slices of this many keys, so that requests get their turn between them."""


class StoreReader(Protocol):
    def get(self, keys: list[bytes]) -> list[bytes | None]:
        """The values as they all stood at one moment."""


class MemoryReader(dict[bytes, bytes]):
    """A reader of entries that are in no store."""

    def get(self, keys: list[bytes]) -> list[bytes | None]:  # type: ignore[override]
        return [self[key] or None if key in self else None for key in keys]


def get_in_slices(store: StoreReader, keys: list[bytes]) -> list[bytes | None]:
    """For any number of keys. The values are not of one moment."""
    size = 10 * SLICE_KEYS
    return list(chain.from_iterable(store.get(keys[at : at + size]) for at in range(0, len(keys), size)))


class Store(StoreReader, Protocol):
    """Threads may share one. A replica can only `get` and `refresh`."""

    kind: str
    role: Role

    def refresh(self) -> None:
        """A replica learns of the primary's writes, or becomes the primary if that is gone."""

    def write(self, entries: Iterable[Entry], expected: Mapping[bytes, bytes | None]) -> None:
        """All of the entries, if some keys still have the `expected` values, else none.

        An empty value removes its key.
        """

    def scan(self, prefix: bytes) -> Iterator[list[bytes]]:
        """In slices, at least the keys that have the prefix for the whole of the scan."""

    def remove_prefix(self, prefix: bytes, expected: Mapping[bytes, bytes | None]) -> None:
        """Not atomic, but each step checks `expected`. In no key does 0xff follow the prefix."""

    def purge(self) -> None:
        """Takes removed and replaced values off the disk, as far as a client can."""

    def close(self) -> None: ...


class RemoteStore(Store, Protocol):
    """One that is not in the state folder."""

    def clear(self) -> None:
        """Removes every key, in one step."""


class Address(Protocol):
    """A URL that has been checked. Making one contacts nothing."""

    def open(self, namespace: str) -> RemoteStore:
        """Stores of different namespaces share no key."""
