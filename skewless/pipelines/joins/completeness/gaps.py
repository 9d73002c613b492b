"""Tells a gap in a source, such as a missing hour or day, from a silence that chance explains.

A silence is measured in the *traffic* that went on during it, which for a label source is the impressions. So
a night with few impressions is a short silence, however many hours it lasts. A silence of at least ten
minutes is a gap in two cases:

1. Silences of that length recur, and the source was steadily busy just before and just after this one, so
   that many rows were due. These are found first, so that repeated gaps cannot excuse one another.
2. Chance would give such a silence less than once in some years. That is judged from the source's remaining
   silences nearby, and from the same time of day on other days.

In either case, a source whose silences come in all lengths is taken to work in bursts, and to have no gap.
"""

import math
from typing import NamedTuple

import numpy as np

from skewless.pipelines.jit import Bools, Floats, Ints
from skewless.pipelines.joins.completeness.activity import DAY_MINUTES, MINUTE_MS, Activity
from skewless.pipelines.specs import DAY_MS

CONTEXT_MS = 7 * DAY_MS
"""How much of a source's past a job should have read, to know what is usual for it."""
SHORTEST_GAP_MS = 10 * MINUTE_MS

_CONTEXT_MINUTES = CONTEXT_MS // MINUTE_MS
_MANY_ROWS = 20
_STRETCHES = 24
_CONTEXT_LENGTHS = 12
_FALSE_GAPS_A_DAY = 3e-4
_LEAST_EXPECTED_ROWS = 8
_LIKELY_SILENCES = 0.01
_LEAST_GRACE_MS = 30 * MINUTE_MS


class Gap(NamedTuple):
    """The times between which a source lacks its rows. Neither end is in the gap."""

    after_ms: int
    before_ms: int


def gaps_in_labels(events: Activity, impressions: Activity, window_ms: int) -> list[Gap]:
    """Returns the gaps before the newest of a label source's `events`, which must be `without_trickle`."""
    if not len(events) or not len(impressions):
        return []
    grace_ms = 0 if _starts_at_full_rate(events, impressions) else _grace_ms(window_ms)
    from_ms = int(impressions.first_ms[0]) + grace_ms
    is_gap = _Silences(events, impressions, from_ms).recurring_gaps()

    # The impressions during those gaps say nothing about what is usual for the source.
    in_gap = np.append(is_gap, False)[events.minutes.searchsorted(impressions.minutes)]
    others = impressions.where(~in_gap | np.isin(impressions.minutes, events.minutes))
    return _as_gaps(events, impressions, is_gap | _Silences(events, others, from_ms).unlikely_gaps())


def gaps_in_impressions(impressions: Activity, events: Activity, window_ms: int) -> list[Gap]:
    """Returns the gaps in an impression source, for which the label `events` are the traffic.

    Only the second case applies. Events outlast their impressions and may have other causes, so a campaign
    that stops every night has no gap.
    """
    if not len(events) or not len(impressions):
        return []
    grace_ms = _grace_ms(window_ms)
    silences = _Silences(impressions, events, int(events.first_ms[0]) + grace_ms, grace_ms)
    return _as_gaps(impressions, events, silences.unlikely_gaps())


def _grace_ms(window_ms: int) -> int:
    """Returns how long after its impression the first event of a label with this window may well take."""
    return min(max(_LEAST_GRACE_MS, window_ms // 10), window_ms)


def _starts_at_full_rate(events: Activity, impressions: Activity) -> bool:
    """Slow conversions build up from nothing, whereas a source that lost its first rows starts at once.

    The start that is measured is as long as the wait for the first event, and long enough for many rows.
    """
    marks, rows = impressions.rows_before(events.minutes + 1), events.rows[1:]
    if not (traffic := marks[-1] - marks[0]):
        return False
    rate = rows.sum() / traffic
    start = min(max(marks[0], _MANY_ROWS / rate), traffic)
    return bool(rows[marks[1:] <= marks[0] + start].sum() > start * rate * 2 / 3)


def _as_gaps(source: Activity, traffic: Activity, is_gap: Bools) -> list[Gap]:
    after_ms = np.append(traffic.first_ms[0] - 1, source.last_ms[:-1])
    return list(map(Gap, after_ms[is_gap].tolist(), source.first_ms[is_gap].tolist()))


class _Silences:
    """The silences of a source. One, perhaps empty, comes before each minute in which the source has rows.

    Traffic does not count before `from_ms`, nor for `grace_ms` after each of the source's rows. All other
    times here are in minutes. A silence's `length` counts only the minutes that have traffic.
    """

    def __init__(self, source: Activity, traffic: Activity, from_ms: int, grace_ms: int = 0) -> None:
        self._ends, self._rows, self._traffic = source.minutes, source.rows, traffic
        going = from_ms // MINUTE_MS
        self._is_early = is_early = self._ends <= going
        starts = np.append(going, self._ends[:-1] + 1 + grace_ms // MINUTE_MS)
        self._starts = np.where(is_early, starts, np.maximum(starts, going))
        self._is_long = self._ends - self._starts >= SHORTEST_GAP_MS // MINUTE_MS
        self._traffic_minutes = traffic.minutes.searchsorted(self._ends)
        self._lengths = self._traffic_minutes - traffic.minutes.searchsorted(self._starts)
        self._missed = traffic.rows_before(self._ends) - traffic.rows_before(self._starts)
        # Marks count traffic. A wait is a silence and the minute that ends it, from one mark to the next.
        self._marks = marks = np.append(0, traffic.rows_before(self._ends + 1))
        # A silence is compared with the waits between its low and its high. While the source is getting
        # going, later waits are shorter, and are left out.
        reach = _CONTEXT_LENGTHS * self._missed
        self._lows = np.maximum(marks[:-1] - reach, 0)
        self._highs = np.minimum(marks[1:] + reach * ~is_early, marks[-1])
        self._nearest = np.maximum(marks.searchsorted(self._lows) - 1, 0)
        self._furthest = np.minimum(marks.searchsorted(self._highs, "right"), len(source))

    def recurring_gaps(self) -> Bools:
        """Marks the gaps of the first case. The shortest come first, so that they excuse no longer one."""
        is_gap = np.zeros(len(self._ends), np.bool_)
        suspects = np.flatnonzero(self._is_long & ~self._is_early & (self._missed >= _MANY_ROWS))
        for number in suspects[np.argsort(self._lengths[suspects], kind="stable")].tolist():
            sides = {self._is_busy_beside(number, -1), self._is_busy_beside(number, 1)}
            is_gap[number] = sides - {None} == {True} and self._recurs(number, is_gap)
        return is_gap

    def unlikely_gaps(self) -> Bools:
        """Marks the gaps of the second case. The longest come first, so that they excuse no shorter one."""
        numbers, marks = np.arange(len(self._ends)), self._marks
        before, after = marks[:-1] - self._lows, self._highs - marks[1:]
        quieter_rate = np.minimum(
            (numbers - self._nearest + 1) / np.maximum(before, 1),
            (self._furthest - numbers) / np.maximum(after, 1),
        )
        is_suspect = (
            self._is_long & (before + after > 0) & (self._missed * quieter_rate >= _LEAST_EXPECTED_ROWS)
        )
        suspects, is_gap = np.flatnonzero(is_suspect), np.zeros(len(numbers), np.bool_)
        for number in suspects[np.argsort(-self._missed[suspects], kind="stable")].tolist():
            is_gap[number] = self._is_unlikely(number, is_gap)
        return is_gap

    def _is_busy_beside(self, number: int, direction: int) -> bool | None:
        """Says whether the source has many rows, with no long pause, before (-1) or after (1) a silence.

        It looks as far as the silence is long, and returns None if the source ends too soon to tell.
        """
        missed, length, is_before = self._missed[number], self._lengths[number], direction < 0
        spell = number - is_before + direction * np.arange(length)
        if not len(spell := spell[(spell >= 0) & (spell < len(self._ends))]):
            return None
        traffic = abs(self._marks[spell + 1] - self._marks[spell[0] + 1])
        minutes = abs(self._traffic_minutes[spell] - self._traffic_minutes[spell[0]])
        pauses = np.append(0, self._missed[spell[1:] + is_before])
        is_in = np.logical_and.accumulate((traffic <= missed) & (minutes <= length) & (pauses <= missed / 4))
        # Rows that are all stamped at one time, such as the full hour, are not a spell.
        if self._rows[spell[is_in]].sum() >= _MANY_ROWS and traffic[is_in][-1] >= missed / 8:
            return True
        return None if is_in.all() and len(spell) < length else False

    def _recurs(self, number: int, known_gaps: Bools) -> bool:
        """Says whether other silences are as long, and few somewhat shorter, as many are between bursts."""
        near = self._near(number, _CONTEXT_MINUTES)
        is_comparable = self._missed[near] >= self._missed[number] / 3
        shares = self._lengths[near] / self._lengths[number]
        shorter = np.count_nonzero(is_comparable & (shares < 3 / 4) & ~known_gaps[near])
        alike = np.count_nonzero(is_comparable & (abs(shares - 1) <= 1 / 4))
        return bool(alike > 1 and shorter <= alike / 4)

    def _is_unlikely(self, number: int, known_gaps: Bools) -> bool:
        others = np.arange(self._nearest[number], self._furthest[number])
        others = others[(others != number) & ~known_gaps[others]]
        starts, ends = (self._marks[others + n].clip(self._lows[number], self._highs[number]) for n in (0, 1))
        waits, missed = (ends - starts)[ends > starts], self._missed[number]
        surprise = _surprise(missed, self._lengths[number], waits)
        # The more silences a day has, the less likely each must be.
        needed = math.log(len(self._missed[self._near(number, DAY_MINUTES)]) / _FALSE_GAPS_A_DAY)
        if surprise <= needed or self._was_due(number):
            return False
        expected = missed * self._rates_on_other_days(number)
        if len(expected) < 2 or expected.min() >= _MANY_ROWS:
            return True
        share_of_usual = np.quantile(expected, 2 / 3) / (missed * len(waits) / waits.sum())
        return bool(surprise * share_of_usual > needed)

    def _near(self, number: int, minutes: int) -> slice:
        return slice(*self._ends.searchsorted([self._starts[number] - minutes, self._ends[number] + minutes]))

    def _was_due(self, number: int) -> bool:
        """Says whether shorter silences thin out so slowly with their length that this one was to come."""
        near = self._near(number, _CONTEXT_MINUTES)
        is_shorter = self._lengths[near] < self._lengths[number] * 3 / 4
        shares = self._missed[near][is_shorter] / self._missed[number]
        short, middling, long = np.histogram(shares, [1 / 8, 1 / 4, 1 / 2, 3 / 4])[0].tolist()
        return bool(2 <= long < min(short, middling) and long * (long / middling) ** 2 > _LIKELY_SILENCES)

    def _rates_on_other_days(self, number: int) -> Floats:
        """Returns the minutes with rows for each row of traffic, at the same time on each nearby day."""
        span = np.array([[self._starts[number]], [self._ends[number]]])
        shifts = np.arange(-_CONTEXT_MINUTES, _CONTEXT_MINUTES + 1, DAY_MINUTES)
        starts, ends = spans = span + shifts
        is_other = (shifts != 0) & (ends - starts < DAY_MINUTES)
        spans = spans[:, is_other & (ends > self._ends[0]) & (ends <= self._ends[-1])]
        traffic = np.diff(self._traffic.rows_before(spans), axis=0)[0]
        return np.diff(self._ends.searchsorted(spans), axis=0)[0][traffic > 0] / traffic[traffic > 0]


def _surprise(missed: int, length: int, waits: Ints) -> float:
    """Returns minus the logarithm of the chance that `missed` traffic has no row, given the other `waits`.

    The silence is cut into stretches of equal traffic, none shorter than a minute. The waits show how often
    such a stretch has no row. The chance is beta-binomial, so a few waits prove less than many.
    """
    if not len(waits):
        return 0.0
    stretch = max(min(missed, waits.sum()) / _STRETCHES, missed / length)
    judged, seen = missed / stretch, waits.sum() / stretch + 1
    silent = np.maximum(waits - stretch, 0).sum() / stretch + 1
    return math.lgamma(seen + judged) - math.lgamma(seen) - math.lgamma(silent + judged) + math.lgamma(silent)
