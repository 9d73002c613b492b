"""Bulk loads: commits a source's history beside live ingest, so that each event counts once.

A load follows the protocol in `commit.py`, with three differences:

- It leaves out the rows that the archive has already.
- It archives a mark for each event that has no id, so that the same event is dropped if it then comes live.
- It may be larger than memory. So it is archived a part at a time, and merged from the archive in slices that
  requests do not see until the last is written (`stores/sliced_writes.py`).
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from skewless.online.commit_log import in_chunks
from skewless.online.ingest.apply import Applier, deferring_failure
from skewless.online.ingest.checks import WriteChecks
from skewless.online.ingest.commit import pending_commits
from skewless.online.ingest.dedupe import drop_repeats, only_rows
from skewless.online.state import ForgottenFile, StateClock
from skewless.online.stores import StoreSnapshot
from skewless.pipelines.columns import stable_order
from skewless.pipelines.formats.archive import Commit, HistoryMatch, PendingCommit, decode_runs
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Source, SourceRows

HistoryParts = Callable[[], Iterable[tuple[Source, SourceRows]]]
"""Gives the same parts at each call. Rows that are equal, or that share an id, must be in one part."""

_ROWS_PER_COMMIT = 100_000  # A reader of the archive decodes a whole commit at once.


class LoadResult(NamedTuple):
    """By source: the number of rows applied, and the times of the rows left out for a forgotten key."""

    applied: dict[str, int]
    erased_ms: dict[str, list[Ints]]


class BulkLoader:
    """Loads history under one plan, given by its fingerprint."""

    def __init__(self, plan: str, applier: Applier, clock: StateClock, forgotten: ForgottenFile) -> None:
        self._plan, self._applier, self._clock, self._forgotten = plan, applier, clock, forgotten
        self._archive, self._catalog = applier.archive, applier.catalog
        self._checks = WriteChecks(self._catalog.of_plan(plan))
        self._loaded = self._catalog.loaded_rows(plan)

    def materialize(self, history: HistoryParts) -> LoadResult:
        """Commits the rows that the archive lacks, all of them or none.

        The history is read twice, a part at a time. The first pass compares it with the archive while other
        processes go on writing. The second holds the lock, and only compares it with what they wrote.
        """
        with self._applier.caught_up(math.inf) as snapshot:
            compared_through = snapshot.head.commit
        new_row_bits, largest_part, result = [], 0, LoadResult({}, {})
        for leaf, rows in history():
            self._checks.check_rows(leaf, rows)
            new_row_bits.append(np.packbits(_not_in(self._archive.commits(0, compared_through), leaf, rows)))
            result.applied[leaf.name], largest_part = 0, max(len(rows), largest_part)

        def parts(snapshot: StoreSnapshot, committed_meanwhile: list[Commit]) -> Iterator[PendingCommit]:
            for (leaf, rows), bits in zip(history(), new_row_bits, strict=True):
                rows = only_rows(rows, np.unpackbits(bits, count=len(rows)).view(np.bool_))
                rows = only_rows(rows, _not_in(committed_meanwhile, leaf, rows))
                is_erased = self._forgotten.keys().among(leaf.name, rows)
                result.erased_ms.setdefault(leaf.name, []).append(rows.time_ms[is_erased])
                found = self._commits_of(snapshot, leaf, only_rows(rows, ~is_erased))
                result.applied[leaf.name] += sum(len(part.rows) for part in found if part.leaf is leaf)
                yield from found
            self._applier.confirm_reads(snapshot)

        with self._applier.caught_up(math.inf) as snapshot:
            committed_meanwhile = list(self._archive.commits(compared_through))
            self._checks.require_states(snapshot)
            last = self._archive.append(parts(snapshot, committed_meanwhile), self._clock.commit_ms())
            with deferring_failure(last):
                self._applier.catch_up(chunk_rows=largest_part)  # That many rows are known to fit in memory.
        self._applier.wait_until_visible(last, math.inf)
        return result

    def _commits_of(self, snapshot: StoreSnapshot, leaf: Source, rows: SourceRows) -> list[PendingCommit]:
        """Drops the repeats, and cuts the other rows into commits, each followed by its marks."""
        rows = drop_repeats(
            self._catalog.counted_ids(snapshot.manifest, leaf), self._applier.store, leaf, rows
        )
        parts = []
        for piece in _in_time_slices(rows):
            parts += pending_commits(self._plan, leaf, piece)
            if loaded := self._loaded.get(leaf.name):
                parts += pending_commits(self._plan, loaded.source, loaded.marks_of_load(piece))
        self._checks.try_operators(parts)
        return [part._replace(note=part.note._replace(is_history=True)) for part in parts]


def _in_time_slices(rows: SourceRows) -> list[SourceRows]:
    """Cuts the rows by time, so that a reader that wants only recent rows can skip most commits."""
    if len(rows) <= _ROWS_PER_COMMIT:
        return [rows]
    order = stable_order(rows.time_ms)
    times = rows.time_ms[order]
    cuts = np.unique(times.searchsorted(times[::_ROWS_PER_COMMIT]))[1:]
    return list(map(rows.take, np.split(order, cuts)))


def _not_in(commits: Iterable[Commit], leaf: Source, rows: SourceRows) -> Bools:
    """Marks the rows that the commits lack."""
    if not (overlapping := _overlapping(commits, leaf, rows)):
        return np.ones(len(rows), np.bool_)
    return np.bincount(HistoryMatch(leaf, rows, overlapping).unarchived_rows, minlength=len(rows)) > 0


def _overlapping(commits: Iterable[Commit], leaf: Source, rows: SourceRows) -> list[Commit]:
    """The source's commits that have a row within the time range of `rows`. Only these are kept in memory."""
    if leaf.is_timeless or not len(rows):
        return []
    first_ms, last_ms = rows.time_ms.min(), rows.time_ms.max()
    found: list[Commit] = []
    for chunk in in_chunks(c for c in commits if c.source == leaf.name and c.note.newest_ms >= first_ms):
        for run in decode_runs(chunk):
            owners = np.arange(len(run.commits)).repeat([commit.row_count for commit in run.commits])
            is_within = (run.rows.time_ms >= first_ms) & (run.rows.time_ms <= last_ms)
            found += compress(run.commits, np.bincount(owners[is_within]))
    return found
