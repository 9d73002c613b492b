"""How far in event time a stream is complete."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from skewless.pipelines.kernel import Ints

NEVER_MS = -(2**61)
"""Before every time."""


@dataclass
class PartitionClock:
    """`newest_ms` is the event time that a partition has reached. The two others are times of the clock.

    `caught_up_at_ms` is the last moment for which all that the partition then held is known to be read.
    `is_behind` says that it has unread records now, or that its broker cannot be asked.
    """

    newest_ms: int = NEVER_MS
    heard_at_ms: int = NEVER_MS
    caught_up_at_ms: int = NEVER_MS
    delay_ms: int = 0
    is_behind: bool = False

    def hear(self, time_ms: Ints, now_ms: int, *, is_at_end: bool) -> None:
        """A time in the future counts as now, and not at all before a backlog that it would cut off."""
        is_past = time_ms <= now_ms
        newest_ms = now_ms if is_at_end and not is_past[-1] else int(time_ms[is_past].max(initial=NEVER_MS))
        self.newest_ms, self.heard_at_ms = max(self.newest_ms, newest_ms), now_ms

    def is_idle(self, idle_ms: int) -> bool:
        """Neither a backlog nor an outage is taken for silence, even if silence came before it."""
        return not self.is_behind and self.caught_up_at_ms - self.heard_at_ms >= idle_ms


class Progress(NamedTuple):
    """What some partitions say of the time.

    `slowest_ms` is that of the slowest one that is not idle, and `lead_ms` that of the fastest of all.
    `delay_ms` is the longest declared delay among the idle ones. All count as complete up to `ended_ms`,
    if the job has found them quiet for so long that it is about to end.
    """

    slowest_ms: int | None = NEVER_MS
    lead_ms: int = NEVER_MS
    delay_ms: int = 0
    ended_ms: int = NEVER_MS

    @staticmethod
    def of(clocks: Iterable[PartitionClock], idle_ms: int, lateness_ms: int) -> Progress:
        parts = []
        for clock in clocks:
            if not clock.is_idle(idle_ms):
                parts.append(Progress(clock.newest_ms, clock.newest_ms))
                continue
            # A silent partition of current records follows the clock. One of old records is a replay.
            is_current = clock.heard_at_ms - clock.newest_ms <= lateness_ms
            lead_ms = clock.caught_up_at_ms if is_current else NEVER_MS
            parts.append(Progress(None, max(lead_ms, clock.newest_ms), clock.delay_ms))
        return Progress.merged(parts)

    @staticmethod
    def merged(parts: Iterable[Progress]) -> Progress:
        parts = list(parts)
        return Progress(
            min((part.slowest_ms for part in parts if part.slowest_ms is not None), default=None),
            max((part.lead_ms for part in parts), default=NEVER_MS),
            max((part.delay_ms for part in parts), default=0),
            min((part.ended_ms for part in parts), default=NEVER_MS),
        )

    def watermark_ms(self, lateness_ms: int, final_ms: int | None = None) -> int:
        """It never passes `final_ms`, and goes there once every partition is idle."""
        if self.slowest_ms is None and final_ms is not None:
            return final_ms
        reached_ms = max(self.lead_ms, self.ended_ms) - self.delay_ms
        if self.slowest_ms is not None:
            reached_ms = min(reached_ms, self.slowest_ms)
        watermark_ms = max(reached_ms - lateness_ms, NEVER_MS)
        return watermark_ms if final_ms is None else min(watermark_ms, final_ms)
