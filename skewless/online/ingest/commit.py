"""The commit protocol: how a batch of rows, from any thread or process, becomes durable and then visible.

The archive is the commit log, and the store is a view of it. The store's *head* is the number of the last
commit that it holds. `Committer.ingest` first checks the rows, so that nothing is archived that could not be
merged (`checks.py`). It then takes these steps, and holds the commit lock for steps 3 to 5:

1. Drop repeats: events whose id the store has counted, and events that a bulk load has brought already
   (`dedupe.py`). Rows of forgotten keys are dropped too.
2. Read the stored value of each key that the rows touch, and merge the rows into it (`merge.py`).
3. Take the lock, and let the store catch up with the archive. Raise `Fenced` if another writer has moved the
   batch's stream offsets. If a value that steps 1 and 2 read has changed meanwhile, do those steps again.
4. Append the rows and the offsets to the archive, as one numbered commit for each source, and sync.
   The batch is now durable.
5. Write the merged values and the new head to the store, in one atomic write that fails unless the head is
   unchanged (`Applier.apply` in `apply.py`). The batch is now visible to requests.

A replica cannot write to the store, so it hands step 5 to the primary (`replica_writes.py`), releases the
lock, and waits until it sees the commit.

Invariant: at any moment, the values that a request reads are the merge of exactly the commits up to the head
that it reads with them, and every one of those commits is in the archive. A request logs that head as its
*pin*, which is how a sample is rebuilt as it was served.

A failure before step 4 has finished commits nothing, so the batch can be sent again. After that the batch
counts whatever happens: the next process that takes the lock and can write to the store applies it from the
archive.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from skewless.errors import Fenced
from skewless.online.commit_log import LOCK_WAIT_S
from skewless.online.ingest.apply import Applier, deferring_failure
from skewless.online.ingest.checks import WriteChecks
from skewless.online.ingest.dedupe import drop_repeats, only_rows
from skewless.online.ingest.progress import CommitProgress, horizon_after, snapshot_after
from skewless.online.ingest.state_catalog import merge_pending
from skewless.online.state import ForgottenFile, StateClock
from skewless.online.stores import Entry, SourceProgress, StoreReader, StoreSnapshot, get_in_slices
from skewless.pipelines.columns import NO_INTS
from skewless.pipelines.formats.archive import CommitMetadata, Partition, PendingCommit
from skewless.pipelines.specs import Source, SourceRows

Batches = Sequence[tuple[Source, SourceRows]]
OffsetAdvances = Mapping[Partition, tuple[int | None, int]]
"""For each partition: the offset that must be stored now (None if there must be none), and the new offset."""

_MAX_PREMERGED_ROWS = 200_000  # A larger batch is archived first, and then merged a slice at a time.
_NO_ROWS = PendingCommit(Source("", "events", {}), SourceRows({}, NO_INTS, NO_INTS), CommitMetadata())


class _ReadSet:
    """Reads the store and remembers the values, so that they can be validated. Threads may share one."""

    def __init__(self, store: StoreReader) -> None:
        self._store = store
        self._reads: list[tuple[list[bytes], list[bytes | None]]] = []

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        values = self._store.get(keys)
        self._reads.append((keys, values))
        return values

    def is_unchanged(self) -> bool:
        return all(get_in_slices(self._store, keys) == values for keys, values in self._reads)


class _PreparedCommit(NamedTuple):
    """A batch after steps 1 and 2, which read the store at `basis`.

    `parts` are the rows to archive. `entries` are the merged values, or None if the batch is so large that
    it will be merged from the archive.
    """

    basis: StoreSnapshot
    reads: _ReadSet
    parts: list[PendingCommit]
    horizon_ms: int
    entries: list[Entry] | None


class Committer:
    """Commits live batches under one plan, given by its fingerprint. Threads may share one."""

    def __init__(self, plan: str, applier: Applier, clock: StateClock, forgotten: ForgottenFile) -> None:
        self._plan, self._applier, self._clock, self._forgotten = plan, applier, clock, forgotten
        self._store, self._archive, self._catalog = applier.store, applier.archive, applier.catalog
        self._checks = WriteChecks(self._catalog.of_plan(plan))
        self._loaded = self._catalog.loaded_rows(plan)

    def ingest(self, batches: Batches, offsets: OffsetAdvances) -> dict[str, int]:
        """Commits the batches and the offsets together. Returns the number of rows applied, by source."""
        batches = _joined_by_source(batches)
        if not offsets:  # A topic's rows are in order, so there a later row may replace an earlier one.
            for leaf, rows in batches:
                self._checks.check_rows(leaf, rows)
        basis = self._applier.refresh()
        self._checks.require_states(basis)
        prepared = self._prepare(basis, batches)  # Steps 1 and 2.
        with self._applier.caught_up() as snapshot:  # Step 3.
            self._checks.require_states(snapshot)
            _check_offsets(snapshot.progress, offsets)
            if not self._is_still_valid(prepared, snapshot):
                prepared = self._prepare(snapshot, batches)
            parts = _with_offsets(prepared.parts, offsets)
            last = self._append_and_apply(snapshot, prepared._replace(parts=parts))  # Steps 4 and 5.
        self._applier.wait_until_visible(last, LOCK_WAIT_S)
        self._applier.view.require_commit(last)
        applied = {part.leaf.name: len(part.rows) for part in prepared.parts}
        return {leaf.name: applied.get(leaf.name, 0) for leaf, _ in batches}

    def _prepare(self, basis: StoreSnapshot, batches: Batches) -> _PreparedCommit:
        """Drops the repeats and merges the other rows. Writes nothing."""
        reads, parts = _ReadSet(self._store), []
        for leaf, rows in batches:
            if not leaf.is_timeless:  # A row with no time may be from after its key was forgotten.
                rows = only_rows(rows, ~self._forgotten.keys().among(leaf.name, rows))
            rows = drop_repeats(self._catalog.counted_ids(basis.manifest, leaf), reads, leaf, rows)
            if len(rows) and rows.time_ms.min() <= self._loaded_through_ms(basis).get(leaf.name, -math.inf):
                rows, marks = self._loaded[leaf.name].without_loaded(reads, rows)
                parts += pending_commits(self._plan, self._loaded[leaf.name].source, marks)
            parts += pending_commits(self._plan, leaf, rows)
        now_ms, entries = self._clock.commit_ms(), None
        horizon_ms = horizon_after(basis.head.horizon_ms, (CommitProgress.of_part(p, now_ms) for p in parts))
        if sum(len(part.rows) for part in parts) <= _MAX_PREMERGED_ROWS:
            entries = merge_pending(self._catalog.of_manifest(basis.manifest), reads, parts, horizon_ms)
        return _PreparedCommit(basis, reads, parts, horizon_ms, entries)

    def _is_still_valid(self, prepared: _PreparedCommit, snapshot: StoreSnapshot) -> bool:
        """Whether preparing the batch now would read the same values."""
        # Redis may have lost data and been refilled meanwhile, so there an equal head proves nothing.
        if prepared.basis.head == snapshot.head and self._store.role != "shared":
            return True
        return (
            prepared.basis.head.epoch == snapshot.head.epoch
            and self._loaded_through_ms(prepared.basis) == self._loaded_through_ms(snapshot)
            and prepared.reads.is_unchanged()
        )

    def _loaded_through_ms(self, snapshot: StoreSnapshot) -> dict[str, int]:
        """The time of each source's latest bulk-loaded event. No later event can repeat a loaded one."""
        sources = snapshot.progress.sources
        marked = {name: state.source.name for name, state in self._loaded.items()}
        return {name: sources[marks].newest_ms for name, marks in marked.items() if marks in sources}

    def _append_and_apply(self, snapshot: StoreSnapshot, prepared: _PreparedCommit) -> int:
        """Returns the number of the last commit. The caller holds the lock."""
        if not prepared.parts:
            return snapshot.head.commit
        self._applier.confirm_reads(snapshot)
        if prepared.entries is None:
            self._checks.try_operators(prepared.parts)
        time_ms = self._clock.commit_ms()
        last = self._archive.append(prepared.parts, time_ms)  # Step 4: durable.
        with deferring_failure(last):
            if prepared.entries is None:
                self._applier.catch_up()
            else:
                commits = [CommitProgress.of_part(part, time_ms) for part in prepared.parts]
                horizon_ms = max(prepared.horizon_ms, snapshot.head.horizon_ms)
                after = snapshot_after(snapshot, commits, last, horizon_ms, self._clock.shared_ms())
                self._applier.apply(snapshot.head, prepared.entries, after)  # Step 5: visible.
        return last


def pending_commits(plan: str, leaf: Source, rows: SourceRows) -> list[PendingCommit]:
    """One commit of the rows, or none if there are no rows."""
    return [PendingCommit(leaf, rows, CommitMetadata(plan, int(rows.time_ms.max())))] if len(rows) else []


def _check_offsets(progress: SourceProgress, offsets: OffsetAdvances) -> None:
    for (topic, partition), (expected, _) in offsets.items():
        if (stored := progress.offsets.get((topic, partition))) != expected:
            raise Fenced(
                f"partition {partition} of topic {topic!r} is stored at offset {stored}, not {expected}; "
                "another writer has moved it"
            )


def _with_offsets(parts: list[PendingCommit], offsets: OffsetAdvances) -> list[PendingCommit]:
    """Puts the offsets that have moved on the last commit, or on an empty one if there are no rows."""
    moved = tuple(
        (topic, int(number), int(new)) for (topic, number), (old, new) in offsets.items() if new != old
    )
    if not moved:
        return parts
    *others, last = parts or [_NO_ROWS]
    return [*others, last._replace(note=last.note._replace(offsets=moved))]


def _joined_by_source(batches: Batches) -> Batches:
    leaves = {leaf.name: leaf for leaf, _ in batches}
    return [
        (leaf, SourceRows.concat(leaf, [rows for other, rows in batches if other.name == name]))
        for name, leaf in leaves.items()
    ]
