"""Lists the keys that `forget` has erased, so that no load, replayed topic, late win or restore revives them.

Only a salted hash of each key is kept, with the time up to which its rows are erased.
"""

import os
import secrets
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from skewless.online.state.folder import StateFolder, read_notes_file
from skewless.pipelines.columns import Column, hash_text, join_bytes, pack
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import TIMELESS_MS, SourceRows

NamedColumns = Iterable[tuple[str, Column]]


def column_aliases(source: str, column: str) -> tuple[str, str]:
    """The two names for a key column: one for every source and scene, and one for this source alone."""
    return column, f"{source}.{column}"


class ForgottenKeys:
    """The contents of a `forgotten.json`. No row that is later than `latest_ms` is erased."""

    def __init__(self, notes: Mapping[str, Any]) -> None:
        self._salt = notes.get("salt", "")
        self._keys = {
            name: np.array(sorted((int(hashed), time_ms) for hashed, time_ms in keys.items())).T
            for name, keys in notes.get("keys", {}).items()
            if keys
        }
        self.latest_ms = max((int(times.max()) for _, times in self._keys.values()), default=TIMELESS_MS - 1)

    def rows(
        self, columns: NamedColumns, length: int, source: str = "", time_ms: Ints | int = TIMELESS_MS
    ) -> Bools:
        """Marks the rows whose key was forgotten since their time. With no `source` they are a scene's."""
        found = np.zeros(length, np.bool_)
        for column_name, column in columns:
            for name in (
                self._keys.keys() & column_aliases(source, column_name) if not column.children else ()
            ):
                known, through_ms = self._keys[name]
                hashes = _hashes(self._salt, column)
                places = np.searchsorted(known, hashes).clip(max=len(known) - 1)
                found |= (known[places] == hashes) & (time_ms <= through_ms[places])
        return found

    def among(self, source: str, rows: SourceRows) -> Bools:
        """Marks the rows of a source that are erased."""
        if not len(rows) or rows.time_ms.min() > self.latest_ms:
            return np.zeros(len(rows), np.bool_)
        return self.rows(rows.columns.items(), len(rows), source, rows.time_ms)


class ForgottenFile:
    """A state's list of forgotten keys. It is read again whenever `forget` has replaced the file."""

    def __init__(self, folder: StateFolder) -> None:
        self._folder, self._path = folder, folder.path / layout.FORGOTTEN
        self._name = str(self._path)  # Every win looks at the file, and `Path.stat` is slower.
        self._read: tuple[object, ForgottenKeys] = None, ForgottenKeys({})

    def keys(self) -> ForgottenKeys:
        try:
            status = os.stat(self._name)
        except FileNotFoundError:
            return self._read[1]
        if (version := (status.st_ino, status.st_size, status.st_mtime_ns)) != self._read[0]:
            self._read = version, ForgottenKeys(read_notes_file(self._path))
        return self._read[1]

    def add(self, values: NamedColumns, through_ms: int) -> None:
        """Marks the values' rows up to `through_ms` as erased. Each value comes with one of its aliases."""
        noted = self._folder.read_notes(layout.FORGOTTEN) or {"salt": secrets.token_hex(32), "keys": {}}
        for column, value in values:
            known, hashed = noted["keys"].setdefault(column, {}), str(_hashes(noted["salt"], value)[0])
            known[hashed] = max(through_ms, known.get(hashed, through_ms))
        self._folder.write_notes(layout.FORGOTTEN, noted)


def _hashes(salt: str, values: Column) -> Ints:
    return hash_text(pack([join_bytes([salt.encode()]), values], np.arange(len(values))))
