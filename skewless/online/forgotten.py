"""The keys that `forget` has erased, so that loading history again does not bring their rows back.

Only a salted hash of each is kept.
"""

import secrets
from collections.abc import Iterable

import numpy as np

from skewless.online.state_folder import StateFolder
from skewless.pipelines.column import Column
from skewless.pipelines.hashing import hash_text
from skewless.pipelines.kernel import Ints
from skewless.pipelines.packing import join_bytes, pack
from skewless.pipelines.records import layout
from skewless.pipelines.source_rows import SourceRows


def names_of(source: str, column: str) -> tuple[str, str]:
    """That of the column in every source and scene, and that of it in this source alone."""
    return column, f"{source}.{column}"


def note_forgotten(folder: StateFolder, values: Iterable[tuple[str, Column]], through_ms: int) -> None:
    """Each value is given with one of the `names_of` a column that may hold it."""
    noted = folder.read_notes(layout.FORGOTTEN) or {"salt": secrets.token_hex(32), "keys": {}}
    for column, value in values:
        noted["keys"].setdefault(column, {})[str(_hashes(noted["salt"], value)[0])] = through_ms
    folder.write_notes(layout.FORGOTTEN, noted)


def without_forgotten(folder: StateFolder, source: str, rows: SourceRows) -> SourceRows:
    """Rows of a key from after it was forgotten stay."""
    columns = {name: column for column in rows.columns for name in names_of(source, column)}
    noted = folder.read_notes(layout.FORGOTTEN)
    for name, forgotten in noted.get("keys", {}).items():
        if name in columns and len(rows):
            known, through_ms = np.array(sorted((int(hash), ms) for hash, ms in forgotten.items())).T
            hashes = _hashes(noted["salt"], rows.columns[columns[name]])
            places = np.searchsorted(known, hashes).clip(max=len(known) - 1)
            rows = rows.take(np.flatnonzero((known[places] != hashes) | (rows.time_ms > through_ms[places])))
    return rows


def _hashes(salt: str, values: Column) -> Ints:
    return hash_text(pack([join_bytes([salt.encode()]), values], np.arange(len(values))))
