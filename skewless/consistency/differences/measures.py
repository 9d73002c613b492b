"""How much two sides differ: nulls on one side only, numeric error and list edit distance, also over time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from skewless.consistency.differences.values import distance
from skewless.pipelines.columns import Column, group_codes, group_rows, pack
from skewless.pipelines.jit import Floats, Ints, kernel

MAX_EDITED_ELEMENTS = 500
_MAX_PERIODS = 60
# Each divides the next, so periods of two lengths can be merged.
_PERIODS_MS = [1000 * s for s in (1, 10, 60, 300, 900, 3600, 21_600, 86_400, 604_800, 2_419_200, 31_449_600)]


@dataclass(frozen=True)
class Size:
    count: int
    mean: float
    max: float

    @staticmethod
    def of(sizes: Floats) -> Size | None:
        """NaN stands for a row that has no size."""
        sizes = sizes[~np.isnan(sizes)]
        return Size(len(sizes), float((sizes / len(sizes)).sum()), float(sizes.max())) if len(sizes) else None

    def merged(self, other: Size) -> Size:
        count = self.count + other.count
        mean = self.mean * (self.count / count) + other.mean * (other.count / count)
        return Size(count, mean, max(self.max, other.max))


@dataclass
class Measures:
    """Of mismatching values. `error` is the absolute difference of two numbers."""

    mismatched: int = 0
    null_online_only: int = 0
    null_offline_only: int = 0
    error: Size | None = None
    edit_distance: Size | None = None


class Differences:
    """Some mismatching values, ready to be measured in any selection."""

    def __init__(self, online: Column, offline: Column) -> None:
        self._online_valid, self._offline_valid = online.valid, offline.valid
        self._errors = self._edits = np.full(len(online), np.nan)
        both = online.valid & offline.valid
        if online.type == offline.type and online.type.is_fixed and online.type.kind != "bool":
            self._errors = np.where(both, distance(online, offline), np.nan)
        elif online.type == offline.type and online.children:
            self._edits = np.where(both, edit_distances(online, offline), np.nan)

    def measures(self, rows: Ints | slice = slice(None)) -> Measures:
        online, offline = self._online_valid[rows], self._offline_valid[rows]
        sizes = Size.of(self._errors[rows]), Size.of(self._edits[rows])
        return Measures(len(online), int((~online).sum()), int((~offline).sum()), *sizes)

    def over_time(self, time_ms: Ints, period_ms: int) -> dict[int, Measures]:
        return {start: self.measures(rows) for start, rows in periods(time_ms, period_ms).items()}


def period_for(span_ms: int) -> int:
    return next((length for length in _PERIODS_MS if span_ms < length * _MAX_PERIODS), _PERIODS_MS[-1])


def periods(time_ms: Ints, period_ms: int) -> dict[int, Ints]:
    """The rows of each period that has any, by its start."""
    starts, codes = np.unique(time_ms // period_ms * period_ms, return_inverse=True)
    rows, offsets = group_rows(codes, len(starts))
    return dict(zip(starts.tolist(), np.split(rows, offsets[1:-1]), strict=False))


def edit_distances(left: Column, right: Column) -> Ints:
    """Insertions, deletions and replacements between lists, or between maps as lists of pairs."""
    codes, _ = group_codes([Column.concat([pack(left.children), pack(right.children)])])
    return _levenshtein(codes, left.offsets, right.offsets + left.offsets[-1], MAX_EDITED_ELEMENTS)


@kernel
def _levenshtein(codes: Ints, left: Ints, right: Ints, limit: int) -> Ints:
    """Past `limit` elements, only the difference in length counts."""
    distances, costs = np.empty(len(left) - 1, np.int64), np.empty(limit + 1, np.int64)
    for row in range(len(distances)):
        left_size, right_size = left[row + 1] - left[row], right[row + 1] - right[row]
        height, width = min(left_size, limit), min(right_size, limit)
        for j in range(width + 1):
            costs[j] = j
        for i in range(height):
            diagonal, costs[0] = costs[0], i + 1
            for j in range(width):
                replaced = diagonal + (codes[left[row] + i] != codes[right[row] + j])
                diagonal = costs[j + 1]
                costs[j + 1] = min(replaced, diagonal + 1, costs[j] + 1)
        distances[row] = costs[width] + abs(left_size - height - right_size + width)
    return distances
