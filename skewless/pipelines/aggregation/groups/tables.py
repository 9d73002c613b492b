"""The engine for a group of lookups, which read the latest row of a table as of each request."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
import pyarrow as pa

from skewless.errors import InputError
from skewless.pipelines.aggregation.groups.interface import GroupValues
from skewless.pipelines.aggregation.groups.sorted_rows import SortedRows, sort_rows
from skewless.pipelines.aggregation.windows import (
    NEVER,
    TABLE_LAG_MS,
    Queries,
    Timeline,
    WindowEdges,
    newest_row,
)
from skewless.pipelines.columns import (
    BOOL,
    BYTES,
    INT64,
    Column,
    Packer,
    as_version,
    first_rows,
    from_arrow,
    group_codes,
    key_columns,
    list_of,
    match_codes,
    struct_of,
    to_arrow,
)
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import MEMBER, Group, Lookup, SourceRows, Window

_STATE = list_of(struct_of(INT64, INT64, BOOL, BYTES))


class TableGroup:
    """Implements `GroupEngine` for a table.

    A key's state is a list of versions: the latest one that is visible, until its `ttl` ends, and any that
    are not visible yet. A version holds its time, its arrival, whether it is deleted, and the packed row.
    That row has every declared column, since any of them may have to break a tie.

    In a union of snapshots each member has versions of its own, as a key that one drops may be in another.
    The last member that has a row for the key gives it.
    """

    def __init__(self, group: Group) -> None:
        source = group.source
        self._group = group
        self._columns = sorted(source.columns)
        self._tie_columns = [*source.id, *self._columns]
        self._looked_up = {name: s.column for name, s in group.features.items() if isinstance(s, Lookup)}
        self._rows = Packer([source.types[name] for name in self._columns])
        self._states = Packer([_STATE])
        extent = () if group.ttl_ms is None or source.is_timeless else (Window(group.ttl_ms),)
        self._edges = WindowEdges([extent], TABLE_LAG_MS)
        self._is_snapshots = source.declared_kind == "snapshots"
        members = [member.name for member in source.members if member.snapshots]
        self._members = from_arrow(pa.array(members)) if members else None

    def check(self, rows: SourceRows) -> None:
        """Raises `InputError` if the files of a table with no `time` have two different rows for a key."""
        if not self._group.source.is_timeless or rows.commit is not None or not len(rows):
            return
        keys = key_columns(self._group.key, rows.columns, len(rows))
        codes, count = group_codes(keys)
        if count == np.count_nonzero(codes >= 0):
            return
        versions, _ = group_codes([self._packed(rows), Column.bools(rows.are_deleted)])
        firsts = np.append(first_rows(codes, count), 0)[codes]
        for row in np.flatnonzero((codes >= 0) & (versions != versions[firsts]))[:1].tolist():
            values = (to_arrow(column.slice(row, row + 1))[0].as_py() for column in keys)
            key = ", ".join(f"{name}={value!r}" for name, value in zip(self._group.key, values, strict=False))
            raise InputError(
                f"{rows.locate(row)}: table {self._group.source.name!r} has two different rows for "
                f"{key or 'its empty key'}, this and {rows.locate(int(firsts[row]))}; "
                "drop one, or declare a `time` so that the latest counts"
            )

    def read_rows(
        self, sorted_rows: SortedRows, queries: Queries, names: Sequence[str], earlier: Column | None = None
    ) -> GroupValues:
        if earlier is not None:
            versions, keys = self._versions(earlier)
            both = SourceRows.concat(self._group.source, [versions, sorted_rows.rows.take(sorted_rows.order)])
            sorted_rows = sort_rows(both, np.concatenate([keys, sorted_rows.timeline.keys]), len(earlier))
        rows, order, timeline = sorted_rows.rows, sorted_rows.order, sorted_rows.timeline
        deleted = rows.are_deleted

        def tie_columns(tied: Ints) -> list[Column]:
            columns = [rows.columns[name].take(order[tied]) for name in self._tie_columns]
            return self._tie_breakers(columns, deleted[order[tied]])

        if (ties := self._tie_order(timeline, tie_columns)) is not None:
            order, timeline = order[ties], timeline.take(ties)
        members = None if self._members is None else rows.columns[MEMBER].take(order)
        latest = self._latest(timeline, deleted[order], members, queries)
        latest = np.append(order, -1)[latest]
        return GroupValues(
            {name: rows.columns[self._looked_up[name]] for name in names}, latest >= 0, rows=latest
        )

    def merge(self, states: Column, sorted_rows: SortedRows, now_ms: int) -> Column:
        stored, stored_deleted, stored_rows = self._unpacked(states)
        order, timeline = stored.followed_by(sorted_rows.timeline)
        deleted = np.concatenate([stored_deleted, sorted_rows.rows.are_deleted[sorted_rows.order]])
        packed = Column.concat([stored_rows, self._packed(sorted_rows.rows, sorted_rows.order)])

        def tie_columns(tied: Ints) -> list[Column]:
            columns = dict(zip(self._columns, self._rows.unpack(packed.take(order[tied])), strict=True))
            return self._tie_breakers([columns[name] for name in self._tie_columns], deleted[order[tied]])

        if (ties := self._tie_order(timeline, tie_columns)) is not None:
            order, timeline = order[ties], timeline.take(ties)
        keep = np.append(~timeline.visible(now_ms, TABLE_LAG_MS), False)
        members = None if self._members is None else self._members_of(packed.take(order))
        for newest in self._newest(timeline, members, Queries.one_per_key(len(states), now_ms)):
            keep[newest] = True
        kept = np.flatnonzero(keep[:-1])
        order, timeline = order[kept], timeline.take(kept)
        times = map(Column.ints, (timeline.time_ms, timeline.arrival_ms))
        versions = Column.struct([*times, Column.bools(deleted[order]), packed.take(order)])
        lists = Column.lists(timeline.key_offsets, versions)
        return self._states.pack([lists]).null_unless(lists.lengths > 0)

    def combine(self, states: Column, now_ms: int) -> Column:
        versions, keys = self._versions(states)
        return self.merge(Column.nulls(BYTES, 1), sort_rows(versions, np.zeros_like(keys), 1), now_ms)

    def read_states(self, states: Column, time_ms: int | Ints, names: Sequence[str]) -> GroupValues:
        timeline, deleted, packed = self._unpacked(states)
        queries, until_ms = Queries.one_per_key(len(states), time_ms), np.full(len(states), NEVER)
        members = None if self._members is None else self._members_of(packed)
        latest = self._latest(timeline, deleted, members, queries)
        timeline.lower_to_next_change(queries, self._edges, until_ms)
        columns = dict(zip(self._columns, self._rows.unpack(packed.take(latest)), strict=True))
        return GroupValues(
            {name: columns[self._looked_up[name]] for name in names}, latest >= 0, until_ms=until_ms
        )

    def _packed(self, rows: SourceRows, order: Ints | None = None) -> Column:
        return self._rows.pack([rows.columns[name] for name in self._columns], order)

    def _unpacked(self, states: Column) -> tuple[Timeline, Bools, Column]:
        (lists,) = self._states.unpack(states)
        time, arrival, deleted, packed = lists.children[0].children
        return Timeline(lists.offsets, time.values, arrival.values), deleted.values != 0, packed

    def _versions(self, states: Column) -> tuple[SourceRows, Ints]:
        """Returns the rows that the states hold, and the number of each row's key."""
        timeline, deleted, packed = self._unpacked(states)
        columns = dict(zip(self._columns, self._rows.unpack(packed), strict=True))
        return SourceRows(columns, timeline.time_ms, timeline.arrival_ms, deleted), timeline.keys

    def _members_of(self, packed: Column) -> Column:
        return self._rows.unpack(packed)[self._columns.index(MEMBER)]

    def _tie_breakers(self, columns: list[Column], deleted: Bools) -> list[Column]:
        """A changed row of a snapshot is a tombstone and an upsert of one time, and the upsert must win."""
        if self._group.ids_as_versions:
            columns = [*map(as_version, columns[: len(self._group.source.id)]), *columns]
        return [Column.bools(~deleted), *columns] if self._is_snapshots else [*columns, Column.bools(deleted)]

    def _tie_order(self, timeline: Timeline, columns_of: Callable[[Ints], list[Column]]) -> Ints | None:
        """Orders rows of the same key and time. In a table with no `time`, the later commit wins."""
        if not self._group.source.is_timeless:
            return timeline.tie_order(columns_of)
        commit = timeline.commit
        return None if commit is None else timeline.tie_order(lambda tied: [Column.ints(commit[tied])])

    def _latest(self, timeline: Timeline, deleted: Bools, members: Column | None, queries: Queries) -> Ints:
        """Returns each query's latest row, or -1 if it has none or that row is a deletion."""
        newest = self._newest(timeline, members, queries)
        live = (np.where(deleted[rows], -1, rows) for rows in newest) if deleted.any() else newest
        return reduce(lambda earlier, later: np.where(later >= 0, later, earlier), live)

    def _newest(self, timeline: Timeline, members: Column | None, queries: Queries) -> list[Ints]:
        """Returns each query's newest row or -1, for each member of a union of snapshots, or else once."""
        if members is None or self._members is None:
            return [newest_row(*timeline.spans(queries, self._edges))]
        _, codes, count = match_codes([self._members], [members])
        return [
            np.append(own, -1)[newest_row(*timeline.take(own).spans(queries, self._edges))]
            for own in (np.flatnonzero(codes == code) for code in range(count))
        ]
