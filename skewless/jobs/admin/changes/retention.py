"""Chooses the archived rows that no kept plan and no retained sample can still see."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from skewless.feature_defs.plan import Plan
from skewless.online.commit_log import FreedHistory, Segments, key_fingerprints
from skewless.online.ingest import archive_retention_ms
from skewless.pipelines.columns import group_codes, key_columns
from skewless.pipelines.formats.archive import (
    LOAD_MARKS_PREFIX,
    CommitRun,
    FreedRows,
    as_declared,
    retracted_copies,
)
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import DAY_MS, TIMELESS_MS, Source, SourceRows


class Horizon(NamedTuple):
    """No request that may still be served or rebuilt is earlier than `time_ms`, or has a lower `pin`."""

    time_ms: int
    pin: int


class Retention:
    """Chooses the rows of `segments` that lie behind the horizon for all of the plans."""

    def __init__(self, plans: Iterable[Plan], horizon: Horizon, segments: Segments) -> None:
        self._horizon = horizon
        self._segments, self._retractions = segments, segments.retractions()
        self._needed_ms: dict[str, float] = {}
        tables: dict[str, list[tuple[Source, tuple[str, ...]]]] = {}
        for plan in plans:
            for leaf in (leaf for leaf in plan.sources.values() if not leaf.members):
                if leaf.kind == "events":
                    for rows_of, needed_ms in archive_retention_ms(plan, leaf).items():
                        self._needed_ms[rows_of] = max(needed_ms, self._needed_ms.get(rows_of, 0))
                else:
                    groups = [group for group in plan.groups.values() if leaf in group.source.leaves]
                    tables.setdefault(leaf.rows_fingerprint, []).extend((leaf, group.key) for group in groups)
        self._tables = tables
        self._superseded = {of: self._versions_gone(keys, segments) for of, keys in tables.items()}

    def expired(self, run: CommitRun) -> Bools:
        """Marks the rows to free: a table's replaced rows, old events, and old rows of unused sources.

        A retracted row and the retraction's copy of it are judged alike, so they go together.
        """
        rows, source = run.rows, run.commits[0].schema.rows_fingerprint
        if source in self._superseded:
            return np.isin(_places(run), self._superseded[source])
        if source in self._needed_ms:
            earliest_ms = self._horizon.time_ms - self._needed_ms[source]
            return np.maximum(rows.time_ms, rows.arrival_ms) < earliest_ms
        is_old = np.array([commit.time_ms <= self._horizon.time_ms for commit in run.commits])
        return is_old.repeat([commit.row_count for commit in run.commits])

    def note_in(self, history: FreedHistory) -> None:
        """Records the days that are about to lose rows, and how many rows each of them has now."""
        rows: Counter[tuple[str, int]] = Counter()
        newest_ms: dict[tuple[str, int], int] = {}
        for run in self._segments.runs():
            if not (first := run.commits[0]).source.startswith(LOAD_MARKS_PREFIX) and not first.is_retraction:
                stands = self._retractions.marked(run).rows.stands
                source, time_ms = first.schema.rows_fingerprint, run.rows.time_ms[stands]
                days, places, counts = np.unique(time_ms // DAY_MS, return_inverse=True, return_counts=True)
                latest, is_expired = np.full(len(days), TIMELESS_MS - 1), self.expired(run)[stands]
                np.maximum.at(latest, places[is_expired], time_ms[is_expired])
                for day, count, freed_ms in zip(days.tolist(), counts.tolist(), latest.tolist(), strict=True):
                    rows[source, day] += count
                    if freed_ms >= TIMELESS_MS:
                        newest_ms[source, day] = max(freed_ms, newest_ms.get((source, day), freed_ms))
        for source in {source for source, _ in newest_ms}:
            keys = [key_fingerprints(leaf, key) for leaf, key in self._tables.get(source, ())]
            freed = history.sources.setdefault(source, FreedRows(keys=keys))
            freed.keys = [key for key in freed.keys if key in keys]
        for (source, day), freed_ms in newest_ms.items():
            if source not in self._tables:
                history.sources[source].note_day(day, freed_ms, rows[source, day])

    def _versions_gone(self, keys: Collection[tuple[Source, tuple[str, ...]]], segments: Segments) -> Ints:
        """The places of a table's rows that a later row replaces under every one of the `keys`."""
        if not keys:
            return np.arange(0)
        table = next(iter(keys))[0]
        runs = list(map(self._retractions.marked, segments.runs(of=table)))
        retracting = self._retractions.runs(table.rows_fingerprint)
        if not runs and not retracting:
            return np.arange(0)
        distinct = {(key, *map(leaf.column_fingerprints.get, key)): (leaf, key) for leaf, key in keys}
        rows = [*(run.rows for run in runs), *map(retracted_copies, retracting)]
        hidden = [self._hidden(as_declared(leaf.narrowed(key), rows), key) for leaf, key in distinct.values()]
        return np.concatenate([_places(run) for run in (*runs, *retracting)])[np.logical_and.reduce(hidden)]

    def _hidden(self, rows: SourceRows, key: tuple[str, ...]) -> Bools:
        """Marks the rows that a later row of the same key has replaced for every request past the horizon."""
        if rows.commit is None:
            return np.zeros(0, np.bool_)
        codes, count = group_codes(key_columns(key, rows.columns, len(rows)))
        is_seen = np.maximum(rows.time_ms, rows.arrival_ms) <= self._horizon.time_ms
        is_seen &= (rows.commit <= self._horizon.pin) & (codes >= 0) & rows.stands
        age = np.where(rows.time_ms == TIMELESS_MS, rows.commit, rows.time_ms)
        latest = np.full(count + 1, TIMELESS_MS)
        np.maximum.at(latest, codes[is_seen], age[is_seen])
        return age < latest[codes]


def _places(run: CommitRun) -> Ints:
    """Gives each row a number that is unique in the archive, from its commit and its place in that."""
    assert run.rows.commit is not None
    first = np.searchsorted(run.rows.commit, run.rows.commit)
    return run.rows.commit * 2**28 + np.arange(len(first)) - first
