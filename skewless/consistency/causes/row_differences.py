"""Pairs the rows of a source's files with those in its archive, and says how each pair differs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from skewless.consistency.differences import rounded
from skewless.feature_defs.parsing.schema import Cause
from skewless.offline.engines import has_no_null
from skewless.pipelines.columns import (
    Column,
    first_rows,
    group_codes,
    key_columns,
    match_codes,
    matched_pairs,
    pack,
    sort_order,
)
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import NOT_RETRACTED, Source, SourceRows


class RowStatus(IntEnum):
    """How a row compares with the other side. All but the first are named after their cause."""

    SAME = 0
    ROUNDING = 1
    CHANGED_DATA = 2
    DUPLICATE = 3
    MISSING_OFFLINE = 4
    MISSING_ONLINE = 5
    CORRECTION = 6


STATUS_OF: dict[Cause, RowStatus] = {
    "rounding": RowStatus.ROUNDING,
    "changed_data": RowStatus.CHANGED_DATA,
    "correction": RowStatus.CORRECTION,
    "duplicate": RowStatus.DUPLICATE,
    "missing_offline": RowStatus.MISSING_OFFLINE,
    "missing_online": RowStatus.MISSING_ONLINE,
}
SUSPECTS: tuple[Cause, ...] = (*STATUS_OF, "late_data")
"""The causes that lie in a source's rows. Lateness is last, as it hides the others."""


class RowDifferences(NamedTuple):
    """Holds a source's rows from both sides as entries, each with its `RowStatus`.

    A row that is the same on both sides is one entry, which `is_online`. Any other row is an entry of its
    own. An offline entry has the commit of its counterpart, or 0, and `is_shared` marks the entries that have
    one. `member` numbers each entry's leaf of the source.

    A `CORRECTION` is an online entry: either a row that was retracted, or the row that replaced one and is
    the same on both sides.
    """

    rows: SourceRows
    status: Ints
    is_online: Bools
    is_shared: Bools
    member: Ints

    @staticmethod
    def of(
        source: Source, key: Sequence[str], sides: Sequence[tuple[SourceRows, SourceRows]]
    ) -> "RowDifferences":
        """Pairs the rows. `sides` has the offline and the archived rows of each leaf."""
        parts = [_RowPairing(leaf, key, *rows) for leaf, rows in zip(source.leaves, sides, strict=True)]
        rows, *marks = zip(*(entries for part in parts for entries in part.entries()), strict=True)
        member = (np.arange(len(rows)) // 2).repeat([len(part) for part in rows])
        commit, status, is_online, is_shared = map(np.concatenate, marks)
        joined = replace(SourceRows.concat(source, rows), commit=commit)
        return RowDifferences(joined, status, is_online, is_shared, member)

    @property
    def commit(self) -> Ints:
        assert self.rows.commit is not None
        return self.rows.commit

    def suspects(self) -> list[Cause]:
        """Returns the causes that these entries could give."""
        return [cause for cause in SUSPECTS if cause not in STATUS_OF or STATUS_OF[cause] in self.status]

    def present_under(self, causes: Collection[Cause]) -> Bools:
        applied = np.isin(self.status, [STATUS_OF[cause] for cause in causes if cause in STATUS_OF])
        is_on_both_sides = np.isin(self.status, [RowStatus.SAME, RowStatus.CORRECTION]) & self.is_shared
        return is_on_both_sides | (applied == self.is_online)

    def under(self, causes: Collection[Cause]) -> SourceRows:
        """Returns the offline rows as these causes alone would edit them. All causes give the archive."""
        is_pinned = np.where(
            self.status == RowStatus.CORRECTION, "correction" in causes, "late_data" in causes
        )
        commit = np.where(self.is_shared & ~is_pinned, 0, self.commit)
        return replace(self.rows, commit=commit).take(np.flatnonzero(self.present_under(causes)))


def content_order(rows: SourceRows) -> Ints:
    """Returns the order of the rows by time, by their columns and by arrival.

    Equal rows keep their places.
    """
    columns = [rows.columns[name] for name in sorted(rows.columns)]
    return sort_order(
        [Column.ints(rows.time_ms), *columns, Column.ints(rows.arrival_ms), Column.bools(rows.are_deleted)]
    )


class _PairedSide:
    """One side's rows. `counterpart` is the row of the other side that each row stands for, or -1."""

    def __init__(self, rows: SourceRows, lacking: RowStatus) -> None:
        self.rows, self._lacking = rows, lacking
        self.status = np.full(len(rows), lacking.value)
        self.counterpart = np.full(len(rows), -1)

    @property
    def unpaired(self) -> Ints:
        return np.flatnonzero(self.status == self._lacking)


_Identity = Callable[[SourceRows], Sequence[Column]]


class _RowPairing:
    """Pairs rows by ever looser identities. What is left over is missing from the other side."""

    def __init__(self, leaf: Source, key: Sequence[str], offline: SourceRows, online: SourceRows) -> None:
        self._leaf = leaf
        self._offline = _PairedSide(offline, RowStatus.MISSING_ONLINE)
        self._online = _PairedSide(online, RowStatus.MISSING_OFFLINE)
        self._online.status[~online.stands] = RowStatus.CORRECTION
        if leaf.is_timeless:
            self._match_versions(lambda rows: key_columns(key, rows.columns, len(rows)))
        else:
            self._match_events(key)
        if online.retracted is not None:
            self._mark_replacements(key)

    def entries(self) -> list[tuple[SourceRows, Ints, Ints, Bools, Bools]]:
        offline, online = self._offline, self._online
        commit = np.empty(0, np.int64) if online.rows.commit is None else online.rows.commit
        own = np.flatnonzero(offline.status != RowStatus.SAME)
        counterpart = offline.counterpart[own]
        offline_marks = (np.append(commit, 0)[counterpart], offline.status[own], own < 0, counterpart >= 0)
        online_marks = (commit, online.status, commit >= 0, online.counterpart >= 0)
        return [(offline.rows.take(own), *offline_marks), (online.rows, *online_marks)]

    def _match_versions(self, key: _Identity) -> None:
        """A table with no time has one row a key offline, and online each version that was ever ingested."""
        self._pair(key)
        self._mark_copies(self._offline, key, RowStatus.DUPLICATE)
        self._mark_copies(self._online, self._content(self._leaf.columns), RowStatus.DUPLICATE)
        later = self._mark_copies(self._online, key, RowStatus.CHANGED_DATA)
        # A version that restores the first one is a change too, and no mere copy.
        copies = np.flatnonzero(self._online.status == RowStatus.DUPLICATE)
        changed_keys = key(self._online.rows.take(later))
        restoring = match_codes(changed_keys, key(self._online.rows.take(copies)))[1] >= 0
        self._online.status[copies[restoring]] = RowStatus.CHANGED_DATA

    def _match_events(self, key: Sequence[str]) -> None:
        leaf, content = self._leaf, self._content(self._leaf.columns)
        self._pair(lambda rows: [*content(rows), Column.ints(rows.arrival_ms)])
        self._pair(content, by_content=True)
        has_id = leaf.kind == "events" and bool(leaf.id)

        def by_id(rows: SourceRows) -> list[Column]:
            return [rows.columns[name] for name in leaf.id]

        if has_id:
            self._pair(by_id, by_content=True)
        for side in (self._offline, self._online):
            self._mark_copies(side, content, RowStatus.DUPLICATE)
            if has_id:
                self._mark_copies(side, by_id, RowStatus.DUPLICATE)
        if not has_id:
            self._pair(self._content(key, with_deleted=False), by_content=True)
        if not has_id and leaf.kind == "events" and (others := leaf.columns.keys() - set(key)):
            self._pair(self._content(others), by_content=True)

    def _mark_replacements(self, key: Sequence[str]) -> None:
        """Marks the rows that were committed after a retracted row with their id, time or key."""
        leaf, rows, status = self._leaf, self._online.rows, self._online.status
        assert rows.commit is not None
        identities = [[Column.ints(rows.time_ms)]]
        if leaf.kind == "table":
            identities[0] += key_columns(key, rows.columns, len(rows))
        elif leaf.id:
            ids = [rows.columns[name] for name in leaf.id]
            identities = [ids, [identities[0][0].null_unless(~has_no_null(ids))]]
        for identity in identities:
            codes, count = group_codes(identity)
            first_commits, is_retracted = np.full(count + 1, NOT_RETRACTED), ~rows.stands & (codes >= 0)
            np.minimum.at(first_commits, codes[is_retracted], rows.commit[is_retracted])
            status[(status == RowStatus.SAME) & (rows.commit > first_commits[codes])] = RowStatus.CORRECTION

    @staticmethod
    def _content(names: Collection[str], *, with_deleted: bool = True) -> _Identity:
        def content(rows: SourceRows) -> list[Column]:
            deleted = [Column.bools(rows.are_deleted)] if with_deleted else []
            return [pack([Column.ints(rows.time_ms), *deleted, *(rows.columns[n] for n in sorted(names))])]

        return content

    def _pair(self, identity: _Identity, *, by_content: bool = False) -> None:
        """Pairs the rows of each identity in order. If `by_content`, their place in a file plays no part."""
        offline, online = self._offline, self._online
        ours, theirs = offline.unpaired, online.unpaired
        if len(ours) and len(theirs):
            if by_content:
                ours, theirs = (
                    rows[content_order(side.rows.take(rows))]
                    for side, rows in ((offline, ours), (online, theirs))
                )
            left, right = matched_pairs(identity(offline.rows.take(ours)), identity(online.rows.take(theirs)))
            ours, theirs = ours[left], theirs[right]
            offline.counterpart[ours], online.counterpart[theirs] = theirs, ours
            status = self._likeness(offline.rows.take(ours), online.rows.take(theirs))
            offline.status[ours] = online.status[theirs] = status

    def _likeness(self, ours: SourceRows, theirs: SourceRows) -> Ints:
        content = self._content(self._leaf.columns)
        left, right, _ = match_codes(content(ours), content(theirs))
        near = (ours.time_ms == theirs.time_ms) & (ours.arrival_ms == theirs.arrival_ms)
        near &= ours.are_deleted == theirs.are_deleted
        unsure = np.flatnonzero(near & (left != right))
        for name in self._leaf.columns:
            near[unsure] &= rounded(ours.columns[name].take(unsure), theirs.columns[name].take(unsure))
        return np.select(
            [near & (left == right), near], [RowStatus.SAME, RowStatus.ROUNDING], RowStatus.CHANGED_DATA
        )

    def _mark_copies(self, side: _PairedSide, identity: _Identity, status: RowStatus) -> Ints:
        """Marks and returns the rows that repeat a paired row of their own side."""
        spare, known = side.unpaired, np.flatnonzero(side.counterpart >= 0)
        if not len(spare):
            return spare
        codes, found, count = match_codes(identity(side.rows.take(known)), identity(side.rows.take(spare)))
        copies = spare[found >= 0]
        side.status[copies] = status
        if side is self._offline:  # It is as late as its original.
            side.counterpart[copies] = side.counterpart[known[first_rows(codes, count)[found[found >= 0]]]]
        return copies
