"""Decides whether a source's files speak for an archived row that they lack.

A row that the files once had is covered unless its file is missing. A row that only came live may simply not
have been exported yet. It is covered once all of these hold:

- It is an event. That a table's files have later rows of other keys says nothing about its own.
- The files have exported its time (`exported_times`).
- The files have a row that is later than it, and later than every row that was committed before it. So an
  event that came late waits for the next export.
- On its day, the files have at least as many rows as they lack. So a sample covers nothing.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from skewless.online.ingest.corrections.exported_times import ExportedTimes, TimeRanges
from skewless.online.ingest.corrections.loaded_files import (
    ALL_TIME,
    FileListing,
    LoadedFile,
    LoadedFiles,
    rows_by_day,
)
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import DAY_MS, TIMELESS_MS, SourceRows


class Coverage:
    """Says what one source's files cover. `covers_live` needs all of their rows to have been added."""

    def __init__(self, listing: FileListing, files: LoadedFiles, now_ms: int) -> None:
        self._listing, self._now_ms = listing, now_ms
        self._files = files
        self._missing, self._superseded = _ranges(files.missing), _ranges(files.superseded)
        self._exported = ExportedTimes([] if listing.keeps_live else listing.batches, now_ms)
        self._rows_by_day = Counter[int]()
        self._newest_ms = self._last_arrival_ms = TIMELESS_MS

    def add_rows(self, rows: SourceRows) -> None:
        is_past = rows.time_ms <= self._now_ms  # One row from a wrong clock must not cover every live row.
        self._newest_ms = int(rows.time_ms.max(initial=self._newest_ms, where=is_past))
        self._last_arrival_ms = int(rows.arrival_ms.max(initial=self._last_arrival_ms, where=is_past))
        self._rows_by_day.update(rows_by_day(rows.time_ms))

    def is_in_missing_file(self, time_ms: Ints) -> Bools:
        return self._missing.contain(time_ms)

    def is_in_superseded_file(self, time_ms: Ints) -> Bools:
        return self._superseded.contain(time_ms) & ~self.is_in_missing_file(time_ms)

    def note_vanished(self, time_ms: Ints) -> None:
        """Takes the times of superseded files' rows that the files lack, to find the missing ones."""
        self._files.note_vanished(time_ms)
        self._missing = _ranges(self._files.missing)

    def may_cover_live(self, time_ms: Ints) -> Bools:
        """Rules out most live rows early, so that they need not be held in memory."""
        if self._listing.remove_missing:
            return np.ones(len(time_ms), np.bool_)
        return self._exported.contain(time_ms) & ~self.is_in_missing_file(time_ms)

    def covers_live(self, rows: SourceRows, watermark_ms: Ints, lacking_by_day: Counter[int]) -> Bools:
        """Marks the covered ones among live rows that `may_cover_live` has let through.

        `watermark_ms` is the source's newest event time before each row's commit. `lacking_by_day` counts all
        such rows.
        """
        if self._listing.remove_missing:
            is_bounded = self._listing.last_ms < ALL_TIME[1]
            return (rows.time_ms <= self._newest_ms) | is_bounded
        days = [day for day, count in lacking_by_day.items() if self._rows_by_day[day] >= count]
        is_passed = np.maximum(rows.time_ms, watermark_ms) < min(self._newest_ms, self._exported.newest_ms)
        is_passed &= ~self.is_in_missing_file(rows.time_ms)
        return is_passed & (rows.arrival_ms < self._last_arrival_ms) & np.isin(rows.time_ms // DAY_MS, days)


def _ranges(files: Sequence[LoadedFile]) -> TimeRanges:
    return TimeRanges([(file.first_ms, file.last_ms) for file in files])
