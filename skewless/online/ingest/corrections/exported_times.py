"""Estimates which times a source's files have exported in full, from the times of the rows in each file.

A file's first and last row claim too much. One row from a wrong clock stretches its range, and while one
shard is behind, the files of the others already reach further.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from skewless.online.ingest.corrections.loaded_files import ALL_TIME, LEAST_SHARE, whole_days
from skewless.pipelines.intake import FileTimes
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import DAY_MS

_LONGEST_LAG_MS = 7 * DAY_MS
"""A shard that is further behind the newest row than this is taken to have ended."""

_USUAL_GAPS = 4
_LEAST_STRAY_MS = 600_000
_ENOUGH_TIMES = 16


class TimeRanges:
    """Ranges of time that include both ends, and may overlap. Each has the latest end of those up to it."""

    def __init__(self, ranges: Sequence[tuple[int, int]]) -> None:
        self.first_ms, last_ms = np.array(sorted(ranges), np.int64).reshape(-1, 2).T
        self.last_ms = np.maximum.accumulate(last_ms)

    def contain(self, time_ms: Ints) -> Bools:
        ends_ms = np.append(ALL_TIME[0] - 1, self.last_ms)
        return time_ms <= ends_ms[self.first_ms.searchsorted(time_ms, "right")]


class ExportedTimes:
    """The times that the files of these batches speak for. `newest_ms` is the last of them."""

    def __init__(self, batches: Sequence[FileTimes], now_ms: int) -> None:
        ranges = _ranges_of_files(batches, now_ms)
        self.newest_ms = max((last_ms for _, last_ms in ranges), default=ALL_TIME[0])
        self._ranges = _with_own_days(TimeRanges(ranges))
        self._behind = _times_with_fewer_files(
            [ends for ends in ranges if ends[1] >= self.newest_ms - _LONGEST_LAG_MS]
        )

    def contain(self, time_ms: Ints) -> Bools:
        return self._ranges.contain(time_ms) & ~self._behind.contain(time_ms)


def _ranges_of_files(batches: Sequence[FileTimes], now_ms: int) -> list[tuple[int, int]]:
    """Returns each file's range without its stray rows, and leaves out the files of a few stragglers."""
    samples: dict[str, list[Ints]] = defaultdict(list)
    rows: dict[str, int] = defaultdict(int)
    for batch in batches:
        if len(past_ms := batch.sample_ms[batch.sample_ms <= now_ms]):
            samples[batch.origin].append(past_ms)
            rows[batch.origin] += batch.rows
    if not rows:
        return []
    usual_rows = sorted(rows.values())[len(rows) // 2]
    return [
        _without_strays(np.unique(np.concatenate(samples[origin])))
        for origin, count in rows.items()
        if count * LEAST_SHARE >= usual_rows
    ]


def _without_strays(time_ms: Ints) -> tuple[int, int]:
    """Returns the ends of sorted times, less the outermost ones that an unusually long gap sets apart."""
    gaps = np.diff(time_ms)
    if len(gaps) < 2:
        return int(time_ms[0]), int(time_ms[-1])
    # A few rows say little about which gaps are usual.
    least_ms = _LEAST_STRAY_MS if len(time_ms) >= _ENOUGH_TIMES else DAY_MS
    long = np.flatnonzero(gaps > max(_USUAL_GAPS * np.quantile(gaps, 0.5, method="lower"), least_ms))
    outer = max(len(time_ms) // LEAST_SHARE, 1)
    first = long[long < outer].max(initial=-1) + 1
    last = long[long >= len(gaps) - outer].min(initial=len(gaps))
    return int(time_ms[first]), int(time_ms[last])


def _with_own_days(ranges: TimeRanges) -> TimeRanges:
    """Widens each range that shares no day with another to its days, where files follow day upon day."""
    first_ms, last_ms = ranges.first_ms, ranges.last_ms
    if not len(first_ms):
        return ranges
    day_starts, day_ends = whole_days(first_ms, last_ms)
    between_ms = day_starts[1:] - day_ends[:-1]
    is_apart, is_next_day = (np.pad(marks, 1) for marks in (between_ms > 0, between_ms == 1))
    is_apart[[0, -1]] = True
    is_alone = is_apart[:-1] & is_apart[1:]
    first_ms = np.where(is_alone & is_next_day[:-1], day_starts, first_ms)
    last_ms = np.where(is_alone & is_next_day[1:], day_ends, last_ms)
    return TimeRanges(list(zip(first_ms, last_ms, strict=True)))


def _times_with_fewer_files(ranges: Sequence[tuple[int, int]]) -> TimeRanges:
    """Returns the times at which fewer files overlap than at an earlier time, as when a shard is behind."""
    starts_ms, ends_ms = np.sort(np.array(ranges, np.int64).reshape(-1, 2), axis=0).T
    edges_ms = np.union1d(starts_ms, ends_ms)
    files = (starts_ms.searchsorted(edges_ms, "right") - ends_ms.searchsorted(edges_ms, "right"))[:-1]
    most = np.maximum.accumulate(files)
    fewer = np.flatnonzero((files < most) & (most > 1))
    return TimeRanges(list(zip(edges_ms[fewer] + 1, edges_ms[fewer + 1], strict=True)))
