"""Retractions: the commits by which a correction takes archived rows back.

The archive is never changed in place, because requests that were served earlier must still see the old rows.
A retraction instead holds a copy of each row that it takes back, with the number of the commit that added the
row. That row then counts for the pins from its own commit up to, but not including, the retraction.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from skewless.pipelines.columns import Column, matched_pairs
from skewless.pipelines.formats.archive.column_names import as_declared
from skewless.pipelines.formats.archive.commits import (
    ADDED_BY,
    Commit,
    CommitMetadata,
    CommitRun,
    decode_runs,
    rows_of_runs,
)
from skewless.pipelines.intake import row_contents
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import TIMELESS_MS, Source, SourceRows


def retraction_of(run: CommitRun, chosen: Ints) -> Commit:
    """Returns a commit, as yet with no number, that takes back the chosen rows of a run."""
    rows = run.rows.take(chosen)
    assert rows.commit is not None
    note = CommitMetadata(newest_ms=int(rows.time_ms.max()), is_history=True)
    copies = replace(rows, columns={**rows.columns, ADDED_BY: Column.ints(rows.commit)})
    return run.commits[0]._replace(note=note).with_rows(copies)


def retracted_copies(run: CommitRun) -> SourceRows:
    """Returns the rows that a run of retractions takes back, with their `commit` and `retracted` numbers."""
    columns = dict(run.rows.columns)
    added_by = columns.pop(ADDED_BY).values
    return replace(run.rows, columns=columns, commit=added_by, retracted=run.rows.commit)


def with_retractions(rows: SourceRows, copies: Iterable[SourceRows]) -> SourceRows:
    """Sets `retracted` for each of the rows that a copy stands for. One copy takes back one equal row.

    A column that a copy lacks was added to the archive later, and is null in the row that was taken back.
    """
    for taken in copies:
        assert rows.commit is not None and taken.commit is not None and taken.retracted is not None
        is_near = (rows.time_ms >= taken.time_ms.min()) & (rows.time_ms <= taken.time_ms.max())
        near = np.flatnonzero(is_near)
        near = near[np.isin(rows.commit[near], taken.commit) & rows.stands[near]]
        if len(near):
            columns = {
                name: taken.columns[name] if name in taken.columns else Column.nulls(own.type, len(taken))
                for name, own in rows.columns.items()
            }
            found, by = matched_pairs(_identity(rows.take(near)), _identity(replace(taken, columns=columns)))
            retracted = rows.retracted_by.copy()
            retracted[near[found]] = taken.retracted[by]
            rows = replace(rows, retracted=retracted)
    return rows


def _identity(rows: SourceRows) -> list[Column]:
    assert rows.commit is not None
    return [Column.ints(rows.commit), row_contents(rows)]


class Retractions:
    """The retractions among some commits. `last_commit` is the number of the last, or 0 if there is none."""

    def __init__(self, commits: Iterable[Commit] = ()) -> None:
        self.commits = [commit for commit in commits if commit.is_retraction and commit.row_count]
        self.last_commit = max((commit.number for commit in self.commits), default=0)
        self._copies: dict[str, list[SourceRows]] = {}

    def runs(self, rows_fingerprint: str) -> list[CommitRun]:
        return decode_runs(c for c in self.commits if c.schema.rows_fingerprint == rows_fingerprint)

    def copies(self, rows_fingerprint: str) -> list[SourceRows]:
        """Returns the rows of one source that were taken back, under their archived column names."""
        if rows_fingerprint not in self._copies:
            self._copies[rows_fingerprint] = list(map(retracted_copies, self.runs(rows_fingerprint)))
        return self._copies[rows_fingerprint]

    def retracted_rows(self, source: Source) -> SourceRows:
        """Returns the rows that were taken back from a source, or from a union's members."""
        leaves = [as_declared(leaf, self.copies(leaf.rows_fingerprint)) for leaf in source.leaves]
        return SourceRows.concat(source, leaves)

    def marked(self, run: CommitRun) -> CommitRun:
        """Returns the run with `retracted` set for the rows that were taken back."""
        first = run.commits[0]
        if first.is_retraction or first.number > self.last_commit:
            return run
        return run._replace(rows=with_retractions(run.rows, self.copies(first.schema.rows_fingerprint)))

    def standing(self, runs: Iterable[CommitRun]) -> list[CommitRun]:
        """Returns the runs without the rows that were taken back."""
        return [run._replace(rows=self.marked(run).rows.standing()) for run in runs]

    def standing_commits(self, commits: Iterable[Commit]) -> Iterator[Commit]:
        """Yields the commits as they would be if the rows that were taken back had never been added."""
        added_by = (run.rows.columns[ADDED_BY].values.tolist() for run in decode_runs(self.commits))
        corrected = set(chain.from_iterable(added_by))
        for commit in commits:
            if commit.number in corrected:
                (run,) = self.standing(decode_runs([commit]))
                note = commit.note._replace(newest_ms=int(run.rows.time_ms.max(initial=TIMELESS_MS)))
                yield commit._replace(note=note).with_rows(run.rows)
            elif not commit.is_retraction:
                yield commit

    def rows(self, leaf: Source, commits: Iterable[Commit]) -> SourceRows:
        """Decodes the rows of `leaf` that the commits added, and marks those that were taken back."""
        return rows_of_runs(leaf, list(map(self.marked, decode_runs(c for c in commits if c.is_of(leaf)))))
