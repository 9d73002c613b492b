"""How commits too large for one write stay unseen until they are whole.

They are written in slices, each with the values that it replaces kept under undo keys. While the head says
that a load is under way, a reader fetches those too, in the same read, and prefers them. Before the first
commit there were no values, so the first load keeps none.
"""

from collections.abc import Iterator

from skewless.online.stores.interface import Entry, Store, StoreReader
from skewless.online.stores.keyspace import STATES_PREFIX, UNDO_PREFIX, Head


def undo_keys(head: Head, keys: list[bytes]) -> list[bytes]:
    """They name the commit that they go back to, so that those left by an earlier load are never read."""
    return list(map(_undo_prefix(head).__add__, keys))


def undo_entries(before: StoreReader, head: Head, keys: list[bytes]) -> list[Entry]:
    if not head.commit:
        return []
    # A byte in front, since an empty value cannot be stored.
    return list(
        zip(undo_keys(head, keys), (b"\0" + (value or b"") for value in before.get(keys)), strict=True)
    )


def replaced_entries(store: Store, head: Head) -> Iterator[list[Entry]]:
    """In slices, the entries that undo what an unfinished load has written."""
    prefix = _undo_prefix(head)
    for found in store.scan(prefix if head.commit else STATES_PREFIX):
        keys = [key.removeprefix(prefix) for key in found]
        yield [
            (key, value or b"") for key, value in zip(keys, UndoReader(store, head).get(keys), strict=True)
        ]


def _undo_prefix(head: Head) -> bytes:
    return UNDO_PREFIX + head.commit.to_bytes(8, "big")


class UndoReader:
    """Reads the store as it was at `head`, for as long as that is its last commit."""

    def __init__(self, store: StoreReader, head: Head) -> None:
        self._store, self._head = store, head

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        if not self._head.commit:
            found = zip(keys, self._store.get(keys), strict=True)
            return [None if key.startswith(STATES_PREFIX) else value for key, value in found]
        values = self._store.get(keys + undo_keys(self._head, keys))
        pairs = zip(values[: len(keys)], values[len(keys) :], strict=True)
        return [value if undo is None else undo[1:] or None for value, undo in pairs]
