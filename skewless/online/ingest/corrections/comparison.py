"""Compares one source's files with its archived rows, a range of time at a time.

Equal rows are matched first. A row of the files that is left over is new. An archived row that is left over
is retracted if a new row is another version of it, or if the files cover it (`coverage`).
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from skewless.online.ingest.corrections.archived import ArchivedRows, ArchivedSource, confirmations_of
from skewless.online.ingest.corrections.coverage import Coverage
from skewless.online.ingest.corrections.identities import LoadCounts, RowIdentity, count_changes
from skewless.online.ingest.corrections.loaded_files import (
    ALL_TIME,
    UNRECORDED_TABLE,
    FileListing,
    LoadedFile,
    LoadedFiles,
    LoadRecord,
    days_as_files,
    rows_by_day,
)
from skewless.online.ingest.corrections.matching import EqualRows
from skewless.online.ingest.corrections.snapshot_counts import SnapshotCounts
from skewless.online.ingest.dedupe import only_rows
from skewless.online.state import ForgottenKeys
from skewless.pipelines.columns import NO_INTS, Column, group_rows, match_codes, matching_rows
from skewless.pipelines.formats.archive import Commit, as_declared, retraction_of
from skewless.pipelines.intake import repeats_of
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Group, Source, SourceRows

ROWS_PER_COMMIT = 100_000
"""A reader of the archive decodes a whole commit at once."""


class SourceCorrection:
    """Works out the retractions that make a source's archived rows agree with its files.

    Call `new_rows` for each part of the files and then `finish_comparing`. Call `note_added` for the rows
    that are being archived, and then `finish_adding`. `groups` are those that store the source.
    """

    def __init__(
        self,
        leaf: Source,
        groups: Sequence[Group],
        archived: ArchivedSource,
        listing: FileListing,
        record: LoadRecord,
        forgotten: ForgottenKeys,
        now_ms: int,
    ) -> None:
        self._leaf, self._archived, self._listing, self._forgotten = leaf, archived, listing, forgotten
        self._identity = RowIdentity(leaf, sorted({group.key for group in groups}))
        self._snapshots = SnapshotCounts(self._identity) if leaf.snapshots else None
        stored = (one for group in groups for one in group.stored_source.leaves if one.name == leaf.name)
        self._stored_columns = {name for one in stored for name in one.columns}
        if leaf.is_timeless:
            earlier = record.files or [UNRECORDED_TABLE]
        else:
            unrecorded = archived.between(*ALL_TIME, loaded_after=record.through)
            earlier = [*record.files, *days_as_files(found.rows.time_ms for found in unrecorded)]
        self._files = LoadedFiles(listing, earlier)
        self._coverage = Coverage(listing, self._files, now_ms)
        self._undecided: list[ArchivedRows] = []
        self._kept = 0
        self._vanished: list[ArchivedRows] = []  # Rows of superseded files, which may yet prove missing.
        self._needed: set[int] = set()  # The places of the missing files that have spared a row.
        self._retracted: list[Ints] = []
        self._added: list[Ints] = []
        self._restored: list[Ints] = []
        self._rivals: list[SourceRows] = []
        self.retractions: list[Commit] = []
        self.confirmations: list[SourceRows] = []

    def new_rows(self, rows: SourceRows, first_ms: int, last_ms: int) -> Bools:
        """Marks the rows that the archive lacks. `rows` are all that the files have in this range of time."""
        self._coverage.add_rows(rows)
        match = EqualRows(self._leaf, self._stored_columns, rows)
        confirmed = cache(partial(self._archived.confirmed_between, first_ms, last_ms))
        removed, doubtful = [], []
        for found in self._archived.between(first_ms, last_ms):
            is_left = ~match.take_equal(found.rows)
            found = self._with_confirmed(found, is_left, confirmed).only(is_left)
            time_ms = found.rows.time_ms
            is_superseded = found.was_in_files & self._coverage.is_in_superseded_file(time_ms)
            is_removed = found.was_in_files & ~self._coverage.is_in_missing_file(time_ms) & ~is_superseded
            # Only the rows that could still be retracted are held in memory.
            may_go = is_superseded | match.has_time(time_ms) | self._coverage.may_cover_live(time_ms)
            is_doubtful = ~is_removed & may_go
            self._note_kept(time_ms[found.was_in_files & ~is_removed & ~is_doubtful])
            removed.append(found.only(is_removed))
            doubtful.append(found.only(is_doubtful))
        for found in removed:
            self._retract(found)
        for found, is_replaced in zip(
            doubtful, self._replaced(doubtful, removed, rows, match.is_new), strict=True
        ):
            self._retract(found.only(is_replaced))
            self._keep_for_now(found.only(~is_replaced))
        if self._leaf.is_timeless and self._retracted:
            self._restored.append(self._identity.hashes(only_rows(rows, ~match.is_new)))
        return match.is_new

    def finish_comparing(self) -> None:
        """Retracts the rows that the files, now that all have been seen, turn out to cover."""
        self._coverage.note_vanished(np.concatenate([NO_INTS, *(one.rows.time_ms for one in self._vanished)]))
        while self._vanished:
            found = self._vanished.pop()
            is_kept = self._coverage.is_in_missing_file(found.rows.time_ms)
            self._note_kept(found.rows.time_ms[is_kept])
            self._retract(found.only(~is_kept))
        lacking_by_day = Counter[int]()
        for found in self._undecided:
            lacking_by_day.update(rows_by_day(found.rows.time_ms))
        while self._undecided:
            found = self._undecided.pop()
            is_covered = self._coverage.covers_live(found.rows, found.watermark_ms, lacking_by_day)
            self._retract(found.only(is_covered))

    def note_added(self, rows: SourceRows, is_repeat: Bools) -> None:
        """Notes rows that are being archived. `is_repeat` marks those whose id the store has counted."""
        if self._snapshots:
            self._snapshots.note(rows, is_retracted=False)
        elif self._retracted or is_repeat.any():
            hashes = self._identity.hashes(rows)
            is_paired = np.isin(hashes, np.concatenate([NO_INTS, *self._retracted]))
            self._added.append(hashes[is_paired | is_repeat])
            self._rivals.append(only_rows(rows, is_repeat & ~is_paired))

    def finish_adding(self, archived: ArchivedSource) -> None:
        """Retracts each event that shares its id with an added one, wherever it lies in time."""
        leaf, added = self._leaf, SourceRows.concat(self._leaf, self._rivals)
        if not len(added):
            return
        near_ms = int(added.time_ms.min()) - leaf.dedupe_ms, int(added.time_ms.max()) + leaf.dedupe_ms
        first_ms, last_ms = ALL_TIME if leaf.arrival else near_ms
        for found in archived.between(first_ms, last_ms, pending=self.retractions):
            rows = self._declared(found)
            added_ids, own_ids = ([one.columns[name] for name in leaf.id] for one in (added, rows))
            codes, own_codes, count = match_codes(added_ids, own_ids)
            order, offsets = group_rows(codes, count)
            arrivals = Column.lists(offsets, Column.ints(added.arrival_ms[order])).take(own_codes)
            rivals = found.only(repeats_of(leaf, rows.arrival_ms, arrivals))
            self._retract(rivals)
            loaded_ms = rivals.rows.time_ms[rivals.was_in_files]
            loaded_ms = loaded_ms[
                (loaded_ms >= self._listing.first_ms) & (loaded_ms <= self._listing.last_ms)
            ]
            self._kept -= int(self._coverage.is_in_missing_file(loaded_ms).sum())  # They have only moved.

    def counts(self, applied: int) -> LoadCounts:
        if self._snapshots:
            return self._snapshots.total(applied)
        counts = count_changes(self._leaf, applied, self._retracted, self._added, self._restored)
        return counts._replace(kept=self._kept)

    @property
    def missing_files(self) -> list[LoadedFile]:
        """The missing files whose rows were kept."""
        return [self._files.missing[place] for place in sorted(self._needed) if self._kept]

    def record(self, through: int) -> LoadRecord:
        return LoadRecord(through, self._files.remembered(self.missing_files))

    def _with_confirmed(
        self, found: ArchivedRows, is_left: Bools, confirmed: Callable[[], Ints]
    ) -> ArchivedRows:
        """Marks the live rows that earlier loads confirmed, and confirms those that the files have now."""
        was_in_files = found.was_in_files.copy()
        if len(live := np.flatnonzero(~found.was_in_files)):
            marks, known = confirmations_of(found.rows.take(live)), confirmed()
            hashes = marks.columns["hash"].values
            was_in_files[live] = known.searchsorted(hashes, "right") > known.searchsorted(hashes)
            self.confirmations.append(only_rows(marks, ~was_in_files[live] & ~is_left[live]))
        return found._replace(was_in_files=was_in_files)

    def _replaced(
        self,
        doubtful: Sequence[ArchivedRows],
        removed: Sequence[ArchivedRows],
        rows: SourceRows,
        is_new: Bools,
    ) -> list[Bools]:
        """Marks the doubtful rows of which the files have, or have just removed, another version."""
        leaf, identity = self._leaf, self._identity
        old = SourceRows.concat(leaf, list(map(self._declared, doubtful)))
        is_replaced = np.zeros(len(old), np.bool_)
        if len(old):
            gone = list(map(self._declared, removed))
            new = rows if leaf.is_timeless else only_rows(rows, is_new)
            if leaf.kind == "events":  # One new event replaces one old one, and removed ones come first.
                both = SourceRows.concat(leaf, [*gone, old])
                versions = matching_rows(identity.of_events(both), identity.of_events(new))
                is_replaced = versions[-len(old) :] >= 0
            else:
                others = SourceRows.concat(leaf, [new, *gone])
                for known, own in zip(identity.of_table(others), identity.of_table(old), strict=True):
                    is_replaced |= match_codes(known, own)[1] >= 0
        return np.split(is_replaced, np.cumsum([len(found.rows) for found in doubtful], dtype=np.int64))[:-1]

    def _retract(self, found: ArchivedRows) -> None:
        if not len(found.rows):
            return
        rows = self._declared(found)
        # `forget` may be erasing a row just now, and a copy would outlive it.
        chosen = np.flatnonzero(~self._forgotten.among(self._leaf.name, rows))
        for start in range(0, len(chosen), ROWS_PER_COMMIT):
            self.retractions.append(retraction_of(found.run, chosen[start : start + ROWS_PER_COMMIT]))
        if self._snapshots:
            self._snapshots.note(rows.take(chosen), is_retracted=True)
        self._retracted.append(self._identity.hashes(rows)[chosen])

    def _keep_for_now(self, found: ArchivedRows) -> None:
        """Keeps the rows of missing files, and sets the others aside for `finish_comparing`."""
        time_ms = found.rows.time_ms
        is_vanished = found.was_in_files & self._coverage.is_in_superseded_file(time_ms)
        self._note_kept(time_ms[found.was_in_files & ~is_vanished])
        self._vanished.append(found.only(is_vanished))
        self._undecided.append(found.only(~found.was_in_files & self._coverage.may_cover_live(time_ms)))

    def _note_kept(self, time_ms: Ints) -> None:
        if len(time_ms):
            self._kept, ordered = self._kept + len(time_ms), np.sort(time_ms)
            first_ms, last_ms = np.array([file[1:3] for file in self._files.missing]).T
            is_needed = ordered.searchsorted(last_ms, "right") > ordered.searchsorted(first_ms)
            self._needed.update(np.flatnonzero(is_needed).tolist())

    def _declared(self, found: ArchivedRows) -> SourceRows:
        return as_declared(self._leaf, [found.rows])
