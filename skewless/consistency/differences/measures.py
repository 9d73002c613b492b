"""Measures how two sides differ: nulls on one side only, numeric error and list edit distance."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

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
    """Sums up the sizes of some differences.

    The `total` is exact, so the mean does not depend on their order.
    """

    count: int
    mean: float
    max: float
    total: Fraction

    @staticmethod
    def of(sizes: Floats) -> Size | None:
        """NaN stands for a row that has no size."""
        if not len(sizes := sizes[~np.isnan(sizes)]):
            return None
        return Size(len(sizes), float((total := exact_sum(sizes)) / len(sizes)), float(sizes.max()), total)

    def merged(self, other: Size) -> Size:
        count, total = self.count + other.count, self.total + other.total
        return Size(count, float(total / count), max(self.max, other.max), total)


def exact_sum(values: Floats) -> Fraction:
    """Adds finite floats with no rounding, by adding the halves of their mantissas for each exponent."""
    fractions, exponents = np.frexp(values)
    mantissas, (distinct, places) = (
        np.ldexp(fractions, 53).astype(np.int64),
        np.unique(exponents, return_inverse=True),
    )
    high, low = np.zeros((2, len(distinct)), np.int64)
    np.add.at(high, places, mantissas >> 26)
    np.add.at(low, places, mantissas & ((1 << 26) - 1))
    sums = zip(high.tolist(), low.tolist(), distinct.tolist(), strict=True)
    return sum((((top << 26) + rest) * Fraction(2) ** (power - 53) for top, rest, power in sums), Fraction())


@dataclass
class Measures:
    """Describes some mismatching values. `error` is the absolute difference of two numbers."""

    mismatched: int = 0
    null_online_only: int = 0
    null_offline_only: int = 0
    error: Size | None = None
    edit_distance: Size | None = None


class Differences:
    """Holds pairs of mismatching values, so that any selection of them can be measured."""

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
    """Returns the rows of each period that has any, by its start."""
    starts, codes = np.unique(time_ms // period_ms * period_ms, return_inverse=True)
    rows, offsets = group_rows(codes, len(starts))
    return dict(zip(starts.tolist(), np.split(rows, offsets[1:-1]), strict=False))


def edit_distances(left: Column, right: Column) -> Ints:
    """Counts the insertions, deletions and replacements between lists, or maps as lists of pairs."""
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
