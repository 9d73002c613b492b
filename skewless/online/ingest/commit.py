"""Ingest, from any process. A batch is archived first, and then applied in one atomic write with the head.

The costly part, reading and merging, is drafted without the lock. Under the lock the draft is checked against
what was committed meanwhile, and made again only if that touched its keys.
"""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from skewless.errors import Fenced, StateError, StoreUnavailable
from skewless.feature_defs.plan import Plan
from skewless.online.commit_log import LOCK_WAIT_S, in_chunks
from skewless.online.ingest.apply import Applier
from skewless.online.ingest.dedupe import CountedIds, LoadedRows
from skewless.online.ingest.merge import GroupState
from skewless.online.ingest.progress import CommitProgress, horizon_after, snapshot_after
from skewless.online.ingest.state_catalog import merge_pending
from skewless.online.state import ForgottenFile, StateClock
from skewless.online.stores import (
    HEAD_KEY,
    LOST_DATA,
    Entry,
    SourceProgress,
    StoreReader,
    StoreSnapshot,
    get_in_slices,
)
from skewless.pipelines.columns import NO_INTS, stable_order
from skewless.pipelines.formats.archive import (
    Commit,
    CommitMetadata,
    HistoryMatch,
    Partition,
    PendingCommit,
    decode_runs,
)
from skewless.pipelines.intake import deduplicated
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Source, SourceRows

Batches = Sequence[tuple[Source, SourceRows]]
HistoryParts = Callable[[], Iterable[tuple[Source, SourceRows]]]
"""Gives the same parts each time. Rows that are equal, or have one id, must not be in different parts."""
OffsetAdvances = Mapping[Partition, tuple[int | None, int]]
"""For each partition, the offset that must be stored now, or None if there must be none, and the new one."""

_MAX_DRAFTED_ROWS = 200_000  # More are merged a slice at a time, once they are archived.
_LOAD_COMMIT_ROWS = 100_000  # Whoever reads the archive decodes a commit whole.
_NO_ROWS = PendingCommit(Source("", "events", {}), SourceRows({}, NO_INTS, NO_INTS), CommitMetadata())
_logger = logging.getLogger("skewless")


class LoadResult(NamedTuple):
    """By source, the number of rows applied, and the times of those left out because they were forgotten."""

    applied: dict[str, int]
    erased_ms: dict[str, list[Ints]]


class _Reads:
    """A reader that remembers what it read. Threads may share one."""

    def __init__(self, store: StoreReader) -> None:
        self._store = store
        self._reads: list[tuple[list[bytes], list[bytes | None]]] = []

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        values = self._store.get(keys)
        self._reads.append((keys, values))
        return values

    def still_hold(self) -> bool:
        return all(get_in_slices(self._store, keys) == values for keys, values in self._reads)


class _PreparedCommit(NamedTuple):
    """`entries` are None where the merging is left to whoever applies the commits."""

    basis: StoreSnapshot
    reads: _Reads
    parts: list[PendingCommit]
    horizon_ms: int
    entries: list[Entry] | None


class Committer:
    """Threads and processes may write at once. Counts are of the rows applied; the others were repeats."""

    def __init__(self, plan: Plan, applier: Applier, clock: StateClock, forgotten: ForgottenFile) -> None:
        self._applier, self._clock, self._forgotten = applier, clock, forgotten
        self._store, self._archive, self._catalog = applier.store, applier.archive, applier.catalog
        self._own = self._catalog.of_plan(plan.fingerprint)
        self._plan = plan.fingerprint
        states = [fed.state for fed in self._own.values()]
        self._loaded = {state.leaf.name: state for state in states if isinstance(state, LoadedRows)}

    def ingest(self, batches: Batches, offsets: OffsetAdvances) -> dict[str, int]:
        """Rows that come with `offsets` are in a topic's order, so a later one may replace an earlier."""
        batches = _by_source(batches) if offsets else self._checked(batches)
        draft = self._draft(self._whole(self._applier.look()), batches)
        with self._applier.level() as snapshot:
            _check_offsets(self._whole(snapshot).ledger, offsets)
            if not self._holds(draft, snapshot):
                draft = self._draft(snapshot, batches)
            last = self._commit(snapshot, draft._replace(parts=_with_offsets(draft.parts, offsets)))
        self._await(last, LOCK_WAIT_S)
        self._applier.view.require(last)
        return _counts(batches, draft.parts)

    def materialize(self, history: HistoryParts) -> LoadResult:
        """Commits, all at once, the rows that the archive lacks. If they then come live, they are repeats.

        The history is read twice, a part at a time: to compare it with the archive while others go on
        writing, and then under the lock.
        """
        with self._applier.level(math.inf) as snapshot:
            compared = snapshot.head.commit
        lacking, counts, largest, erased_ms = [], {}, 0, dict[str, list[Ints]]()
        for leaf, rows in history():
            self._checked([(leaf, rows)])
            lacking.append(np.packbits(_not_in(self._archive.commits(0, compared), leaf, rows)))
            counts[leaf.name], largest = 0, max(len(rows), largest)

        def parts(snapshot: StoreSnapshot, meanwhile: list[Commit]) -> Iterator[PendingCommit]:
            for (leaf, rows), bits in zip(history(), lacking, strict=True):
                rows = _only(rows, np.unpackbits(bits, count=len(rows)).view(np.bool_))
                rows = _only(rows, _not_in(meanwhile, leaf, rows))
                is_erased = self._forgotten.keys().among(leaf.name, rows)
                erased_ms.setdefault(leaf.name, []).append(rows.time_ms[is_erased])
                rows = _only(rows, ~is_erased)
                found = self._parts_of_load(snapshot, leaf, rows)
                counts[leaf.name] += sum(len(part.rows) for part in found if part.leaf is leaf)
                yield from found
            self._confirm_reads(snapshot)

        with self._applier.level(math.inf) as snapshot:
            meanwhile = list(self._archive.commits(compared))
            last = self._archive.append(parts(self._whole(snapshot), meanwhile), self._clock.commit_ms())
            try:
                self._applier.catch_up(chunk_rows=largest)  # That many rows are known to fit in memory.
            except StateError as error:
                _report_delay(last, error)
        self._await(last, math.inf)
        return LoadResult(counts, erased_ms)

    def _checked(self, batches: Batches) -> Batches:
        """One batch for each source. Whatever could refuse its rows does so before they are archived."""
        joined = _by_source(batches)
        for leaf, rows in joined:
            for group in self._groups_of(leaf):
                group.engine.check(rows)
        return joined

    def _groups_of(self, leaf: Source) -> list[GroupState]:
        states = (fed.state for fed in self._own.values() if leaf.rows_fingerprint in fed.leaves)
        return [state for state in states if isinstance(state, GroupState)]

    def _whole(self, snapshot: StoreSnapshot) -> StoreSnapshot:
        if not snapshot.head.epoch or not self._own.keys() <= snapshot.manifest.states.keys():
            raise StoreUnavailable(LOST_DATA)
        return snapshot

    def _draft(self, basis: StoreSnapshot, batches: Batches) -> _PreparedCommit:
        reads, parts = _Reads(self._store), []
        for leaf, rows in batches:
            if not leaf.is_timeless:  # A row with no time may be from after its key was forgotten.
                rows = _only(rows, ~self._forgotten.keys().among(leaf.name, rows))
            rows = self._without_counted(basis, reads, leaf, rows)
            if len(rows) and rows.time_ms.min() <= self._loaded_through_ms(basis).get(leaf.name, -math.inf):
                rows, marks = self._loaded[leaf.name].without_loaded(reads, rows)
                parts += self._part(self._loaded[leaf.name].source, marks)
            parts += self._part(leaf, rows)
        now_ms, entries = self._clock.commit_ms(), None
        horizon_ms = horizon_after(basis.head.horizon_ms, (CommitProgress.of_part(p, now_ms) for p in parts))
        if sum(len(part.rows) for part in parts) <= _MAX_DRAFTED_ROWS:
            entries = merge_pending(self._catalog.of_manifest(basis.manifest), reads, parts, horizon_ms)
        return _PreparedCommit(basis, reads, parts, horizon_ms, entries)

    def _holds(self, draft: _PreparedCommit, snapshot: StoreSnapshot) -> bool:
        # Redis may have gone back to a snapshot and caught up again meanwhile, so there the head cannot tell.
        if draft.basis.head == snapshot.head and self._store.role != "shared":
            return True
        return (
            draft.basis.head.epoch == snapshot.head.epoch
            and self._loaded_through_ms(draft.basis) == self._loaded_through_ms(snapshot)
            and draft.reads.still_hold()
        )

    def _loaded_through_ms(self, snapshot: StoreSnapshot) -> dict[str, int]:
        sources = snapshot.ledger.sources
        marked = {name: state.source.name for name, state in self._loaded.items()}
        return {name: sources[marks].newest_ms for name, marks in marked.items() if marks in sources}

    def _without_counted(
        self, basis: StoreSnapshot, store: StoreReader, leaf: Source, rows: SourceRows
    ) -> SourceRows:
        known = [
            fed.state
            for fed in self._catalog.of_manifest(basis.manifest)
            if leaf.rows_fingerprint in fed.leaves and isinstance(fed.state, CountedIds)
        ]
        if not known or not len(rows):
            return rows
        longest = max(known, key=lambda ids: math.inf if ids.reach_ms is None else ids.reach_ms)
        return deduplicated(leaf, longest.without_repeats(store, rows))

    def _parts_of_load(self, snapshot: StoreSnapshot, leaf: Source, rows: SourceRows) -> list[PendingCommit]:
        rows = self._without_counted(snapshot, self._store, leaf, rows)
        parts = []
        for piece in _in_time_slices(rows):
            parts += self._part(leaf, piece)
            if loaded := self._loaded.get(leaf.name):
                parts += self._part(loaded.source, loaded.marks_of_load(piece))
        self._try_operators(parts)
        return [part._replace(note=part.note._replace(is_history=True)) for part in parts]

    def _part(self, leaf: Source, rows: SourceRows) -> list[PendingCommit]:
        if not len(rows):
            return []
        return [PendingCommit(leaf, rows, CommitMetadata(self._plan, int(rows.time_ms.max())))]

    def _confirm_reads(self, snapshot: StoreSnapshot) -> None:
        """Nobody can refill Redis while the lock is held, so its head vouches for all that was read since."""
        if self._store.role == "shared" and self._store.get([HEAD_KEY]) != [snapshot.head.entry()[1]]:
            raise StoreUnavailable(LOST_DATA)

    def _try_operators(self, parts: list[PendingCommit]) -> None:
        """A commit on which a user's operator fails could not be merged, and would hold up all later ones."""
        for part in parts:
            for group in self._groups_of(part.leaf):
                group.evaluate(part.rows)

    def _commit(self, snapshot: StoreSnapshot, draft: _PreparedCommit) -> int:
        if not draft.parts:
            return snapshot.head.commit
        self._confirm_reads(snapshot)
        if draft.entries is None:
            self._try_operators(draft.parts)
        time_ms = self._clock.commit_ms()
        last = self._archive.append(draft.parts, time_ms)
        try:
            if draft.entries is None:
                self._applier.catch_up()
            else:
                commits = [CommitProgress.of_part(part, time_ms) for part in draft.parts]
                horizon_ms = max(draft.horizon_ms, snapshot.head.horizon_ms)
                after = snapshot_after(snapshot, commits, last, horizon_ms, self._clock.shared_ms())
                self._applier.apply(snapshot.head, draft.entries, after)
        except StateError as error:
            _report_delay(last, error)
        return last

    def _await(self, commit: int, wait_s: float) -> None:
        """So that the next request of this process sees what it ingested."""
        try:
            if self._store.role == "follower":
                self._applier.wait_for(commit, wait_s)
            if self._store.role == "holder" and self._applier.snapshot.head.commit < commit:
                with self._archive.locked(wait_s):
                    self._applier.catch_up()
        except StateError as error:
            _report_delay(commit, error)


def _in_time_slices(rows: SourceRows) -> list[SourceRows]:
    """Each slice is later than the one before, so a reader that wants only recent rows can skip most."""
    if len(rows) <= _LOAD_COMMIT_ROWS:
        return [rows]
    order = stable_order(rows.time_ms)
    times = rows.time_ms[order]
    cuts = np.unique(times.searchsorted(times[::_LOAD_COMMIT_ROWS]))[1:]
    return list(map(rows.take, np.split(order, cuts)))


def _not_in(commits: Iterable[Commit], leaf: Source, rows: SourceRows) -> Bools:
    """Which of the rows the commits lack."""
    if not (overlapping := _during(leaf, rows, commits)):
        return np.ones(len(rows), np.bool_)
    return np.bincount(HistoryMatch(leaf, rows, overlapping).unarchived_rows, minlength=len(rows)) > 0


def _only(rows: SourceRows, chosen: Bools) -> SourceRows:
    return rows if chosen.all() else rows.take(np.flatnonzero(chosen))


def _during(leaf: Source, rows: SourceRows, commits: Iterable[Commit]) -> list[Commit]:
    """Those with a row of `leaf` amid the times of `rows`, so that a load in parts never holds them all."""
    if leaf.is_timeless or not len(rows):
        return []
    first_ms, last_ms = rows.time_ms.min(), rows.time_ms.max()
    found: list[Commit] = []
    for chunk in in_chunks(c for c in commits if c.source == leaf.name and c.note.newest_ms >= first_ms):
        for run in decode_runs(chunk):
            owners = np.arange(len(run.commits)).repeat([commit.row_count for commit in run.commits])
            is_amid = (run.rows.time_ms >= first_ms) & (run.rows.time_ms <= last_ms)
            found += compress(run.commits, np.bincount(owners[is_amid]))
    return found


def _report_delay(commit: int, error: StateError) -> None:
    # Raising would invite the caller to send the batch again.
    _logger.warning("commit %d is archived, and will be applied once the store is back: %s", commit, error)


def _check_offsets(ledger: SourceProgress, offsets: OffsetAdvances) -> None:
    for (topic, partition), (expected, _) in offsets.items():
        if (stored := ledger.offsets.get((topic, partition))) != expected:
            raise Fenced(
                f"partition {partition} of topic {topic!r} is stored at offset {stored}, not {expected}; "
                "another writer has moved it"
            )


def _with_offsets(parts: list[PendingCommit], offsets: OffsetAdvances) -> list[PendingCommit]:
    moved = tuple(
        (topic, int(number), int(new)) for (topic, number), (old, new) in offsets.items() if new != old
    )
    if not moved:
        return parts
    *others, last = parts or [_NO_ROWS]
    return [*others, last._replace(note=last.note._replace(offsets=moved))]


def _by_source(batches: Batches) -> Batches:
    leaves = {leaf.name: leaf for leaf, _ in batches}
    return [
        (leaf, SourceRows.concat(leaf, [rows for other, rows in batches if other.name == name]))
        for name, leaf in leaves.items()
    ]


def _counts(batches: Batches, parts: list[PendingCommit]) -> dict[str, int]:
    applied = {part.leaf.name: len(part.rows) for part in parts}
    return {leaf.name: applied.get(leaf.name, 0) for leaf, _ in batches}
