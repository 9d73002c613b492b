"""Rewrites the sealed segments of the archive. A commit keeps its number, so that logged pins stay valid."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from skewless.files import PARTIAL_SUFFIX, replace_file
from skewless.pipelines.columns import Column
from skewless.pipelines.formats.archive import (
    Commit,
    CommitRun,
    Retractions,
    declared_name,
    decode_runs,
    read_retractions,
    read_segment,
)
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.jit import Bools
from skewless.pipelines.specs import NOT_RETRACTED, Source, SourceRows


class Segments:
    """Reads and rewrites the segments that begin at the commits `starts`.

    `freed_bytes` adds up what the rewrites have saved. In a `dry_run` they are measured but not written.
    """

    def __init__(self, state: Path, starts: list[int], *, dry_run: bool = False) -> None:
        self._folder = state / layout.ARCHIVE
        self._paths = {start: self._folder / layout.segment_name(start) for start in starts}
        self._dry_run = dry_run
        self.freed_bytes = 0

    @staticmethod
    def of_closed_state(state: Path) -> "Segments":
        """All the segments of a state that no process has open."""
        archive = state / layout.ARCHIVE
        return Segments(state, layout.segment_starts(os.listdir(archive) if archive.exists() else ()))

    def remove_leftovers(self) -> None:
        """Removes the half-written files of a rewrite that was killed, which may hold erased rows."""
        for leftover in self._folder.glob(f"*{PARTIAL_SUFFIX}"):
            leftover.unlink()

    def commits(self) -> Iterator[Commit]:
        for start in self._paths:
            yield from self._read(start)

    def retractions(self) -> Retractions:
        return read_retractions(str(self._folder), list(self._paths), open, 0, NOT_RETRACTED)

    def runs(self, of: Source | None = None) -> Iterator[CommitRun]:
        """Yields the decoded commits of one source, or of all. It holds one segment in memory at a time."""
        for start in self._paths:
            yield from decode_runs(commit for commit in self._read(start) if of is None or commit.is_of(of))

    def drop_rows(self, chosen: Callable[[CommitRun], Bools]) -> dict[str, int]:
        """Removes the rows that `chosen` marks, and returns how many, by source.

        A retraction's copy of a row is offered to `chosen` too, but is not counted.
        """
        counts: dict[str, int] = {}
        for start in self._paths:
            commits = self._read(start)
            revised: dict[int, Commit] = {}
            for run in decode_runs(commits):
                if (dropped := chosen(run)).any():
                    if not (first := run.commits[0]).is_retraction:
                        counts[first.source] = counts.get(first.source, 0) + int(np.count_nonzero(dropped))
                    kept = split_by_commit(run.commits, run.rows.take(np.flatnonzero(~dropped)))
                    revised |= {
                        old.number: old.with_rows(rows) for old, rows in kept if len(rows) < old.row_count
                    }
            self._write(start, commits, revised)
        return counts

    def replace(self, revised: Mapping[int, Commit]) -> None:
        """Replaces the commits that have these numbers."""
        for start in self._paths:
            self._write(start, self._read(start), revised)

    def _read(self, start: int) -> list[Commit]:
        with self._paths[start].open("rb") as stream:
            found = read_segment(stream, str(self._paths[start]), start, is_last=self._dry_run)
            return [commit for commit, _ in found]

    def _write(self, start: int, commits: list[Commit], revised: Mapping[int, Commit]) -> None:
        if any(commit.number in revised for commit in commits):
            new = _without_empty(start, [revised.get(commit.number, commit) for commit in commits])
            content = b"".join(commit.frame() for commit in new)
            self.freed_bytes += self._paths[start].stat().st_size - len(content)
            if not self._dry_run:
                replace_file(self._paths[start], content)


def declared_columns(run: CommitRun) -> list[tuple[str, Column]]:
    """A run's columns, under the names that the definitions gave them."""
    return [(declared_name(name), column) for name, column in run.rows.columns.items()]


def split_by_commit(commits: list[Commit], rows: SourceRows) -> Iterable[tuple[Commit, SourceRows]]:
    """Pairs each commit with the rows that carry its number. The rows must be in the commits' order."""
    assert rows.commit is not None
    stops = np.searchsorted(rows.commit, [commit.number for commit in commits], "right")
    return zip(commits, map(rows.take, map(np.arange, np.append(0, stops[:-1]), stops)), strict=True)


def _without_empty(first: int, commits: list[Commit]) -> Iterator[Commit]:
    """Leaves out the commits that have no rows, and moves their stream offsets to the next one.

    The last commit always stays, so that its number leads on to the next segment.
    """
    offsets: dict[tuple[str, int], int] = {}
    for commit in commits:
        offsets |= {(topic, partition): offset for topic, partition, offset in commit.note.offsets}
        if commit.row_count or commit is commits[-1]:
            carried = [(*partition, offset) for partition, offset in offsets.items()]
            yield commit._replace(note=commit.note._replace(skipped=commit.number - first, offsets=carried))
            first, offsets = commit.number + 1, {}
