"""Matches the archived rows of a source to the rows in its files, even if their columns differ."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from skewless.pipelines.columns import Column, matching_rows
from skewless.pipelines.formats.archive.column_names import as_archived, as_declared
from skewless.pipelines.formats.archive.commits import Commit, CommitRun, decode_runs
from skewless.pipelines.formats.archive.retractions import Retractions
from skewless.pipelines.intake import row_contents
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Source, SourceRows


class HistoryMatch:
    """Matches archived rows one to one with the rows of `history`, which come from the source's files.

    Two rows match if their times are equal, and so are all the columns that both have. For each of the `runs`
    of commits, `history_rows` has the row of history that each archived row matches, or -1. A row that a
    correction has taken back matches none.
    """

    def __init__(
        self, leaf: Source, history: SourceRows, commits: Iterable[Commit], retractions: Retractions
    ) -> None:
        self._leaf, self._history = leaf, as_archived(leaf, history)
        self._is_free = np.ones(len(history), np.bool_)
        self.runs = list(map(retractions.marked, decode_runs(c for c in commits if c.is_of(leaf))))
        # Runs with the most columns to compare are matched first, as their matches are the most certain.
        order = sorted(range(len(self.runs)), key=lambda run: -len(self._shared(self.runs[run])))
        found = {run: self._match(self.runs[run]) for run in order}
        self.history_rows = [found[run] for run in range(len(self.runs))]

    @property
    def unarchived_rows(self) -> Ints:
        """The rows of history that the archive lacks."""
        return np.flatnonzero(self._is_free)

    def completed(self, run: int, columns: Iterable[str]) -> SourceRows:
        """Returns a run's rows with those of `columns` that it lacks filled in from history, or with null."""
        rows = self.runs[run].rows
        lacking = (name for name in columns if name not in rows.columns)
        added = {name: self._history.columns[name].take(self.history_rows[run]) for name in lacking}
        return replace(rows, columns={**rows.columns, **added})

    def archived(self) -> SourceRows:
        """Returns every archived row, with all of the source's columns."""
        runs = (self.completed(run, self._history.columns) for run in range(len(self.runs)))
        return as_declared(self._leaf, runs)

    def _shared(self, run: CommitRun) -> list[str]:
        return [name for name in run.rows.columns if name in self._history.columns and name not in run.filled]

    def _match(self, run: CommitRun) -> Ints:
        def contents(rows: SourceRows) -> Column:
            return row_contents(replace(rows, columns={name: rows.columns[name] for name in shared}))

        shared, free = self._shared(run), self.unarchived_rows
        candidates = self._history if len(free) == len(self._history) else self._history.take(free)
        standing = contents(run.rows).null_unless(run.rows.stands)
        matches = np.append(free, -1)[matching_rows([standing], [contents(candidates)])]
        self._is_free[matches[matches >= 0]] = False
        return matches
