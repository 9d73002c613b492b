"""Spans of event time, and how much of a source the requests of a span can see."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from skewless.pipelines.aggregation.state import extent_of
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Aggregation, Group

FOREVER_MS = 2**62


class Span(NamedTuple):
    """Both ends are in it. By default it is all of time."""

    first_ms: int = -FOREVER_MS
    last_ms: int = FOREVER_MS

    @staticmethod
    def of(time_ms: Ints) -> Span:
        return Span(int(time_ms.min(initial=FOREVER_MS)), int(time_ms.max(initial=-FOREVER_MS)))

    @staticmethod
    def covering(spans: Iterable[Span]) -> Span:
        firsts, lasts = zip(*spans, strict=True)
        return Span(min(firsts), max(lasts))

    def widened(self, before_ms: int | None, after_ms: int | None) -> Span:
        """None is without end."""
        return Span(
            -FOREVER_MS if before_ms is None else max(self.first_ms - before_ms, -FOREVER_MS),
            FOREVER_MS if after_ms is None else min(self.last_ms + after_ms, FOREVER_MS),
        )

    def holds(self, time_ms: Ints) -> Bools:
        return (time_ms >= self.first_ms) & (time_ms <= self.last_ms)


def seen_from(requests: Span, group: Group) -> Span:
    """The times of all rows that can count for the group."""
    if group.source.is_timeless:
        return Span()
    if group.source.kind == "table":
        return requests.widened(group.ttl_ms, 0)
    extents = [extent_of(spec) for spec in group.features.values() if isinstance(spec, Aggregation)]
    reaches = [[(window.length_ms or 0) + window.step_ms for window in extent] for extent in extents]
    return requests.widened(max(map(min, reaches)) if all(reaches) else None, 0)
