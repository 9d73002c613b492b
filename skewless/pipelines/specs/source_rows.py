"""A source's rows, typed and timed. Files, ingest and the archive all give the engine rows in this form."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from skewless.pipelines.columns import NO_INTS, Column
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs.definitions import Source

TIMELESS_MS = -(2**62)
"""The event time and arrival of a row in a table that has no `time`. It is before every request."""

NOT_RETRACTED = 2**62
"""Stands in for the commit that took a row back, if none has. It is after every pin."""


def by_position(row: int) -> str:
    """Names a row by its number, for rows that come from no file."""
    return f"row {row + 1}"


def joined_locator(lengths: Sequence[int], locators: Sequence[Callable[[int], str]]) -> Callable[[int], str]:
    """Returns a `locate` function for concatenated parts, given each part's length and its own function."""
    starts = np.cumsum([0, *lengths])

    def locate(row: int) -> str:
        index = int(np.searchsorted(starts, row, "right")) - 1
        return locators[index](row - int(starts[index]))

    return locate


@dataclass(frozen=True)
class SourceRows:
    """A batch of one source's rows, with the event time and the declared arrival time of each.

    `deleted` marks a table's tombstones. `commit` is each row's commit number, if the rows come from the
    archive. `locate` tells error messages where a row came from, such as `items.csv:12`. If a
    correction has taken any of the rows back, `retracted` has the number of the commit that did so for each.
    """

    columns: Mapping[str, Column]
    time_ms: Ints
    arrival_ms: Ints
    deleted: Bools | None = None
    commit: Ints | None = None
    locate: Callable[[int], str] = by_position
    retracted: Ints | None = None

    @staticmethod
    def empty(source: Source) -> SourceRows:
        columns = {name: Column.nulls(type, 0) for name, type in source.types.items()}
        return SourceRows(columns, NO_INTS, NO_INTS)

    @staticmethod
    def concat(source: Source, parts: Sequence[SourceRows]) -> SourceRows:
        """Concatenates the parts, keeping the columns of `source`, which may be a union of their sources."""
        parts = [part for part in parts if len(part)]
        if not parts:
            return SourceRows.empty(source)
        any_deleted = any(part.deleted is not None for part in parts)
        any_retracted = any(part.retracted is not None for part in parts)
        commits = [part.commit for part in parts if part.commit is not None]
        return SourceRows(
            {name: Column.concat([part.columns[name] for part in parts]) for name in source.columns},
            _joined([part.time_ms for part in parts]),
            _joined([part.arrival_ms for part in parts]),
            np.concatenate([part.are_deleted for part in parts]) if any_deleted else None,
            _joined(commits) if commits else None,
            joined_locator([len(part) for part in parts], [part.locate for part in parts]),
            _joined([part.retracted_by for part in parts]) if any_retracted else None,
        )

    def __len__(self) -> int:
        return len(self.time_ms)

    @property
    def are_deleted(self) -> Bools:
        return np.zeros(len(self), np.bool_) if self.deleted is None else self.deleted

    @property
    def retracted_by(self) -> Ints:
        return np.full(len(self), NOT_RETRACTED) if self.retracted is None else self.retracted

    @property
    def stands(self) -> Bools:
        """Marks the rows that no correction has taken back."""
        return np.ones(len(self), np.bool_) if self.retracted is None else self.retracted == NOT_RETRACTED

    def standing(self) -> SourceRows:
        """Returns the rows that no correction has taken back."""
        if self.retracted is None:
            return self
        return replace(self, retracted=None).take(np.flatnonzero(self.stands))

    def take(self, rows: Ints) -> SourceRows:
        locate = self.locate
        return SourceRows(
            {name: column.take(rows) for name, column in self.columns.items()},
            self.time_ms[rows],
            self.arrival_ms[rows],
            None if self.deleted is None else self.deleted[rows],
            None if self.commit is None else self.commit[rows],
            lambda row: locate(int(rows[row])),
            None if self.retracted is None else self.retracted[rows],
        )


def _joined(arrays: list[Ints]) -> Ints:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
