"""A source's rows in its files against those in the archive, entry by entry."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np

from skewless.consistency.differences import rounded
from skewless.feature_defs.parsing.schema import Cause
from skewless.pipelines.columns import Column, first_rows, key_columns, match_codes, matched_pairs, pack
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Source, SourceRows


class RowStatus(IntEnum):
    """How an entry stands with the other side. All but the first are named after their cause."""

    SAME = 0
    ROUNDING = 1
    CHANGED_DATA = 2
    DUPLICATE = 3
    MISSING_OFFLINE = 4
    MISSING_ONLINE = 5


STATUS_OF: dict[Cause, RowStatus] = {
    "rounding": RowStatus.ROUNDING,
    "changed_data": RowStatus.CHANGED_DATA,
    "duplicate": RowStatus.DUPLICATE,
    "missing_offline": RowStatus.MISSING_OFFLINE,
    "missing_online": RowStatus.MISSING_ONLINE,
}
SUSPECTS: tuple[Cause, ...] = (*STATUS_OF, "late_data")
"""Lateness is last, as it hides the others."""


@dataclass(frozen=True)
class RowDifferences:
    """A row that is the same on both sides is one entry, which `is_online`; any other row is an entry too.

    An offline entry has the commit of its counterpart, or 0. `is_shared` marks the entries that have one.
    `member` numbers each entry's leaf of the source.
    """

    source: Source
    rows: SourceRows
    commit: Ints
    status: Ints
    is_online: Bools
    is_shared: Bools
    member: Ints

    @staticmethod
    def of(
        source: Source, key: Sequence[str], sides: Sequence[tuple[SourceRows, SourceRows]]
    ) -> "RowDifferences":
        """`sides` has the offline and the archived rows of each leaf. `key` helps to tell rows apart."""
        parts = [_Matching(leaf, key, *rows) for leaf, rows in zip(source.leaves, sides, strict=True)]
        rows, *marks = zip(*(entries for part in parts for entries in part.entries()), strict=True)
        member = (np.arange(len(rows)) // 2).repeat([len(part) for part in rows])
        commit, status, is_online, is_shared = map(np.concatenate, marks)
        joined = replace(SourceRows.concat(source, rows), commit=commit)
        return RowDifferences(source, joined, commit, status, is_online, is_shared, member)

    def take(self, entries: Ints) -> "RowDifferences":
        marks: list[Any] = [self.commit, self.status, self.is_online, self.is_shared, self.member]
        return RowDifferences(self.source, self.rows.take(entries), *(mark[entries] for mark in marks))

    def suspects(self) -> list[Cause]:
        """The causes that these entries could give."""
        return [cause for cause in SUSPECTS if cause not in STATUS_OF or STATUS_OF[cause] in self.status]

    def present_under(self, causes: Collection[Cause]) -> Bools:
        applied = np.isin(self.status, [STATUS_OF[cause] for cause in causes if cause in STATUS_OF])
        return (self.status == RowStatus.SAME) | (applied == self.is_online)

    def under(self, causes: Collection[Cause]) -> SourceRows:
        """The offline rows, edited by these causes alone. With all of them, that is the archive."""
        commit = self.commit if "late_data" in causes else np.where(self.is_shared, 0, self.commit)
        return replace(self.rows, commit=commit).take(np.flatnonzero(self.present_under(causes)))


class _Side:
    """`partner` is the row of the other side that each row stands for, or -1."""

    def __init__(self, rows: SourceRows, lacking: RowStatus) -> None:
        self.rows, self._lacking = rows, lacking
        self.status = np.full(len(rows), lacking.value)
        self.partner = np.full(len(rows), -1)

    @property
    def unsettled(self) -> Ints:
        return np.flatnonzero(self.status == self._lacking)


_Identity = Callable[[SourceRows], Sequence[Column]]


class _Matching:
    """Pairs rows by ever looser identities. What is left over is missing from the other side."""

    def __init__(self, leaf: Source, key: Sequence[str], offline: SourceRows, online: SourceRows) -> None:
        self._leaf = leaf
        self._offline = _Side(offline, RowStatus.MISSING_ONLINE)
        self._online = _Side(online, RowStatus.MISSING_OFFLINE)
        if leaf.is_timeless:
            self._match_versions(lambda rows: key_columns(key, rows.columns, len(rows)))
        else:
            self._match_events(key)

    def entries(self) -> list[tuple[SourceRows, Ints, Ints, Bools, Bools]]:
        offline, online = self._offline, self._online
        commit = np.empty(0, np.int64) if online.rows.commit is None else online.rows.commit
        own = np.flatnonzero(offline.status != RowStatus.SAME)
        partner = offline.partner[own]
        offline_marks = (np.append(commit, 0)[partner], offline.status[own], own < 0, partner >= 0)
        online_marks = (commit, online.status, commit >= 0, online.partner >= 0)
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
        self._pair(content)
        has_id = leaf.kind == "events" and bool(leaf.id)

        def by_id(rows: SourceRows) -> list[Column]:
            return [rows.columns[name] for name in leaf.id]

        if has_id:
            self._pair(by_id)
        for side in (self._offline, self._online):
            self._mark_copies(side, content, RowStatus.DUPLICATE)
            if has_id:
                self._mark_copies(side, by_id, RowStatus.DUPLICATE)
        if not has_id:
            self._pair(self._content(key, with_deleted=False))
        if not has_id and leaf.kind == "events" and (others := leaf.columns.keys() - set(key)):
            self._pair(self._content(others))

    @staticmethod
    def _content(names: Collection[str], *, with_deleted: bool = True) -> _Identity:
        def content(rows: SourceRows) -> list[Column]:
            deleted = [Column.bools(rows.are_deleted)] if with_deleted else []
            return [pack([Column.ints(rows.time_ms), *deleted, *(rows.columns[n] for n in sorted(names))])]

        return content

    def _pair(self, identity: _Identity) -> None:
        offline, online = self._offline, self._online
        ours, theirs = offline.unsettled, online.unsettled
        if len(ours) and len(theirs):
            left, right = matched_pairs(identity(offline.rows.take(ours)), identity(online.rows.take(theirs)))
            ours, theirs = ours[left], theirs[right]
            offline.partner[ours], online.partner[theirs] = theirs, ours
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

    def _mark_copies(self, side: _Side, identity: _Identity, status: RowStatus) -> Ints:
        """Settles, and returns, the rows that repeat a paired row of their own side."""
        spare, known = side.unsettled, np.flatnonzero(side.partner >= 0)
        if not len(spare):
            return spare
        codes, found, count = match_codes(identity(side.rows.take(known)), identity(side.rows.take(spare)))
        copies = spare[found >= 0]
        side.status[copies] = status
        if side is self._offline:  # It is as late as its original.
            side.partner[copies] = side.partner[known[first_rows(codes, count)[found[found >= 0]]]]
        return copies
