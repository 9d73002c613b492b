"""Which samples may close. A missing label event must never be taken for a negative.

A sample closes once each of its label sources is complete through all of its windows. A source shows that by
a later row, unless it has a gap on the way. The sample's outcome plays no part, so holding some samples back
does not change the share of positives among the others.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skewless.pipelines.intake.values import iso_time
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.joins.completeness.activity import Activity
from skewless.pipelines.joins.completeness.gaps import Gap, gaps_in_impressions, gaps_in_labels
from skewless.pipelines.joins.completeness.trickles import LASTING_HOURS, without_trickle
from skewless.pipelines.joins.label_attribution import closing_delay_ms
from skewless.pipelines.joins.outcomes import ImpressionOutcome
from skewless.pipelines.specs import DAY_MS, Label, Source

RATE_FELL = (
    "its rate fell to under a twentieth of the usual, which is accepted once it has had rows at that rate in "
    f"{LASTING_HOURS} different hours"
)

_FOREVER_MS = 2**62
_MINUTES_THAT_GO_ON = 3


class LabelReach(NamedTuple):
    """The events that can count for a sample lie from `early_ms` before it to `within_ms` after it."""

    early_ms: int
    within_ms: int


@dataclass(frozen=True)
class Shortfall:
    """Rows of `source` are missing after `after_ms` and before `before_ms`.

    With no `before_ms` the source has yet to go on, and with neither it has no rows at all. This concerns the
    impressions from `first_ms` to `last_ms`. If `is_trickle`, the source has a few rows in that time, too few
    to count.
    """

    source: str
    after_ms: int | None
    before_ms: int | None
    first_ms: int
    last_ms: int = _FOREVER_MS
    is_trickle: bool = False

    @staticmethod
    def of_gap(source: str, gap: Gap, reach: LabelReach) -> Shortfall:
        first_ms, last_ms = gap.after_ms - reach.within_ms + 1, gap.before_ms + reach.early_ms - 1
        return Shortfall(source, *gap, first_ms, last_ms)

    @staticmethod
    def of_end(source: str, complete_ms: int | None, within_ms: int) -> Shortfall:
        first_ms = -_FOREVER_MS if complete_ms is None else complete_ms - within_ms + 1
        return Shortfall(source, complete_ms, None, first_ms)

    @property
    def outcome(self) -> ImpressionOutcome:
        return ImpressionOutcome.PENDING if self.before_ms is None else ImpressionOutcome.LABEL_GAP

    def __str__(self) -> str:
        if self.after_ms is None:
            return f"source {self.source!r} has no rows up to now"
        if self.before_ms is None:
            lack = f"is known to be complete only up to {iso_time(self.after_ms)}"
        else:
            lack = f"has a gap from {iso_time(self.after_ms)} to {iso_time(self.before_ms)}"
        return f"source {self.source!r} {lack}" + (f" ({RATE_FELL})" if self.is_trickle else "")


class NotOver(NamedTuple):
    """A day and its label windows reach past `until_ms`, which is now or the time that the user stated."""

    until_ms: int

    def __str__(self) -> str:
        return f"the day, or one of its label windows, is not over at {iso_time(self.until_ms)}"


def reaches_of(labels: Mapping[str, Label]) -> dict[str, LabelReach]:
    """For each source of these labels, or each member if it is a union. Windows add up along `after`."""
    chains: dict[str | None, LabelReach] = {None: LabelReach(0, 0)}
    reaches: dict[str, LabelReach] = {}
    for name, label in labels.items():
        early_ms, within_ms = chains[label.after]
        chains[name] = chain = LabelReach(early_ms + label.early_ms, within_ms + label.within_ms)
        for leaf in label.source.leaves if label.source else ():
            reaches[leaf.name] = LabelReach(*map(max, chain, reaches.get(leaf.name, chain)))
    return reaches


def label_shortfalls(
    source: str, events: Activity, impressions: Activity, reach: LabelReach
) -> tuple[list[Shortfall], Shortfall]:
    """Returns the gaps in a label source, and the end after which it is not known to be complete."""
    counted = without_trickle(events, impressions)
    strays_ms = np.append(np.setdiff1d(events.first_ms, counted.first_ms), _FOREVER_MS)

    def explained(shortfall: Shortfall) -> Shortfall:
        next_stray_ms = strays_ms[strays_ms.searchsorted(shortfall.after_ms or 0, "right")]
        return replace(shortfall, is_trickle=bool(next_stray_ms < (shortfall.before_ms or _FOREVER_MS)))

    gaps = gaps_in_labels(counted, impressions, reach.within_ms)
    end = Shortfall.of_end(source, counted.complete_ms, reach.within_ms)
    return [explained(Shortfall.of_gap(source, gap, reach)) for gap in gaps], explained(end)


def concerned_by(shortfalls: Sequence[Shortfall], time_ms: Ints) -> Ints:
    """For each impression, the place of a shortfall that concerns it, or -1."""
    firsts = np.array([-_FOREVER_MS - 1, *(shortfall.first_ms for shortfall in shortfalls)])
    lasts = np.array([-_FOREVER_MS - 1, *(shortfall.last_ms for shortfall in shortfalls)])
    order = np.argsort(firsts, kind="stable")
    furthest = np.maximum.accumulate(lasts[order])
    owners = order[furthest.searchsorted(furthest)] - 1
    begun = firsts[order].searchsorted(time_ms, "right") - 1
    return np.where(time_ms <= furthest[begun], owners[begun], -1)


@dataclass(frozen=True)
class Completeness:
    """What a batch run knows of its sources. No window that ends after `until_ms` closes.

    `shortfalls` are those of the label sources. If `is_stated`, the user vouches for all of the logs, so they
    hold nothing back.
    """

    until_ms: int
    closing_ms: int
    is_stated: bool
    shortfalls: Sequence[Shortfall]

    @staticmethod
    def of(
        labels: Mapping[str, Label],
        impressions: Source,
        activity: Mapping[str, Activity],
        may_be_silent: Collection[str],
        *,
        now_ms: int,
        until_ms: int | None,
    ) -> Completeness:
        """`activity` is by leaf. Sources that `may_be_silent` are waited for only by their `delay`."""
        shown = Activity.total(activity[leaf.name] for leaf in impressions.leaves)
        leaves = {leaf.name: leaf for x in labels.values() if x.source for leaf in x.source.leaves}
        gaps, ends = [], []
        for name, reach in reaches_of(labels).items():
            if name in may_be_silent:
                end = Shortfall.of_end(name, now_ms - leaves[name].delay_ms, reach.within_ms)
            else:
                own_gaps, end = label_shortfalls(name, activity[name], shown, reach)
                gaps += own_gaps
            ends.append(end)
        if until_ms is None:
            return Completeness(now_ms, closing_delay_ms(labels), False, [*ends, *gaps])
        return Completeness(until_ms, closing_delay_ms(labels), True, gaps)

    def outcomes(self, time_ms: Ints) -> Ints:
        """For impressions at these times: `PENDING`, `LABEL_GAP`, or `SAMPLE` if they may close."""
        is_pending, in_gap = ~self._are_over(time_ms), np.zeros(len(time_ms), np.bool_)
        if not self.is_stated:
            is_pending |= concerned_by(self._with_outcome(ImpressionOutcome.PENDING), time_ms) >= 0
            in_gap = concerned_by(self._with_outcome(ImpressionOutcome.LABEL_GAP), time_ms) >= 0
        return np.select(
            [is_pending, in_gap],
            [ImpressionOutcome.PENDING, ImpressionOutcome.LABEL_GAP],
            ImpressionOutcome.SAMPLE,
        )

    def concerned(self, time_ms: Ints) -> dict[Shortfall, int]:
        """How many impressions each shortfall concerns, of those whose windows are over by the clock."""
        time_ms = time_ms[self._are_over(time_ms)]
        time_ms = np.sort(time_ms[concerned_by(self.shortfalls, time_ms) >= 0])
        return {
            each: int(time_ms.searchsorted(each.last_ms, "right") - time_ms.searchsorted(each.first_ms))
            for each in self.shortfalls
        }

    def _are_over(self, time_ms: Ints) -> Bools:
        return time_ms + self.closing_ms <= self.until_ms

    def _with_outcome(self, outcome: ImpressionOutcome) -> list[Shortfall]:
        return [shortfall for shortfall in self.shortfalls if shortfall.outcome == outcome]


class DailyCompleteness:
    """Says why a day's samples are not final. That also takes all of the day's impressions."""

    def __init__(
        self,
        completeness: Completeness,
        impressions: Source,
        activity: Mapping[str, Activity],
        may_be_silent: Collection[str],
    ) -> None:
        self._completeness = completeness
        names = [leaf.name for leaf in impressions.leaves]
        self._events = Activity.total(found for name, found in activity.items() if name not in names)
        self._shown = {
            name: without_trickle(activity[name], self._events)
            for name in names
            if name not in may_be_silent and not completeness.is_stated
        }
        self._newest_ms = max(found.complete_ms or 0 for found in [self._events, *self._shown.values()])
        self._gaps = [
            Shortfall.of_gap(name, gap, LabelReach(0, 0))
            for name, shown in self._shown.items()
            for gap in gaps_in_impressions(shown, self._events, completeness.closing_ms)
        ]

    def waiting_for(self, day: int, *, has_open_samples: bool) -> list[Shortfall | NotOver]:
        """Nothing, if the day is finished. `day` counts from 1970."""
        completeness, first_ms, end_ms = self._completeness, day * DAY_MS, (day + 1) * DAY_MS
        of_labels = completeness.shortfalls if has_open_samples and not completeness.is_stated else ()
        found: list[Shortfall | NotOver] = [
            shortfall
            for shortfall in (*of_labels, *self._gaps, *self._ends_within(first_ms, end_ms))
            if shortfall.first_ms < end_ms and shortfall.last_ms >= first_ms
        ]
        if end_ms + completeness.closing_ms * has_open_samples > completeness.until_ms:
            found.append(NotOver(completeness.until_ms))
        return found

    def _ends_within(self, first_ms: int, end_ms: int) -> Iterator[Shortfall]:
        """The impression sources that end before the day does, and may have more to come.

        One that reached the day has ended for good if the label sources have gone past the day, unless they
        kept having events that none of its impressions can account for.
        """
        for name, shown in self._shown.items():
            complete_ms = shown.complete_ms
            if complete_ms is None or complete_ms < first_ms or self._newest_ms < end_ms:
                yield Shortfall.of_end(name, complete_ms, 1)
                continue
            pause_ms = np.diff(shown.first_ms[shown.first_ms >= first_ms]).max(initial=0)
            unexplained = np.count_nonzero(
                self._events.first_ms > complete_ms + self._completeness.closing_ms
            )
            if end_ms - complete_ms > pause_ms and unexplained >= _MINUTES_THAT_GO_ON:
                yield Shortfall.of_end(name, complete_ms, 1)
