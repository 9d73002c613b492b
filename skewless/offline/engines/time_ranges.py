"""A range of event time, which limits what a job reads and writes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import DAY_MS

FOREVER_MS = 2**62


class Span(NamedTuple):
    """A range of time that includes both ends. By default it is all of time."""

    first_ms: int = -FOREVER_MS
    last_ms: int = FOREVER_MS

    @staticmethod
    def of(time_ms: Ints) -> Span:
        return Span(int(time_ms.min(initial=FOREVER_MS)), int(time_ms.max(initial=-FOREVER_MS)))

    @staticmethod
    def of_days(days: range | None) -> Span:
        """Returns the time of some UTC days, which count from 1970. None stands for all of time."""
        return Span() if days is None else Span(days.start * DAY_MS, days.stop * DAY_MS - 1)

    @staticmethod
    def covering(spans: Iterable[Span]) -> Span:
        firsts, lasts = zip(*spans, strict=True)
        return Span(min(firsts), max(lasts))

    def widened(self, before_ms: int | None, after_ms: int | None) -> Span:
        """Returns the span with more time at each end. None stands for no limit."""
        return Span(
            -FOREVER_MS if before_ms is None else max(self.first_ms - before_ms, -FOREVER_MS),
            FOREVER_MS if after_ms is None else min(self.last_ms + after_ms, FOREVER_MS),
        )

    @property
    def days(self) -> range:
        """The UTC days that it touches, counted from 1970."""
        return range(self.first_ms // DAY_MS, self.last_ms // DAY_MS + 1)

    @property
    def is_empty(self) -> bool:
        return self.first_ms > self.last_ms

    def merged(self, other: Span) -> Span:
        return Span.covering([self, other])

    def meets(self, other: Span) -> bool:
        return max(self.first_ms, other.first_ms) <= min(self.last_ms, other.last_ms)

    def holds(self, time_ms: Ints) -> Bools:
        return (time_ms >= self.first_ms) & (time_ms <= self.last_ms)
