"""Keeps a commit that is too large for one write hidden until all of it is in the store.

It is written in slices, and each slice saves the values that it replaces under undo keys. While the head says
that such a load is under way, a reader fetches the undo keys too, in the same read, and prefers their values.
Writing the new head then shows all slices at once. The very first commit replaces nothing, so it saves none.
"""

from collections.abc import Callable, Iterator
from itertools import islice

from skewless.online.stores.interface import SLICE_KEYS, Entry, Store, StoreReader
from skewless.online.stores.keyspace import STATES_PREFIX, UNDO_PREFIX, Head


class SlicedWriter:
    """Writes hidden slices, and calls `after_slice` with the store's head after each."""

    def __init__(self, store: Store, after_slice: Callable[[Head], None]) -> None:
        self._store, self._after_slice = store, after_slice

    def write(self, head: Head, entries: Iterator[Entry]) -> Head:
        """Writes the entries without showing them. Returns the head that the store then has."""
        before = UndoReader(self._store, head) if head.loading else self._store
        while written := list(islice(entries, SLICE_KEYS)):
            head = self._write_slice(head, written + _undo_entries(before, head, [key for key, _ in written]))
        return head

    def roll_back(self, head: Head) -> Head:
        """Puts back the values that an interrupted load replaced, if any, so that it can start again."""
        if not head.loading:
            return head
        prefix, before = _undo_prefix(head), UndoReader(self._store, head)
        for found in self._store.scan(prefix if head.commit else STATES_PREFIX):
            keys = [key.removeprefix(prefix) for key in found]
            values = (value or b"" for value in before.get(keys))
            head = self._write_slice(head, list(zip(keys, values, strict=True)))
        return head

    def _write_slice(self, head: Head, entries: list[Entry]) -> Head:
        after = head._replace(loading=head.loading + 1)
        self._store.write([*entries, after.entry()], head.expected())
        self._after_slice(after)
        return after


class UndoReader:
    """Reads the store as it was at `head`, while a load that began there is under way."""

    def __init__(self, store: StoreReader, head: Head) -> None:
        self._store, self._head = store, head

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        if not self._head.commit:
            found = zip(keys, self._store.get(keys), strict=True)
            return [None if key.startswith(STATES_PREFIX) else value for key, value in found]
        values = self._store.get(keys + _undo_keys(self._head, keys))
        pairs = zip(values[: len(keys)], values[len(keys) :], strict=True)
        return [value if undo is None else undo[1:] or None for value, undo in pairs]


def _undo_entries(before: StoreReader, head: Head, keys: list[bytes]) -> list[Entry]:
    if not head.commit:
        return []
    saved = (b"\0" + (value or b"") for value in before.get(keys))  # An empty value cannot be stored.
    return list(zip(_undo_keys(head, keys), saved, strict=True))


def _undo_keys(head: Head, keys: list[bytes]) -> list[bytes]:
    return list(map(_undo_prefix(head).__add__, keys))


def _undo_prefix(head: Head) -> bytes:
    """The prefix names the commit to go back to, so that undo keys left by an earlier load are never read."""
    return UNDO_PREFIX + head.commit.to_bytes(8, "big")
