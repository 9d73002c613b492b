"""Decides whether a daily run has finished a day, or must be run again when more rows have come."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from skewless.pipelines.intake.values import iso_time
from skewless.pipelines.joins.completeness.activity import Activity
from skewless.pipelines.joins.completeness.closing import Completeness
from skewless.pipelines.joins.completeness.gaps import gaps_in_impressions
from skewless.pipelines.joins.completeness.shortfalls import (
    LabelReach,
    Shortfall,
)
from skewless.pipelines.joins.completeness.trickles import without_trickle
from skewless.pipelines.specs import DAY_MS, Source

_MINUTES_THAT_GO_ON = 3


class NotOver(NamedTuple):
    """Says that a day or its label windows reach past `until_ms`, which is now or the user's `--until`."""

    until_ms: int

    def __str__(self) -> str:
        return f"the day, or one of its label windows, is not over at {iso_time(self.until_ms)}"


class DailyCompleteness:
    """A day is finished once its samples have closed and the impression sources have all of its rows."""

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
        """Returns the reasons that a day is unfinished, if there are any. `day` counts from 1970."""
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
        """Yields the impression sources that end before the day does, and may have more rows to come.

        A source that reached the day has ended for good if the label sources have gone past the day, unless
        they kept having events that none of its impressions can account for.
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
