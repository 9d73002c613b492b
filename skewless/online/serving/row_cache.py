"""Caches finished rows of stored features, for exactly as long as a read of the store would give the same.

A row is valid until its key is written, or until one of its events enters or leaves a window. So the cache
changes no answer, and saves a popular candidate both the read and the computation.
"""

from typing import NamedTuple

import numpy as np

from skewless.pipelines.columns import BYTES, Column, all_true, append_to_rows, xxh64
from skewless.pipelines.jit import (
    Bytes,
    IntMatrix,
    Ints,
    OutBytes,
    OutIntMatrix,
    OutInts,
    copy_bytes,
    index,
    inline,
    kernel,
    load_word,
    store_word,
)

# An entry of the arena is these words, then its key, then its row.
_SINCE, _UNTIL, _KEY_SIZE, _ROW_SIZE, _HEAD_SIZE = range(0, 40, 8)
_SPARE_BYTES = 1 << 20
_LEAST_ENTRY_BYTES = 256  # Counting smaller entries as this keeps the table a fraction of the budget.


class Probe(NamedTuple):
    """The cached row of each key, and the places of the keys that have none. Their rows are empty."""

    rows: Column
    missing: Ints

    def with_rows(self, fresh: Column) -> Column:
        """A row for every key, given those that were missing."""
        return append_to_rows(self.rows, self.missing, fresh)


class RowCache:
    """A hash table of packed rows by packed key, with no Python object for either. For one thread at a time.

    Entries lie in one arena, whose memory is only touched as it fills. A row replaces its key's last one in
    place if they are of one size. When the arena is full, or half of it is rows that were replaced, the cache
    starts again, and popular keys are back within a few requests.
    """

    def __init__(self, budget_bytes: int) -> None:
        self._arena = np.empty(budget_bytes, np.uint8)
        self._most_entries = budget_bytes // _LEAST_ENTRY_BYTES
        self.clear()

    def clear(self) -> None:
        self._slots = np.zeros((2, 2), np.int64)  # A key's hash, and where its entry starts. 0 is no entry.
        self._end, self._entries, self._dead_bytes = 8, 0, 0

    def probe(self, keys: Column, time_ms: int) -> Probe:
        offsets, missing = np.empty((2, len(keys) + 1), np.int64)
        count, data = _probe(self._slots, self._arena, keys.values, keys.offsets, time_ms, offsets, missing)
        return Probe(Column(BYTES, all_true(len(keys)), data, offsets), missing[:count])

    def keep(self, keys: Column, rows: Column, since_ms: int, until_ms: Ints) -> None:
        size = _HEAD_SIZE * len(keys) + len(keys.values) + len(rows.values)
        if not self._has_room(size, len(keys)) or 2 * self._dead_bytes > self._end + _SPARE_BYTES:
            self.clear()
        if self._has_room(size, len(keys)):
            if 2 * (self._entries + len(keys)) > len(self._slots):
                self._slots = _regrown(self._slots, 2 << (self._entries + len(keys)).bit_length())
            packed = keys.values, keys.offsets, rows.values, rows.offsets
            self._end, added, dead_bytes = _keep(
                self._slots, self._arena, self._end, *packed, since_ms, until_ms
            )
            self._entries += added
            self._dead_bytes += dead_bytes

    def forget(self, keys: Column) -> None:
        _forget(self._slots, self._arena, keys.values, keys.offsets)

    def _has_room(self, size: int, entries: int) -> bool:
        return self._end + size <= len(self._arena) and self._entries + entries <= self._most_entries


@inline
def _has_key(arena: Bytes, entry: int, keys: Bytes, start: int, stop: int) -> bool:
    if load_word(arena, entry + _KEY_SIZE) != stop - start:
        return False
    difference = 0
    for i in range(stop - start):
        difference |= arena[index(entry + _HEAD_SIZE + i)] ^ keys[index(start + i)]
    return difference == 0


@inline
def _slot_of(slots: IntMatrix, arena: Bytes, word: int, keys: Bytes, start: int, stop: int) -> int:
    """The slot of the key whose hash is `word`, or else the empty one where it belongs."""
    slot = word & (len(slots) - 1)
    while slots[slot, 1] and not (
        slots[slot, 0] == word and _has_key(arena, slots[slot, 1], keys, start, stop)
    ):
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@inline
def _hash(keys: Bytes, bounds: Ints, row: int) -> int:
    return int(np.int64(xxh64(keys, bounds[row], bounds[row + 1])))


@kernel
def _probe(
    slots: IntMatrix,
    arena: Bytes,
    keys: Bytes,
    bounds: Ints,
    time_ms: int,
    offsets: OutInts,
    missing: OutInts,
) -> tuple[int, Bytes]:
    entries = np.empty(len(bounds) - 1, np.int64)
    for row in range(len(entries)):
        entries[row] = _hash(keys, bounds, row)
    for row in range(len(entries)):  # Touches each likely entry. With no branch here, the waits overlap.
        missing[row] = arena[slots[entries[row] & (len(slots) - 1), 1]] if len(arena) else 0
    offsets[0] = count = 0
    for row in range(len(entries)):
        entry = slots[_slot_of(slots, arena, entries[row], keys, bounds[row], bounds[row + 1]), 1]
        holds = entry and load_word(arena, entry + _SINCE) <= time_ms < load_word(arena, entry + _UNTIL)
        offsets[row + 1] = offsets[row] + (load_word(arena, entry + _ROW_SIZE) if holds else 0)
        entries[row], missing[count] = entry + _HEAD_SIZE + bounds[row + 1] - bounds[row], row
        count += not holds
    data = np.empty(offsets[-1], np.uint8)
    for row in range(len(entries)):
        if offsets[row + 1] > offsets[row]:
            copy_bytes(data, offsets[row], arena, entries[row], offsets[row + 1] - offsets[row])
    return count, data


@kernel
def _keep(
    slots: OutIntMatrix, arena: OutBytes, end: int,
    keys: Bytes, bounds: Ints, rows: Bytes, offsets: Ints, since_ms: int, until_ms: Ints,
) -> tuple[int, int, int]:  # fmt: skip
    """Returns the arena's new end, how many of the keys are new, and the bytes of entries left behind."""
    added = dead_bytes = 0
    for row in range(len(until_ms)):
        key_size, row_size = bounds[row + 1] - bounds[row], offsets[row + 1] - offsets[row]
        word = _hash(keys, bounds, row)
        slot = _slot_of(slots, arena, word, keys, bounds[row], bounds[row + 1])
        entry = slots[slot, 1]
        if not entry or load_word(arena, entry + _ROW_SIZE) != row_size:
            added += entry == 0
            dead_bytes += _HEAD_SIZE + key_size + load_word(arena, entry + _ROW_SIZE) if entry else 0
            entry, end = end, end + _HEAD_SIZE + key_size + row_size
        slots[slot, 0], slots[slot, 1] = word, entry
        store_word(arena, entry + _SINCE, since_ms)
        store_word(arena, entry + _UNTIL, until_ms[row])
        store_word(arena, entry + _KEY_SIZE, key_size)
        store_word(arena, entry + _ROW_SIZE, row_size)
        copy_bytes(arena, entry + _HEAD_SIZE, keys, bounds[row], key_size)
        copy_bytes(arena, entry + _HEAD_SIZE + key_size, rows, offsets[row], row_size)
    return end, added, dead_bytes


@kernel
def _forget(slots: IntMatrix, arena: OutBytes, keys: Bytes, bounds: Ints) -> None:
    for row in range(len(bounds) - 1):
        entry = slots[_slot_of(slots, arena, _hash(keys, bounds, row), keys, bounds[row], bounds[row + 1]), 1]
        if entry:
            store_word(arena, entry + _UNTIL, load_word(arena, entry + _SINCE))


@kernel
def _regrown(slots: IntMatrix, size: int) -> IntMatrix:
    grown = np.zeros((size, 2), np.int64)
    for old in range(len(slots)):
        if slots[old, 1]:
            slot = slots[old, 0] & (size - 1)
            while grown[slot, 1]:
                slot = (slot + 1) & (size - 1)
            grown[slot, 0], grown[slot, 1] = slots[old, 0], slots[old, 1]
    return grown
