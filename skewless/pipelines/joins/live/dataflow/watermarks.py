"""How far in event time a stream is complete."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from skewless.pipelines.jit import Ints

NEVER_MS = -(2**61)
"""Before every time."""
SKEW_MS = 60_000
"""How far ahead of this machine's clock a sound one may be."""


def present_times(time_ms: Ints, now_ms: int) -> Ints:
    """A time from the future proves nothing, and is left out. One within ordinary skew counts as now."""
    return np.minimum(time_ms[time_ms <= now_ms + SKEW_MS], now_ms)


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
    _last_batch_ms: int = field(default=NEVER_MS, init=False)

    def observe(self, time_ms: Ints, now_ms: int) -> None:
        """Takes a batch's times. Until `catch_up` only their median counts, which no stray can move."""
        if len(time_ms := present_times(time_ms, now_ms)):
            reached_ms = np.quantile(time_ms, 0.5, method="lower")
            self.newest_ms, self.heard_at_ms = max(self.newest_ms, int(reached_ms)), now_ms
            self._last_batch_ms = int(time_ms.max())

    def catch_up(self) -> None:
        """Call it when there is nothing more to read. The last batch then counts in full."""
        self.newest_ms = max(self.newest_ms, self._last_batch_ms)

    def is_idle(self, idle_ms: int) -> bool:
        """Neither a backlog nor an outage is taken for silence, even if silence came before it."""
        return not self.is_behind and self.caught_up_at_ms - self.heard_at_ms >= idle_ms


@dataclass
class SourceClock:
    """The event time that a source has reached in any partition. Its silence proves nothing.

    A producer that comes back may fill one partition with its backlog before it gets to the next. So rows
    that end a silence count only after `idle_ms`, by when the other partitions are waited for again.
    """

    newest_ms: int
    heard_at_ms: int
    idle_ms: int
    _before_silence_ms: int = field(default=NEVER_MS, init=False)
    _trusted_at_ms: int = field(default=NEVER_MS, init=False)

    def observe(self, time_ms: Ints, now_ms: int) -> None:
        if len(time_ms := present_times(time_ms, now_ms)):
            if now_ms - self.heard_at_ms >= self.idle_ms:
                self._before_silence_ms, self._trusted_at_ms = self.newest_ms, now_ms + self.idle_ms
            self.newest_ms, self.heard_at_ms = max(self.newest_ms, int(time_ms.max())), now_ms

    def reached_ms(self, now_ms: int) -> int:
        return self.newest_ms if now_ms >= self._trusted_at_ms else self._before_silence_ms


class Progress(NamedTuple):
    """What some partitions say of the time.

    `slowest_ms` is that of the slowest one that is not idle, and `lead_ms` that of the fastest of all.
    `delay_ms` is the longest declared delay among the idle ones. All count as complete up to `ended_ms`,
    if the job has found them quiet for so long that it is about to end.

    A silent source holds the watermark at the time that it has reached. `labels_ms` has that time for each
    label source that must be waited for, and `impressions_ms` for each impression source. An impression
    source is waited for only if a later request has been served; `requests_ms` is the time of the newest.
    """

    slowest_ms: int | None = NEVER_MS
    lead_ms: int = NEVER_MS
    delay_ms: int = 0
    ended_ms: int = NEVER_MS
    labels_ms: Mapping[str, int] = {}
    impressions_ms: Mapping[str, int] = {}
    requests_ms: int = NEVER_MS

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
            _newest_by_source([part.labels_ms for part in parts]),
            _newest_by_source([part.impressions_ms for part in parts]),
            max((part.requests_ms for part in parts), default=NEVER_MS),
        )

    def watermark_ms(self, lateness_ms: int, final_ms: int | None = None) -> int:
        """It never passes `final_ms`, and goes there once every partition is idle."""
        if self.slowest_ms is None and final_ms is not None:
            return final_ms
        reached_ms = min([self._partitions_ms, *self._awaited_ms.values()])
        watermark_ms = max(reached_ms - lateness_ms, NEVER_MS)
        return watermark_ms if final_ms is None else min(watermark_ms, final_ms)

    def holding_sources(self, lateness_ms: int) -> set[str]:
        """The sources that hold the watermark back by more than the disorder of a healthy stream."""
        limit_ms = self._partitions_ms - min(lateness_ms, SKEW_MS)
        return {source for source, reached_ms in self._awaited_ms.items() if reached_ms < limit_ms}

    @property
    def _awaited_ms(self) -> dict[str, int]:
        overdue = {source: ms for source, ms in self.impressions_ms.items() if ms < self.requests_ms}
        return {**overdue, **self.labels_ms}

    @property
    def _partitions_ms(self) -> int:
        reached_ms = max(self.lead_ms, self.ended_ms) - self.delay_ms
        return reached_ms if self.slowest_ms is None else min(reached_ms, self.slowest_ms)


def _newest_by_source(parts: Sequence[Mapping[str, int]]) -> dict[str, int]:
    sources = sorted({source for part in parts for source in part})
    return {source: max(part.get(source, NEVER_MS) for part in parts) for source in sources}
