"""Records which keys the last few commits changed, so that a row cache need only drop those.

The records are a ring of slots in the store, and each is written together with its commit.
"""

from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from skewless.online.stores.interface import Entry, StoreReader
from skewless.online.stores.keyspace import INVALIDATION_PREFIX, Head
from skewless.pipelines.columns import BYTES, Column, all_true, offsets_of

_SLOTS = 256
_MAX_KEYS = 4096


def invalidation_entries(before: Head, after: Head, written: Sequence[Entry]) -> list[Entry]:
    """The record of a write, or no record if it has too many keys, which makes caches drop everything.

    A record holds the two commit numbers, the number of keys, each key's length, and then the keys.
    """
    if len(written) > _MAX_KEYS:
        return []
    keys = list(map(itemgetter(0), written))
    numbers = np.array([before.commit, after.commit, len(keys), *map(len, keys)], "<i8")
    return [(_slot(before.commit), b"".join([numbers.tobytes(), *keys]))]


def cleared_invalidations() -> list[Entry]:
    """The entries that remove every record."""
    return [(_slot(commit), b"") for commit in range(_SLOTS)]


def changed_keys(store: StoreReader, old: Head, new: Head) -> Column | None:
    """The keys written between two heads, or None if any key may have been.

    Keys that have only expired are left out, since that changes no answer.
    """
    if old.epoch != new.epoch or not 0 <= new.commit - old.commit <= _SLOTS:
        return None
    records = store.get([_slot(commit) for commit in range(old.commit, new.commit)])
    keys, commit = [], old.commit
    while commit < new.commit:
        record = records[commit - old.commit]
        if record is None:
            return None
        before, after, count = np.frombuffer(record, "<i8", 3).tolist()
        if before != commit:
            return None
        offsets = offsets_of(np.frombuffer(record, "<i8", count, offset=24))
        text = np.frombuffer(record, np.uint8)[24 + 8 * count :]
        keys.append(Column(BYTES, all_true(count), text, offsets))
        commit = after
    return Column.concat_as(BYTES, keys)


def _slot(commit: int) -> bytes:
    return INVALIDATION_PREFIX + bytes([commit % _SLOTS])
