"""Drops repeats, so that an event that is delivered twice counts once.

This is step 1 of the protocol in `commit.py`. There are two kinds of repeat, each known by a keyed state:

- An event whose id has been counted before. `drop_repeats` drops it, using `CountedIds`.
- An event with no id that was bulk loaded and now comes live. `LoadedRows.without_loaded` drops it.

`reach_ms` is how long an event counts for any feature, or None if it counts for ever. A repeat that comes
later than that changes no answer, so both states let their keys expire then.
"""

import math
from collections.abc import Sequence

import numpy as np

from skewless.online.stores import Keyspace, StoreReader, get_in_slices
from skewless.pipelines.columns import (
    INT64,
    Column,
    Packer,
    first_rows,
    group_codes,
    group_rows,
    hash_text,
    join_bytes,
    list_of,
    owner_rows,
    unmatched_rows,
)
from skewless.pipelines.formats.archive import LOAD_MARKS_PREFIX
from skewless.pipelines.intake import deduplicated, has_repeats, repeats_of, row_contents
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Source, SourceColumn, SourceRows, fingerprint

_MINUTE_MS = 60_000


class CountedIds:
    """The keyed state that holds, for each id, the arrival times of the events that were counted."""

    def __init__(self, leaf: Source, reach_ms: int | None) -> None:
        self.source, self.reach_ms = leaf.narrowed(()), reach_ms
        self.keyspace = Keyspace(
            fingerprint("ids", leaf.rows_fingerprint, reach_ms), [leaf.types[name] for name in leaf.id]
        )
        self._arrivals = Packer([list_of(INT64)])

    def repeats(self, store: StoreReader, rows: SourceRows) -> Bools:
        """Marks each row whose id was counted within the source's `dedupe_for` of its arrival."""
        keys = self.keyspace.keys(self.key_columns(rows))
        (counted,) = self._arrivals.unpack(join_bytes(get_in_slices(store, keys)))
        return repeats_of(self.source, rows.arrival_ms, counted)

    def key_columns(self, rows: SourceRows) -> Sequence[Column]:
        return [rows.columns[name] for name in self.source.id]

    def merged(self, values: Column, rows: SourceRows, codes: Ints, now_ms: int) -> Column:
        (counted,) = self._arrivals.unpack(values)
        order, offsets = group_rows(np.concatenate([owner_rows(counted.offsets), codes]), len(values))
        arrivals = np.concatenate([counted.children[0].values, rows.arrival_ms])[order]
        return self._arrivals.pack([Column.lists(offsets, Column.ints(arrivals))])

    def dead(self, values: Column, now_ms: int) -> Bools:
        if self.reach_ms is None:
            return np.zeros(len(values), np.bool_)
        (counted,) = self._arrivals.unpack(values)
        recent = counted.children[0].values > now_ms - self.source.dedupe_ms - self.reach_ms
        return np.bincount(owner_rows(counted.offsets)[recent], minlength=len(values)) == 0


def drop_repeats(
    known: Sequence[CountedIds], store: StoreReader, leaf: Source, rows: SourceRows
) -> SourceRows:
    """Drops the rows that repeat an id which the store has counted, or an earlier row of the batch."""
    if not known or not len(rows):
        return rows
    return deduplicated(leaf, only_rows(rows, ~counted_before(known, store, rows)))


def counted_before(known: Sequence[CountedIds], store: StoreReader, rows: SourceRows) -> Bools:
    """Marks the rows that repeat an id which the store has counted.

    Each plan in the store has its own `CountedIds` for the source. The one that remembers longest decides.
    """
    if not known or not len(rows):
        return np.zeros(len(rows), np.bool_)
    longest = max(known, key=lambda ids: math.inf if ids.reach_ms is None else ids.reach_ms)
    return longest.repeats(store, rows)


class LoadedRows:
    """The keyed state that holds hashes of the bulk-loaded events that have no id and have not yet come live.

    Its keys are minutes of event time. It is merged from *marks*, rows of a hidden source that are archived
    beside the events: +1 when an event is loaded, and -1 when it then comes live.
    """

    def __init__(self, leaf: Source, reach_ms: int | None) -> None:
        self.leaf, self.reach_ms = leaf, reach_ms
        columns = dict.fromkeys(("hash", "sign"), SourceColumn(INT64))
        self.source = Source(LOAD_MARKS_PREFIX + leaf.name, "events", columns)
        self.keyspace = Keyspace(fingerprint("loaded", leaf.rows_fingerprint, reach_ms), [INT64])
        self._packer = Packer([INT64, list_of(INT64)])

    def marks_of_load(self, rows: SourceRows) -> SourceRows:
        """The +1 marks for rows that are being loaded."""
        return self._marks(rows.take(self._without_id(rows)), 1)

    def without_loaded(self, store: StoreReader, rows: SourceRows) -> tuple[SourceRows, SourceRows]:
        """Returns the live rows that are new, and a -1 mark for each of the others.

        One loaded event cancels one equal live event.
        """
        without_id = self._without_id(rows)
        marks = self._marks(rows.take(without_id), -1)
        minutes = Column.ints(np.unique(marks.time_ms // _MINUTE_MS))
        _, loaded = self._packer.unpack(join_bytes(store.get(self.keyspace.keys([minutes]))))
        is_repeat = np.ones(len(marks), np.bool_)
        is_repeat[unmatched_rows(marks.columns["hash"], loaded.children[0])] = False
        new_rows = rows.take(np.delete(np.arange(len(rows)), without_id[is_repeat]))
        return new_rows, marks.take(np.flatnonzero(is_repeat))

    def key_columns(self, rows: SourceRows) -> Sequence[Column]:
        return [Column.ints(rows.time_ms // _MINUTE_MS)]

    def merged(self, values: Column, rows: SourceRows, codes: Ints, now_ms: int) -> Column:
        _, loaded = self._packer.unpack(values)
        keys = np.concatenate([owner_rows(loaded.offsets), codes])
        hashes = np.concatenate([loaded.children[0].values, rows.columns["hash"].values])
        signs = np.concatenate([np.ones(len(loaded.children[0]), np.int64), rows.columns["sign"].values])
        events, count = group_codes([Column.ints(keys), Column.ints(hashes)])
        left = first_rows(events, count).repeat(np.bincount(events, signs).astype(np.int64).clip(0))
        order, offsets = group_rows(keys[left], len(values))
        starts = Column.ints(rows.time_ms[first_rows(codes, len(values))] // _MINUTE_MS * _MINUTE_MS)
        lists = Column.lists(offsets, Column.ints(hashes[left[order]]))
        return self._packer.pack([starts, lists]).null_unless(lists.lengths > 0)

    def dead(self, values: Column, now_ms: int) -> Bools:
        if self.reach_ms is None:
            return np.zeros(len(values), np.bool_)
        return self._packer.unpack(values)[0].values <= now_ms - _MINUTE_MS - self.reach_ms

    def _without_id(self, rows: SourceRows) -> Ints:
        if not has_repeats(self.leaf):
            return np.arange(len(rows))
        return np.flatnonzero(~np.logical_and.reduce([rows.columns[name].valid for name in self.leaf.id]))

    def _marks(self, rows: SourceRows, sign: int) -> SourceRows:
        hashes, signs = hash_text(row_contents(rows)), np.full(len(rows), sign)
        return SourceRows(
            {"hash": Column.ints(hashes), "sign": Column.ints(signs)}, rows.time_ms, rows.time_ms
        )


def only_rows(rows: SourceRows, chosen: Bools) -> SourceRows:
    return rows if chosen.all() else rows.take(np.flatnonzero(chosen))
