"""Bulk loads: commits a source's history beside live ingest, so that each event counts once.

A load follows the protocol in `commit.py`, with four differences:

- It leaves out the rows that the archive has already.
- It retracts the archived rows that the files have changed or removed (`corrections`).
- It archives a mark for each event that has no id, so that the same event is dropped if it then comes live.
- It may be larger than memory. So it is archived a part at a time, and merged from the archive in slices that
  requests do not see until the last is written (`stores/sliced_writes.py`).
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from skewless.feature_defs.plan import Plan
from skewless.online.commit_log import in_chunks
from skewless.online.ingest.apply import Applier, deferring_failure
from skewless.online.ingest.checks import WriteChecks
from skewless.online.ingest.commit import pending_commits
from skewless.online.ingest.corrections import (
    ALL_TIME,
    ROWS_PER_COMMIT,
    ArchivedSource,
    FileListing,
    LoadCounts,
    LoadedFile,
    LoadRecord,
    SourceCorrection,
)
from skewless.online.ingest.dedupe import counted_before, drop_repeats, only_rows
from skewless.online.state import ForgottenFile, StateClock, StateFolder
from skewless.online.stores import StoreSnapshot
from skewless.pipelines.columns import stable_order
from skewless.pipelines.formats.archive import Commit, HistoryMatch, PendingCommit, Retractions, decode_runs
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Source, SourceRows


class HistoryPart(NamedTuple):
    """The rows that a source's files have from `first_ms` to `last_ms`, both included. There may be none."""

    leaf: Source
    rows: SourceRows
    first_ms: int = ALL_TIME[0]
    last_ms: int = ALL_TIME[1]


HistoryParts = Callable[[], Iterable[HistoryPart]]
"""Gives the same parts at each call, with no repeats among their rows."""


class LoadResult(NamedTuple):
    """What a load did, by source.

    `erased_ms` has the times of the rows left out for a forgotten key. `missing` has the files of earlier
    loads that are gone or empty, and whose rows were kept.
    """

    counts: dict[str, LoadCounts]
    erased_ms: dict[str, list[Ints]]
    missing: dict[str, list[LoadedFile]]

    @property
    def applied(self) -> dict[str, int]:
        return {name: counts.applied for name, counts in self.counts.items()}


class _PendingLoad(NamedTuple):
    """How the history differs from the archive. Each part has a bit for each row, set if the row is new."""

    new_row_bits: list[np.ndarray]
    corrections: dict[str, SourceCorrection]
    largest_part: int


class BulkLoader:
    """Loads history under one plan."""

    def __init__(
        self, plan: Plan, folder: StateFolder, applier: Applier, clock: StateClock, forgotten: ForgottenFile
    ) -> None:
        self._plan, self._folder, self._applier, self._clock = plan, folder, applier, clock
        self._archive, self._catalog, self._forgotten = applier.archive, applier.catalog, forgotten
        self._checks = WriteChecks(self._catalog.of_plan(plan.fingerprint))
        self._loaded = self._catalog.loaded_rows(plan.fingerprint)

    def materialize(self, history: HistoryParts, listings: Mapping[str, FileListing]) -> LoadResult:
        """Commits the rows that the archive lacks and the corrections, all of them or none.

        Only the sources that have one of the `listings` are corrected. Others just gain rows.

        The history is read twice, a part at a time. The first pass compares it with the archive while other
        processes go on writing. The second holds the lock, and only compares it with what they wrote.
        """
        with self._applier.caught_up(math.inf) as snapshot:
            through, forgotten = snapshot.head.commit, self._forgotten.keys()
        found, result = self._compare(history, listings, through), LoadResult({}, {}, {})
        with self._applier.caught_up(math.inf) as snapshot:
            meanwhile = list(self._archive.commits(through))
            if any(commit.note.is_history for commit in meanwhile) or self._forgotten.keys() is not forgotten:
                found, meanwhile = self._compare(history, listings, snapshot.head.commit), []
            self._checks.require_states(snapshot)
            parts = self._parts(history, found, snapshot, meanwhile, result)
            last = self._archive.append(parts, self._clock.commit_ms())
            with deferring_failure(last):
                self._applier.catch_up(chunk_rows=found.largest_part + 1)  # That many rows fit in memory.
                self._record_files(found.corrections, last)
        self._applier.wait_until_visible(last, math.inf)
        return result

    def _compare(
        self, history: HistoryParts, listings: Mapping[str, FileListing], through: int
    ) -> _PendingLoad:
        records = self._folder.read_notes(layout.LOADS)
        corrections = {}
        for name, listing in listings.items():
            leaf = self._plan.sources[name]
            groups = [g for g in self._plan.groups.values() if name in (one.name for one in g.source.leaves)]
            corrections[name] = SourceCorrection(
                leaf,
                groups,
                ArchivedSource(self._archive, leaf, through),
                listing,
                LoadRecord.of_notes(records.get(leaf.rows_fingerprint, {})),
                self._forgotten.keys(),
                self._clock.latest_credible_ms(),
            )
        bits, largest_part, retractions = [], 0, self._archive.retractions(0, through)
        for leaf, rows, first_ms, last_ms in history():
            self._checks.check_rows(leaf, rows)
            if leaf.name in corrections:
                is_new = corrections[leaf.name].new_rows(rows, first_ms, last_ms)
            else:
                is_new = _not_in(self._archive.commits(0, through), retractions, leaf, rows)
            bits.append(np.packbits(is_new))
            largest_part = max(len(rows), largest_part)
        for correction in corrections.values():
            correction.finish_comparing()
        return _PendingLoad(bits, corrections, largest_part)

    def _parts(
        self,
        history: HistoryParts,
        found: _PendingLoad,
        snapshot: StoreSnapshot,
        meanwhile: list[Commit],
        result: LoadResult,
    ) -> Iterator[PendingCommit | Commit]:
        """Yields the new rows, and then the retractions, and fills in the `result`."""
        applied: dict[str, int] = {}
        for (leaf, rows, *_), bits in zip(history(), found.new_row_bits, strict=True):
            rows = only_rows(rows, np.unpackbits(bits, count=len(rows)).view(np.bool_))
            rows = only_rows(rows, _not_in(meanwhile, Retractions(), leaf, rows))
            is_erased = self._forgotten.keys().among(leaf.name, rows)
            result.erased_ms.setdefault(leaf.name, []).append(rows.time_ms[is_erased])
            rows, ids = only_rows(rows, ~is_erased), self._catalog.counted_ids(snapshot.manifest, leaf)
            if correction := found.corrections.get(leaf.name):
                correction.note_added(rows, counted_before(ids, self._applier.store, rows))
            else:
                rows = drop_repeats(ids, self._applier.store, leaf, rows)
            applied[leaf.name] = applied.get(leaf.name, 0) + len(rows)
            yield from self._commits_of(leaf, rows)
        result.counts.update({name: LoadCounts(count, count) for name, count in applied.items()})
        for name, correction in found.corrections.items():
            archived = ArchivedSource(self._archive, self._plan.sources[name], snapshot.head.commit)
            correction.finish_adding(archived)
            result.counts[name] = correction.counts(applied.get(name, 0))
            result.missing[name] = correction.missing_files
            for confirmations in correction.confirmations:
                yield from self._commits_of(archived.confirmations, confirmations)
        for correction in found.corrections.values():
            yield from correction.retractions
        self._applier.confirm_reads(snapshot)

    def _commits_of(self, leaf: Source, rows: SourceRows) -> list[PendingCommit]:
        """Cuts the rows into commits, each followed by its marks."""
        parts, plan = [], self._plan.fingerprint
        for piece in _in_time_slices(rows):
            parts += pending_commits(plan, leaf, piece)
            if loaded := self._loaded.get(leaf.name):
                parts += pending_commits(plan, loaded.source, loaded.marks_of_load(piece))
        self._checks.try_operators(parts)
        return [part._replace(note=part.note._replace(is_history=True)) for part in parts]

    def _record_files(self, corrections: Mapping[str, SourceCorrection], last: int) -> None:
        if corrections:
            records = self._folder.read_notes(layout.LOADS)
            for name, correction in corrections.items():
                records[self._plan.sources[name].rows_fingerprint] = correction.record(last)._asdict()
            self._folder.write_notes(layout.LOADS, records)


def _in_time_slices(rows: SourceRows) -> list[SourceRows]:
    """Cuts the rows by time, so that a reader that wants only recent rows can skip most commits."""
    if len(rows) <= ROWS_PER_COMMIT:
        return [rows]
    order = stable_order(rows.time_ms)
    times = rows.time_ms[order]
    cuts = np.unique(times.searchsorted(times[::ROWS_PER_COMMIT]))[1:]
    return list(map(rows.take, np.split(order, cuts)))


def _not_in(commits: Iterable[Commit], retractions: Retractions, leaf: Source, rows: SourceRows) -> Bools:
    """Marks the rows that the commits lack."""
    if not (overlapping := _overlapping(commits, leaf, rows)):
        return np.ones(len(rows), np.bool_)
    return (
        np.bincount(HistoryMatch(leaf, rows, overlapping, retractions).unarchived_rows, minlength=len(rows))
        > 0
    )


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
