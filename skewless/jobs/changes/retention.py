"""Which archived rows no kept plan and no retained sample can still see."""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from skewless.feature_defs.plan import Plan
from skewless.online.rewriting.segments import Segments
from skewless.online.writing.catalog import reach_of
from skewless.online.writing.repeats import LoadedRows
from skewless.pipelines.dedupe import has_repeats
from skewless.pipelines.grouping import group_codes
from skewless.pipelines.kernel import Bools, Ints
from skewless.pipelines.records.commits import Run, as_declared
from skewless.pipelines.source_rows import ALWAYS, SourceRows
from skewless.pipelines.specs import Source
from skewless.pipelines.stored.keys import key_columns


class Horizon(NamedTuple):
    """No request that has still to be served or rebuilt is earlier than `time_ms`, or has a lower `pin`."""

    time_ms: int
    pin: int


class Retention:
    """`newest_freed_ms` has, by the meaning of a source's rows, the latest event time that has expired."""

    def __init__(self, plans: Iterable[Plan], horizon: Horizon, segments: Segments) -> None:
        self._horizon = horizon
        self.newest_freed_ms: dict[str, int] = {}
        self._reaches_ms: dict[str, float] = {}
        tables: dict[str, list[tuple[Source, tuple[str, ...]]]] = {}
        for plan in plans:
            for leaf in (leaf for leaf in plan.sources.values() if not leaf.members):
                if leaf.kind == "events":
                    self._add_events(leaf, reach_of(plan, leaf))
                else:
                    groups = [group for group in plan.groups.values() if leaf in group.source.leaves]
                    tables.setdefault(leaf.row_meaning, []).extend((leaf, group.key) for group in groups)
        self._superseded = {of: self._versions_gone(keys, segments) for of, keys in tables.items()}

    def expired(self, run: Run) -> Bools:
        rows, meaning = run.rows, run.commits[0].schema.row_meaning
        if meaning in self._superseded:
            return np.isin(_places(run), self._superseded[meaning])
        if meaning in self._reaches_ms:
            is_past = (
                np.maximum(rows.time_ms, rows.arrival_ms) < self._horizon.time_ms - self._reaches_ms[meaning]
            )
            newest_ms = rows.time_ms[is_past].max(initial=self.newest_freed_ms.get(meaning, ALWAYS))
            self.newest_freed_ms[meaning] = int(newest_ms)
            return is_past
        is_old = np.array([commit.time_ms <= self._horizon.time_ms for commit in run.commits])
        return is_old.repeat([commit.row_count for commit in run.commits])

    def _add_events(self, leaf: Source, reach_ms: int | None) -> None:
        """An event stays while the store may know its id, or loading it again would take it for a repeat."""
        needed_ms = math.inf if reach_ms is None else reach_ms + leaf.dedupe_ms * has_repeats(leaf)
        for meaning in (leaf.row_meaning, LoadedRows(leaf, reach_ms).source.row_meaning):
            self._reaches_ms[meaning] = max(needed_ms, self._reaches_ms.get(meaning, 0))

    def _versions_gone(self, keys: Collection[tuple[Source, tuple[str, ...]]], segments: Segments) -> Ints:
        """The places of a table's rows that a later one hides under every key. With no key, none is."""
        if not keys:
            return np.arange(0)
        runs = list(segments.runs(of=next(iter(keys))[0]))
        if not runs:
            return np.arange(0)
        distinct = {(key, *map(leaf.column_meanings.get, key)): (leaf, key) for leaf, key in keys}
        hidden = [
            self._hidden(as_declared(leaf.narrowed(key), (run.rows for run in runs)), key)
            for leaf, key in distinct.values()
        ]
        return np.concatenate([_places(run) for run in runs])[np.logical_and.reduce(hidden)]

    def _hidden(self, rows: SourceRows, key: tuple[str, ...]) -> Bools:
        if rows.commit is None:
            return np.zeros(0, np.bool_)
        codes, count = group_codes(key_columns(key, rows.columns, len(rows)))
        is_seen = np.maximum(rows.time_ms, rows.arrival_ms) <= self._horizon.time_ms
        is_seen &= (rows.commit <= self._horizon.pin) & (codes >= 0)
        age = np.where(rows.time_ms == ALWAYS, rows.commit, rows.time_ms)
        latest = np.full(count + 1, ALWAYS)
        np.maximum.at(latest, codes[is_seen], age[is_seen])
        return age < latest[codes]


def _places(run: Run) -> Ints:
    """A number for each row that no other row of the archive has: its commit's, and its place in that."""
    assert run.rows.commit is not None
    first = np.searchsorted(run.rows.commit, run.rows.commit)
    return run.rows.commit * 2**28 + np.arange(len(first)) - first
