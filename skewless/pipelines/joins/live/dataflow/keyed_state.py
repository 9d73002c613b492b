"""Gives a step its keyed state, whichever store the runner keeps it in."""

from collections.abc import Callable, Iterable

Read = Callable[[list[bytes]], list[bytes | None]]


class PendingState:
    """Reads a store, and collects `changes` for the runner to commit. An empty value removes its key."""

    def __init__(self, read: Read) -> None:
        self._read = read
        self._seen: dict[bytes, bytes] = {}
        self.changes: dict[bytes, bytes] = {}

    def get(self, key: bytes) -> bytes:
        """Returns a key's value, including any pending change, or empty bytes if it has none."""
        if key in self.changes:
            return self.changes[key]
        if key not in self._seen:
            self._seen[key] = self._read([key])[0] or b""
        return self._seen[key]

    def put(self, key: bytes, value: bytes) -> None:
        self.changes[key] = value

    def fetch(self, keys: list[bytes]) -> list[bytes | None]:
        """Reads many values from the store at once, and ignores the pending changes."""
        return self._read(keys)

    def update(self, entries: Iterable[tuple[bytes, bytes]]) -> None:
        self.changes.update(entries)
