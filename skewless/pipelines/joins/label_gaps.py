"""Tells a gap in a source, such as a missing hour or day, from a silence that chance explains.

A silence is measured in the *traffic* that went on during it, which for a label source is the impressions. So
a night with few impressions is a short silence, however many hours it lasts.

1. A trickle of stray rows counts as silence, so that it neither hides a gap nor proves the source complete.
2. Each silence is cut into stretches of equal traffic. The traffic on either side shows how often such a
   stretch has no row, and so how likely it is that all of these have none. Whether a stretch has one row or a
   burst of them makes no difference.
3. If the source is as quiet at that time of day on other days, the silence counts for that much less.
4. If shorter silences are so common that one of this length was due, the source comes in long bursts.
5. What is left is a gap if chance would give one like it less than once in some years.
"""

import math
from typing import NamedTuple

import numpy as np

from skewless.pipelines.jit import Bools, Floats, Ints
from skewless.pipelines.joins.activity import MINUTE_MS, Activity
from skewless.pipelines.specs import DAY_MS

CONTEXT_MS = 7 * DAY_MS
"""How much of a source's past a job should have read, to know what is usual for it."""

_DAY_MINUTES = DAY_MS // MINUTE_MS
_CONTEXT_MINUTES = CONTEXT_MS // MINUTE_MS
_SHORTEST_MINUTES = 10
_STRETCHES = 24
_CONTEXT_LENGTHS = 12
_FALSE_GAPS_A_DAY = 3e-4
_LEAST_EXPECTED_ROWS = 3
_SURELY_BUSY_MINUTES = 20
_LIKELY_SILENCES = 0.01
_TRICKLE_SHARE = 1 / 20
_TRICKLE_PERIODS_MINUTES = (15, 60, _DAY_MINUTES)
_LEAST_GRACE_MS = 30 * MINUTE_MS


class Gap(NamedTuple):
    """The times between which a source lacks its rows. Neither end is in the gap."""

    after_ms: int
    before_ms: int


def grace_ms(window_ms: int) -> int:
    """How long after its impression the first event of a label with this window may well take."""
    return min(max(_LEAST_GRACE_MS, window_ms // 10), window_ms)


def without_trickle(source: Activity, traffic: Activity) -> Activity:
    """Drops each period with a tiny share of the usual rows, both by the clock and for its traffic."""
    keep, minutes, totals = np.ones(len(source), np.bool_), source.minutes, _totals(traffic)
    for length in _TRICKLE_PERIODS_MINUTES if len(source) else ():
        periods, places = np.unique(minutes // length, return_inverse=True)
        rows = np.bincount(places, source.rows).astype(np.float64)
        starts, ends = (totals[traffic.minutes.searchsorted((periods + n) * length)] for n in (0, 1))
        if (has_traffic := ends > starts).any():
            usual = _typical(rows[has_traffic], rows[has_traffic])
            usual_rate = _typical(rows[has_traffic] / (ends - starts)[has_traffic], rows[has_traffic])
            keep &= (rows >= _TRICKLE_SHARE * np.minimum(usual, usual_rate * (ends - starts)))[places]
    return source.where(keep)


def find_gaps(source: Activity, traffic: Activity, *, first_grace_ms: int, grace_ms: int = 0) -> list[Gap]:
    """The gaps before the newest row of `source`, in order. Give it `without_trickle`.

    The source may take `first_grace_ms` to get going once the traffic begins. Traffic does not count for
    `grace_ms` after each of the source's rows.
    """
    if not len(source) or not len(traffic):
        return []
    silences = _Silences(source, traffic, first_grace_ms // MINUTE_MS, grace_ms // MINUTE_MS)
    is_gap = np.zeros(len(source), np.bool_)
    for number in silences.suspects().tolist():
        is_gap[number] = silences.is_gap(number, is_gap)
    after_ms = np.append(traffic.first_ms[0] - 1, source.last_ms[:-1])
    return list(map(Gap, after_ms[is_gap].tolist(), source.first_ms[is_gap].tolist()))


class _Silences:
    """A silence, perhaps empty, comes before each minute in which the source has rows. Times are minutes."""

    def __init__(self, source: Activity, traffic: Activity, first_grace: int, grace: int) -> None:
        self._ends, self._busy, self._totals = source.minutes, traffic.minutes, _totals(traffic)
        going = self._busy[0] + first_grace
        is_early = self._ends <= going
        starts = np.append(going, self._ends[:-1] + 1 + grace)
        self._starts = np.where(is_early, starts, np.maximum(starts, going))
        first, stop = self._busy.searchsorted(self._starts), self._busy.searchsorted(self._ends)
        self._busy_minutes, self._missed = stop - first, self._totals[stop] - self._totals[first]
        # Marks count traffic. A wait is a silence and the minute that ends it, from one mark to the next.
        self._marks = marks = np.append(0, self._totals[self._busy.searchsorted(self._ends, "right")])
        # A silence is compared with the waits between its low and its high. While the source is getting
        # going, later waits are shorter, and are left out.
        reach = _CONTEXT_LENGTHS * self._missed
        self._lows = np.maximum(marks[:-1] - reach, 0)
        self._highs = np.minimum(marks[1:] + reach * ~is_early, marks[-1])
        self._nearest = np.maximum(marks.searchsorted(self._lows) - 1, 0)
        self._furthest = np.minimum(marks.searchsorted(self._highs, "right"), len(source))

    def suspects(self) -> Ints:
        """The few that are worth judging. The longest come first, as a gap says nothing of what is usual."""
        around = self._highs - self._lows - np.diff(self._marks)
        expected = self._missed * (self._furthest - self._nearest) / np.maximum(around, 1)
        is_long = (self._ends - self._starts >= _SHORTEST_MINUTES) & (expected >= _LEAST_EXPECTED_ROWS)
        found = np.flatnonzero(is_long & (around > 0) & (self._missed > 0))
        return found[np.argsort(-self._missed[found], kind="stable")]

    def is_gap(self, number: int, known_gaps: Bools) -> bool:
        others = np.arange(self._nearest[number], self._furthest[number])
        others = others[(others != number) & ~known_gaps[others]]
        starts, ends = (self._marks[others + n].clip(self._lows[number], self._highs[number]) for n in (0, 1))
        waits, missed = (ends - starts)[ends > starts], self._missed[number]
        surprise = _surprise(missed, self._busy_minutes[number], waits)
        # The more silences a day has, the less likely each must be.
        needed = math.log(len(self._missed[self._near(number, _DAY_MINUTES)]) / _FALSE_GAPS_A_DAY)
        if surprise <= needed or self._was_due(number):
            return False
        expected = missed * self._rates_on_other_days(number)
        if len(expected) < 2 or expected.min() >= _SURELY_BUSY_MINUTES:
            return True
        share_of_usual = np.quantile(expected, 2 / 3) / (missed * len(waits) / waits.sum())
        return bool(surprise * share_of_usual > needed)

    def _near(self, number: int, minutes: int) -> slice:
        return slice(*self._ends.searchsorted([self._starts[number] - minutes, self._ends[number] + minutes]))

    def _was_due(self, number: int) -> bool:
        """Whether shorter silences thin out so slowly with their length that this one was to be expected."""
        near = self._near(number, _CONTEXT_MINUTES)
        is_shorter = self._busy_minutes[near] < self._busy_minutes[number] * 3 / 4
        shares = self._missed[near][is_shorter] / self._missed[number]
        short, middling, long = np.histogram(shares, [1 / 8, 1 / 4, 1 / 2, 3 / 4])[0].tolist()
        return bool(2 <= long < min(short, middling) and long * (long / middling) ** 2 > _LIKELY_SILENCES)

    def _rates_on_other_days(self, number: int) -> Floats:
        """Minutes with rows for each unit of traffic, at the same time of day on nearby days with traffic."""
        span = np.array([[self._starts[number]], [self._ends[number]]])
        shifts = np.arange(-_CONTEXT_MINUTES, _CONTEXT_MINUTES + 1, _DAY_MINUTES)
        starts, ends = spans = span + shifts
        is_other = (shifts != 0) & (ends - starts < _DAY_MINUTES)
        spans = spans[:, is_other & (ends > self._ends[0]) & (ends <= self._ends[-1])]
        traffic = np.diff(self._totals[self._busy.searchsorted(spans)], axis=0)[0]
        return np.diff(self._ends.searchsorted(spans), axis=0)[0][traffic > 0] / traffic[traffic > 0]


def _surprise(missed: int, busy_minutes: int, waits: Ints) -> float:
    """Minus the logarithm of the chance that `missed` traffic has no row, given the `waits` between others.

    The chance is beta-binomial, so a few waits prove less than many. No stretch is less than a busy minute.
    """
    if not len(waits):
        return 0.0
    stretch = max(min(missed, waits.sum()) / _STRETCHES, missed / busy_minutes)
    judged, seen = missed / stretch, waits.sum() / stretch + 1
    silent = np.maximum(waits - stretch, 0).sum() / stretch + 1
    return math.lgamma(seen + judged) - math.lgamma(seen) - math.lgamma(silent + judged) + math.lgamma(silent)


def _typical(values: Floats, rows: Floats) -> float:
    """The median of the periods' values, in which a period of many rows counts for more than a trickle."""
    order = np.argsort(values, kind="stable")
    weights = np.cumsum(np.log1p(rows[order]))
    return float(values[order[weights.searchsorted(weights[-1] / 2)]])


def _totals(traffic: Activity) -> Ints:
    """The traffic before each of its minutes, and then all of it."""
    return np.append(0, np.cumsum(traffic.rows))
