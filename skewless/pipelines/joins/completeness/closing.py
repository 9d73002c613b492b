"""Decides which samples of a batch run close, and which are pending or held back by a gap.

A sample closes once each of its label sources is complete through all of its windows. A source shows that by
a later row, unless it has a gap on the way. The sample's labels play no part, so holding some samples back
does not change the share of positives among the others.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.joins.completeness.activity import Activity
from skewless.pipelines.joins.completeness.shortfalls import (
    Shortfall,
    concerned_by,
    label_shortfalls,
    reaches_of,
)
from skewless.pipelines.joins.label_attribution import closing_delay_ms
from skewless.pipelines.joins.outcomes import ImpressionOutcome
from skewless.pipelines.specs import Label, Source


@dataclass(frozen=True)
class Completeness:
    """What a batch run knows about how complete its label sources are.

    No window that ends after `until_ms` closes. If `is_stated`, the user has declared the logs complete up to
    that time, so the `shortfalls` are reported but hold nothing back.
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
        """Judges the sources from their `activity`, by name.

        A source that `may_be_silent` counts as complete up to now, less its `delay`.
        """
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
        """Returns `PENDING`, `LABEL_GAP` or `SAMPLE` for the impressions at these times."""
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
        """Counts the impressions that each shortfall affects, of those whose windows are over."""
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
