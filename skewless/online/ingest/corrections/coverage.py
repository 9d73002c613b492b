"""Decides whether a source's files speak for an archived row that they lack.

A row that the files once had is covered unless its file is missing. A row that only came live may simply not
have been exported yet. It is covered once all of these hold:

- Its time is within the range of a file. The only file of a day has the whole day.
- The files have a row that is later than it, and later than every row that was committed before it. So an
  event that came late waits for the next export.
- The files have more than a few stragglers on its day.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from skewless.online.ingest.corrections.loaded_files import (
    ALL_TIME,
    LEAST_SHARE,
    FileListing,
    LoadedFile,
    LoadedFiles,
    rows_by_day,
    whole_days,
)
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import DAY_MS, TIMELESS_MS, SourceRows


class Coverage:
    """Says what one source's files cover. `covers_live` needs all of their rows to have been added."""

    def __init__(self, listing: FileListing, files: LoadedFiles, now_ms: int) -> None:
        self._listing, self._now_ms = listing, now_ms
        self._missing = _ranges(files.missing)
        self._present = _with_own_days(*_ranges(files.present))
        self._rows_by_day = Counter[int]()
        self._newest_ms = self._last_arrival_ms = TIMELESS_MS

    def add_rows(self, rows: SourceRows) -> None:
        is_past = rows.time_ms <= self._now_ms  # One row from a wrong clock must not cover every live row.
        self._newest_ms = int(rows.time_ms.max(initial=self._newest_ms, where=is_past))
        self._last_arrival_ms = int(rows.arrival_ms.max(initial=self._last_arrival_ms, where=is_past))
        self._rows_by_day.update(rows_by_day(rows.time_ms))

    def is_in_missing_file(self, time_ms: Ints) -> Bools:
        return _is_within(*self._missing, time_ms)

    def may_cover_live(self, time_ms: Ints) -> Bools:
        """Rules out most live rows early, so that they need not be held in memory."""
        if self._listing.remove_missing:
            return np.ones(len(time_ms), np.bool_)
        return _is_within(*self._present, time_ms) & ~self.is_in_missing_file(time_ms)

    def covers_live(self, rows: SourceRows, watermark_ms: Ints, lacking_by_day: Counter[int]) -> Bools:
        """Marks the covered ones among live rows that `may_cover_live` has let through.

        `watermark_ms` is the source's newest event time before each row's commit. `lacking_by_day` counts all
        such rows.
        """
        if self._listing.remove_missing:
            is_bounded = self._listing.last_ms < ALL_TIME[1]
            return (rows.time_ms <= self._newest_ms) | is_bounded
        days = [day for day, count in lacking_by_day.items() if self._rows_by_day[day] * LEAST_SHARE >= count]
        is_passed = np.maximum(rows.time_ms, watermark_ms) < self._newest_ms
        return is_passed & (rows.arrival_ms < self._last_arrival_ms) & np.isin(rows.time_ms // DAY_MS, days)


def _ranges(files: Sequence[LoadedFile]) -> tuple[Ints, Ints]:
    """Returns the files' first times in order, each with the latest time of the files up to it."""
    first_ms, last_ms = np.array(sorted(file[1:3] for file in files), np.int64).reshape(-1, 2).T
    return first_ms, np.maximum.accumulate(last_ms)


def _with_own_days(first_ms: Ints, last_ms: Ints) -> tuple[Ints, Ints]:
    """Widens each range that shares no day with another to whole days. The very first time stays."""
    day_starts, day_ends = whole_days(first_ms, last_ms)
    is_apart = np.concatenate([[True], day_ends[:-1] < day_starts[1:], [True]])
    is_alone = (is_apart[:-1] & is_apart[1:])[: len(first_ms)]
    widened = np.where(is_alone, day_starts, first_ms)
    widened[:1] = first_ms[:1]
    return widened, np.where(is_alone, day_ends, last_ms)


def _is_within(first_ms: Ints, last_ms: Ints, time_ms: Ints) -> Bools:
    return time_ms <= np.append(ALL_TIME[0] - 1, last_ms)[first_ms.searchsorted(time_ms, "right")]
