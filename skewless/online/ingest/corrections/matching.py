"""Matches archived rows with the equal rows of a source's files."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import numpy as np

from skewless.pipelines.columns import Column, match_codes, matching_rows, stable_order
from skewless.pipelines.formats.archive import archived_names, as_declared
from skewless.pipelines.intake import row_contents
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Source, SourceRows


class EqualRows:
    """Holds some rows of the files. `is_new` marks those that no archived row has matched yet.

    Events are matched one to one. Copies of a table's row all match it, since they change no lookup.
    """

    def __init__(self, leaf: Source, stored_columns: Collection[str], rows: SourceRows) -> None:
        self._leaf, self._stored_columns, self._rows = leaf, stored_columns, rows
        self.is_new = np.ones(len(rows), np.bool_)

    def take_equal(self, archived: SourceRows) -> Bools:
        """Marks the archived rows that match. A column that they lack counts only if a group stores it."""
        named = archived_names(self._leaf)
        names = [name for name in named if named[name] in archived.columns or name in self._stored_columns]

        def contents(rows: SourceRows) -> list[Column]:
            return [row_contents(replace(rows, columns={name: rows.columns[name] for name in names}))]

        order, ordered_ms = self._by_time
        near = order[
            ordered_ms.searchsorted(archived.time_ms.min()) : ordered_ms.searchsorted(
                archived.time_ms.max(), "right"
            )
        ]
        near = near[self.is_new[near]] if self._leaf.kind == "events" else near
        if not len(near):
            return np.zeros(len(archived), np.bool_)
        ours, theirs = contents(as_declared(self._leaf, [archived])), contents(self._rows.take(near))
        if self._leaf.kind == "events":
            matches = matching_rows(ours, theirs)
            self.is_new[near[matches[matches >= 0]]] = False
            return matches >= 0
        codes, found, count = match_codes(theirs, ours)
        self.is_new[near[np.bincount(found[found >= 0], minlength=count)[codes] > 0]] = False
        return found >= 0

    def has_time(self, time_ms: Ints) -> Bools:
        """Marks the times at which the files have a row. With no time, they speak for every row."""
        ordered_ms = self._by_time[1]
        return (
            ordered_ms.searchsorted(time_ms, "right") > ordered_ms.searchsorted(time_ms)
        ) | self._leaf.is_timeless

    @cached_property
    def _by_time(self) -> tuple[Ints, Ints]:
        order = stable_order(self._rows.time_ms)
        return order, self._rows.time_ms[order]
