"""Indexes the archive's rows by key, so that rebuilding a sample reads only the rows of its own keys."""

import functools
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from skewless.offline.lookup import Question, StateReader, Stored
from skewless.online.stores import RocksStore
from skewless.pipelines.aggregation.groups import GroupValues, read_as_of
from skewless.pipelines.columns import BOOL, INT64, Column, key_columns, pack
from skewless.pipelines.formats.archive import Retractions, with_retractions
from skewless.pipelines.joins.live.dataflow import (
    EXPIRES,
    KEY,
    TIME,
    KeyedBuffer,
    PendingState,
    RecordLayout,
    RecordRows,
)
from skewless.pipelines.specs import NOT_RETRACTED, Aggregation, Group, SourceRows, fingerprint

_ARRIVAL, _DELETED, _COMMIT, _RETRACTED = ".arrival", ".deleted", ".commit", ".retracted"
_FOREVER_MS = 2**62
_ROWS = "rows"


class IndexedStateReader(StateReader):
    """A `StateReader` that reads from an index in `folder`, which it builds afresh and then extends.

    No read may be as of a time before `horizon_ms`. Rows that only such a read could see are dropped.
    """

    def __init__(self, state: Path, folder: Path) -> None:
        super().__init__(state)
        shutil.rmtree(folder, ignore_errors=True)
        self._folder, self._store = folder, RocksStore(folder)
        self._groups: dict[str, _GroupRows] = {}
        self.plan = functools.cache(super().plan)  # type: ignore[method-assign]
        self._through = 0
        self.horizon_ms = -_FOREVER_MS

    def stored(self, through: int) -> Stored:
        self._through = max(self._through, through)
        return self

    def answer(self, questions: Sequence[Question]) -> list[GroupValues]:
        return [read_as_of(asked.group, asked.names, self._rows(asked), *asked[2:]) for asked in questions]

    def close(self) -> None:
        self._store.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _rows(self, question: Question) -> SourceRows:
        group = question.group
        name = fingerprint(group.source, group.key, _reach_ms(group))
        if name not in self._groups:
            self._groups[name] = _GroupRows(name, group, self._store)
        held = self._groups[name]
        if held.through < self._through:
            starts = list(self.archive_segments())
            ends = [start - 1 for start in starts if held.through < start - 1 < self._through]
            retractions = self.retractions(held.through, self._through)
            for end in [*ends, self._through]:
                held.add(
                    self.archived_in(starts, group.source, held.through, end, Retractions()), self.horizon_ms
                )
                held.through = end
            held.add(retractions.retracted_rows(group.source), self.horizon_ms)
        return held.under(question.keys)


class _GroupRows:
    """Holds a group's rows by key. A retraction's copy of a row is held beside it, with `retracted` set."""

    def __init__(self, name: str, group: Group, store: RocksStore) -> None:
        self._group, self._store = group, store
        own = {TIME: INT64, _ARRIVAL: INT64, _DELETED: BOOL, _COMMIT: INT64, _RETRACTED: INT64}
        self._index = KeyedBuffer(name, {_ROWS: RecordLayout({**group.source.types, **own})})
        self.through = 0

    def add(self, rows: SourceRows, horizon_ms: int) -> None:
        if rows.commit is None:
            return
        reach_ms = _reach_ms(self._group)
        ints = {
            TIME: rows.time_ms,
            _ARRIVAL: rows.arrival_ms,
            _COMMIT: rows.commit,
            _RETRACTED: rows.retracted_by,
        }
        ints[EXPIRES] = np.full(len(rows), _FOREVER_MS) if reach_ms is None else rows.time_ms + reach_ms
        new = RecordRows({**rows.columns, **{name: Column.ints(values) for name, values in ints.items()}})
        key = pack(key_columns(self._group.key, rows.columns, len(rows)))
        new = new.plus({KEY: key, _DELETED: Column.bools(rows.are_deleted)})
        state = PendingState(self._store.get)
        held = self._index.open(state, [new], horizon_ms)
        self._index.save(
            state, held, {_ROWS: self._index.layouts[_ROWS].concat(held.tables[_ROWS], new)}, horizon_ms
        )
        self._store.write(state.changes.items())

    def under(self, keys: Sequence[Column]) -> SourceRows:
        wanted = RecordRows({KEY: pack(keys)})
        rows = self._index.open(PendingState(self._store.get), [wanted], -_FOREVER_MS).tables[_ROWS]
        columns = {name: rows[name] for name in self._group.source.columns}
        held = SourceRows(
            columns, rows.ints(TIME), rows.ints(_ARRIVAL), rows[_DELETED].is_true, rows.ints(_COMMIT)
        )
        if not len(copies := np.flatnonzero(rows.ints(_RETRACTED) != NOT_RETRACTED)):
            return held
        held = replace(held, retracted=rows.ints(_RETRACTED))
        return with_retractions(held.standing(), [held.take(copies)])


def _reach_ms(group: Group) -> int | None:
    """Returns how long after its time a row can still affect a feature, or None if it always can."""
    if group.source.kind == "table":
        return None if group.ttl_ms is None or group.source.is_timeless else group.ttl_ms + 1
    windows = [feature.window for feature in group.features.values() if isinstance(feature, Aggregation)]
    lengths = [window.length_ms + window.step_ms for window in windows if window.length_ms is not None]
    return max(lengths) if len(lengths) == len(windows) else None
