"""Reads one source's archived rows, and remembers which of the live ones its files have had."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from skewless.online.commit_log import Archive, in_chunks
from skewless.pipelines.columns import INT64, NO_INTS, Column, hash_text, pack
from skewless.pipelines.formats.archive import (
    LOAD_MARKS_PREFIX,
    Commit,
    CommitRun,
    Retractions,
    decode_runs,
    rows_of_commits,
)
from skewless.pipelines.intake import row_contents
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import TIMELESS_MS, Source, SourceColumn, SourceRows


class ArchivedRows(NamedTuple):
    """Some rows of a run of commits, under their archived column names.

    `was_in_files` marks those of bulk loads, and later the confirmed ones. `watermark_ms` is the source's
    newest event time before each commit.
    """

    run: CommitRun
    was_in_files: Bools
    watermark_ms: Ints

    @property
    def rows(self) -> SourceRows:
        return self.run.rows

    def only(self, chosen: Bools) -> "ArchivedRows":
        if chosen.all():
            return self
        rows = np.flatnonzero(chosen)
        run = CommitRun([self.run.commits[0]._replace(section=memoryview(b""))], self.rows.take(rows))
        return ArchivedRows(run, self.was_in_files[rows], self.watermark_ms[rows])


class ArchivedSource:
    """One source's rows in the commits up to `through`.

    A *confirmation* records that a load has found a live row in the files. From then on the row is corrected
    like one that was loaded. Confirmations are hashes, archived as rows of the hidden source `confirmations`.
    """

    def __init__(self, archive: Archive, leaf: Source, through: int) -> None:
        self._archive, self._leaf, self._through = archive, leaf, through
        self._retractions = archive.retractions(0, through)
        self._oldest_ms: dict[int, int] = {}  # Of the commits decoded so far, so that later reads skip them.
        name = f"{LOAD_MARKS_PREFIX}live {leaf.name}"
        self.confirmations = Source(name, "events", {"hash": SourceColumn(INT64)})

    def between(
        self, first_ms: int, last_ms: int, *, loaded_after: int | None = None, pending: Iterable[Commit] = ()
    ) -> Iterator[ArchivedRows]:
        """Yields the standing rows of this range of time, less those that the `pending` retractions take.

        With `loaded_after`, it yields only the rows of bulk loads since that commit.
        """
        numbered = [commit._replace(number=self._through + 1) for commit in pending]
        retractions = Retractions([*self._retractions.commits, *numbered]) if numbered else self._retractions
        watermarks: dict[int, int] = {}

        def overlapping() -> Iterator[Commit]:
            watermark_ms = TIMELESS_MS
            for commit in self._archive.commits(loaded_after or 0, self._through):
                if commit.is_of(self._leaf) and commit.row_count:
                    oldest_ms, note = self._oldest_ms.get(commit.number, first_ms), commit.note
                    is_wanted = loaded_after is None or note.is_history
                    if is_wanted and note.newest_ms >= first_ms and oldest_ms <= last_ms:
                        watermarks[commit.number] = watermark_ms
                        yield commit
                    watermark_ms = max(watermark_ms, min(commit.time_ms, note.newest_ms))

        for chunk in in_chunks(overlapping()):
            for run in map(retractions.marked, decode_runs(chunk)):
                numbers, counts = zip(*((c.number, c.row_count) for c in run.commits), strict=True)
                time_ms, starts = run.rows.time_ms, np.cumsum([0, *counts[:-1]])
                self._oldest_ms.update(
                    zip(numbers, np.minimum.reduceat(time_ms, starts).tolist(), strict=True)
                )
                found = ArchivedRows(
                    run,
                    np.repeat([commit.note.is_history for commit in run.commits], counts),
                    np.repeat([watermarks.pop(number) for number in numbers], counts),
                )
                if (wanted := (time_ms >= first_ms) & (time_ms <= last_ms) & run.rows.stands).any():
                    yield found.only(wanted)

    def confirmed_between(self, first_ms: int, last_ms: int) -> Ints:
        """Returns the sorted hashes of the confirmed rows in this range of time."""
        commits = self._archive.commits(0, self._through)
        own = (c for c in commits if c.is_of(self.confirmations) and c.note.newest_ms >= first_ms)
        marks = (rows_of_commits(self.confirmations, chunk) for chunk in in_chunks(own))
        hashes = [m.columns["hash"].values[(m.time_ms >= first_ms) & (m.time_ms <= last_ms)] for m in marks]
        return np.sort(np.concatenate([NO_INTS, *hashes]))


def confirmations_of(rows: SourceRows) -> SourceRows:
    """Returns the confirmation of each archived row."""
    assert rows.commit is not None
    hashes = hash_text(pack([Column.ints(rows.commit), row_contents(rows)]))
    return SourceRows({"hash": Column.ints(hashes)}, rows.time_ms, rows.time_ms)
