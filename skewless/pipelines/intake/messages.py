"""Types the rows of a stream, where one batch holds many messages and a bad one must not stop the rest.

A field that a message lacks is null if other messages of the batch have it, as it would be in a file. If no
message has the field, or if this one seems to have renamed it, the message's rows are bad.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from skewless.pipelines.intake.batch import RawBatch
from skewless.pipelines.intake.missing_fields import (
    Keys,
    absence_message,
    flag_paths,
    key_paths,
    optional_paths,
    paths_of_a_delete,
    unread_names,
)
from skewless.pipelines.intake.paths import roots_of
from skewless.pipelines.intake.row_typing import UncheckedRows, bad_rows, read_rows
from skewless.pipelines.intake.time_units import wrong_unit_faults
from skewless.pipelines.intake.values import (
    BadRow,
    Presence,
    faulty,
    field_presence,
    names_near,
    type_has_field,
)
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Source, SourceRows

_ROWS_SAMPLED = 200


def message_rows(leaf: Source, batch: RawBatch, keys: Keys) -> tuple[SourceRows, list[BadRow]]:
    """Returns the good rows and the bad ones. Rows to which `batch.locate` gives one place are one message.

    A row that lacks a field is kept whole in its `BadRow`, so that it can be fixed and sent again.
    """
    reading = read_rows(leaf, replace(batch, of_messages=True))
    refused = {
        row: (fault.column, fault.explain(place))
        for fault in wrong_unit_faults(leaf, reading)
        for place, row in enumerate(fault.rows.tolist())
    }
    refused |= {row: (path, "") for row, path in _lacking_fields(leaf, batch, reading, keys)}
    rows = np.array(sorted(refused), np.int64)
    why_absent = cache(partial(absence_message, leaf, origin="the message"))
    bad = []
    for row, record in zip(rows.tolist(), batch.records_at(rows), strict=True):
        path, cause = refused[row]
        cause = cause or why_absent(path, frozenset(names_near(record, path)))
        bad.append(BadRow(batch.locate(row), path, cause, record))
    is_refused = np.zeros(batch.length, np.bool_)
    is_refused[rows] = True
    faults = [fault.without(is_refused) for fault in reading.faults]
    good = reading.rows_without(is_refused | faulty(faults, batch.length))
    return good, [*bad_rows(leaf, batch, faults), *bad]


def _lacking_fields(
    leaf: Source, batch: RawBatch, reading: UncheckedRows, keys: Keys
) -> list[tuple[int, str]]:
    """Finds the rows whose message lacks a field that they need, each with the field's path."""
    excused = optional_paths(leaf) | flag_paths(leaf)
    is_delete = np.zeros(batch.length, np.bool_)
    is_delete[reading.origins] = True
    is_delete[reading.origins[~reading.rows.are_deleted]] = False
    of_deletes, of_keys = paths_of_a_delete(leaf), key_paths(leaf, keys)
    messages, lacking = _FieldPresence(leaf, batch), defaultdict(list)
    for path, rows in _null_rows(reading, excused).items():
        if path not in of_deletes.union(*of_keys):
            rows = rows[~is_delete[rows]]
        for row in messages.lacking(path, rows):
            lacking[row].append(path)
    found = []
    for row, paths in lacking.items():
        if is_delete[row] and any(key.isdisjoint(paths) for key in of_keys):  # One whole key is enough.
            paths = [path for path in paths if path in of_deletes]
        found += [(row, path) for path in paths[:1]]
    return found


def _null_rows(reading: UncheckedRows, excused: set[str]) -> dict[str, Ints]:
    """Finds, for each path, the rows in which it was looked for and gave no value."""
    selections = reading.selections
    paths = {path for selection in selections for path in selection.nulls} - excused
    return {
        path: np.unique(np.concatenate([one.nulls[path] for one in selections if path in one.nulls]))
        for path in sorted(paths)
    }


class _FieldPresence:
    """Tells a field that is null from one that is absent, which typed columns no longer show."""

    def __init__(self, leaf: Source, batch: RawBatch) -> None:
        self._leaf, self._batch = leaf, batch
        self._rows_by_place: dict[str, list[int]] = defaultdict(list)

    def lacking(self, path: str, rows: Ints) -> list[int]:
        """Returns those of the rows whose whole message lacks the path, unless it may be read as null."""
        suspects = rows[~self._surely_have(path, rows)]
        presences = np.fromiter(self._presences(path, suspects), np.int64, len(suspects))
        absent = suspects[presences == Presence.ABSENT]
        others = np.delete(np.arange(self._batch.length), absent)
        if len(absent) and (usual := self._fields_beside(path, others)) is not None:
            unread = (
                unread_names(self._leaf, names_near(one, path)) for one in self._batch.records_at(absent)
            )
            absent = absent[[not names <= usual for names in unread]]
        places = {row: self._batch.locate(row) for row in absent.tolist()}
        whole = {place for place in set(places.values()) if self._no_row_has(path, place)}
        return [row for row, place in places.items() if place in whole]

    def _fields_beside(self, path: str, rows: Ints) -> set[str] | None:
        """Returns the path's sibling fields in a sample of the rows that have it, or None if none does."""
        rows = rows[:: len(rows) // _ROWS_SAMPLED + 1]
        having = rows[[found == Presence.PRESENT for found in self._presences(path, rows)]]
        sibling = f"{path}\0"  # No row has this, so each gives the names at the path's own depth.
        found = [names_near(record, sibling) for record in self._batch.records_at(having)]
        return set().union(*found) if found else None

    def _surely_have(self, path: str, rows: Ints) -> Bools:
        """Finds rows that have the path by a quick test, so that most rows need no exact one."""
        batch = self._batch
        if batch.surely_has is not None:
            return batch.surely_has(path, rows)
        for root in roots_of(path) if batch.has_header else ():
            if (name := batch.find(root)) and isinstance(values := batch.values(name, rows[:1]), pa.Array):
                return np.full(len(rows), type_has_field(values.type, _steps(path, root)))
        return np.zeros(len(rows), np.bool_)

    def _presences(self, path: str, rows: Ints) -> Iterator[Presence]:
        batch = self._batch
        names = {root: batch.find(root) if batch.has_header else root for root in roots_of(path)}
        starts = [(name, _steps(path, root)) for root, name in names.items() if name is not None]

        def presence(record: Mapping[str, Any]) -> Presence:
            found = (field_presence(record[name], steps) for name, steps in starts if name in record)
            return max(found, default=Presence.ABSENT)

        return map(presence, batch.records_at(rows))

    def _no_row_has(self, path: str, place: str) -> bool:
        if not self._rows_by_place:
            for row in range(self._batch.length):
                self._rows_by_place[self._batch.locate(row)].append(row)
        rows = self._rows_by_place[place]
        return len(rows) == 1 or Presence.PRESENT not in self._presences(path, np.array(rows, np.int64))


def _steps(path: str, root: str) -> list[str]:
    return path[len(root) :].split(".")[1:]
