"""Tells when a row of the files is a new version of an archived row, and counts a load's changes by that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skewless.pipelines.columns import NO_INTS, Column, hash_text, key_columns, matching_rows, pack
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Source, SourceRows


class LoadCounts(NamedTuple):
    """What a load did to one source.

    `applied` rows were archived: the `added` ones, and the new versions of the `changed` ones. `kept` rows
    are not in the files, and stay because their file is missing.
    """

    applied: int = 0
    added: int = 0
    changed: int = 0
    removed: int = 0
    kept: int = 0


class RowIdentity:
    """Identifies the rows of a source whose groups have these `keys`."""

    def __init__(self, leaf: Source, keys: Sequence[tuple[str, ...]]) -> None:
        self._leaf, self._keys = leaf, keys
        self._id = leaf.id if leaf.kind == "events" else ()

    def of_events(self, rows: SourceRows) -> list[Column]:
        """Two events are versions of one if they share their time, and their id or else all their keys."""
        has_id = self._has_id(rows)
        names = sorted({name for key in self._keys for name in key})
        keys = (rows.columns[name].null_unless(~has_id) for name in names)
        return [pack([Column.ints(rows.time_ms), *(rows.columns[name] for name in self._id), *keys])]

    def of_table(self, rows: SourceRows) -> list[list[Column]]:
        """Two rows of a table are versions of one if they share their time and any of the keys."""
        return [[Column.ints(rows.time_ms), *key_columns(key, rows.columns, len(rows))] for key in self._keys]

    def hashes(self, rows: SourceRows) -> Ints:
        """Hashes an event's id or else its time, and a table's time and key, to pair rows for the counts."""
        if self._leaf.kind == "table":
            return hash_text(pack(max(self.of_table(rows), key=len)))
        times = Column.ints(rows.time_ms).null_unless(~self._has_id(rows))
        return hash_text(pack([times, *(rows.columns[name] for name in self._id)]))

    def _has_id(self, rows: SourceRows) -> Bools:
        valid = [rows.columns[name].valid for name in self._id]
        return np.logical_and.reduce(valid) if valid else np.zeros(len(rows), np.bool_)


def count_changes(
    leaf: Source, applied: int, retracted: Sequence[Ints], added: Sequence[Ints], restored: Sequence[Ints]
) -> LoadCounts:
    """Pairs the hashes of retracted rows with those of added rows.

    `restored` are rows of a table with no time that were archived already, and that a live row had replaced.
    """
    gone, new, old = (np.concatenate([NO_INTS, *hashes]) for hashes in (retracted, added, restored))
    gone = np.unique(gone) if leaf.kind == "table" else gone  # A table may have had several copies of a row.
    pairs = matching_rows([Column.ints(gone)], [Column.ints(np.concatenate([new, old]))])
    changed = int(np.count_nonzero(pairs >= 0))
    replacing = int(np.count_nonzero((pairs >= 0) & (pairs < len(new))))
    return LoadCounts(applied, applied - replacing, changed, len(gone) - changed)
