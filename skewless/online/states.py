"""The states that the store keeps, and how new rows change them."""

from collections.abc import Iterable

import numpy as np

from skewless.online.keyspace import Keyspace
from skewless.online.store import Store
from skewless.pipelines.column import Column
from skewless.pipelines.datatypes import INT64, list_of
from skewless.pipelines.dedupe import repeats_of
from skewless.pipelines.fingerprints import fingerprint
from skewless.pipelines.grouping import first_rows, group_codes, group_rows
from skewless.pipelines.packing import Packer, join_bytes, split_bytes
from skewless.pipelines.source_rows import SourceRows
from skewless.pipelines.specs import Group, Source
from skewless.pipelines.stored import state_fingerprint, stored_group
from skewless.pipelines.stored.keys import arrange, key_columns

Entries = Iterable[tuple[bytes, bytes]]


class GroupState:
    """A group's merged rows, by key."""

    def __init__(self, group: Group) -> None:
        self.source = group.source
        self.engine = stored_group(group)
        self.keyspace = Keyspace(state_fingerprint(group), [group.source.types[name] for name in group.key])
        self._key = group.key

    def changes(self, store: Store, rows: SourceRows, now_ms: int) -> Entries:
        self.engine.check(rows)
        columns = key_columns(self._key, rows.columns, len(rows))
        codes, count = group_codes(columns)
        firsts = first_rows(codes, count)
        keys = self.keyspace.keys([column.take(firsts) for column in columns])
        merged = self.engine.merge(join_bytes(store.get(keys)), arrange(rows, codes, count), now_ms)
        return zip(keys, split_bytes(merged), strict=True)


class CountedIds:
    """For each id of a source's events, the arrivals of those that were counted."""

    def __init__(self, leaf: Source) -> None:
        self.source = leaf
        self.keyspace = Keyspace(fingerprint("ids", leaf), [leaf.types[name] for name in leaf.id])
        self._arrivals = Packer([list_of(INT64)])

    def without_repeats(self, store: Store, rows: SourceRows) -> SourceRows:
        keys = self.keyspace.keys([rows.columns[name] for name in self.source.id])
        repeats = repeats_of(self.source, rows.arrival_ms, self._counted(store, keys))
        return rows.take(np.flatnonzero(~repeats)) if repeats.any() else rows

    def changes(self, store: Store, rows: SourceRows, now_ms: int) -> Entries:
        ids = [rows.columns[name] for name in self.source.id]
        codes, count = group_codes(ids)
        firsts = first_rows(codes, count)
        keys = self.keyspace.keys([column.take(firsts) for column in ids])
        counted = self._counted(store, keys)
        order, offsets = group_rows(np.concatenate([np.arange(count).repeat(counted.lengths), codes]), count)
        arrivals = np.concatenate([counted.children[0].values, rows.arrival_ms])[order]
        return zip(
            keys,
            split_bytes(self._arrivals.pack([Column.lists(offsets, Column.ints(arrivals))])),
            strict=True,
        )

    def _counted(self, store: Store, keys: list[bytes]) -> Column:
        return self._arrivals.unpack(join_bytes(store.get(keys)))[0]


State = GroupState | CountedIds
