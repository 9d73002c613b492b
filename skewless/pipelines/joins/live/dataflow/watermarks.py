"""Computes the watermark: the event time before which a stream should have delivered every record.

1. Each partition and log file has a `PartitionClock`. The slowest one that is not idle sets the time.
2. Each source has a `SourceClock`. A silent source holds that time back, even if its partitions are idle.
3. `Progress` merges these over all readers, and takes off the allowed lateness.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from skewless.pipelines.jit import Ints

NEVER_MS = -(2**61)
"""A time before all others, which stands for "not yet"."""
SKEW_MS = 60_000
"""How far another machine's clock may be ahead of this one's, and still be trusted."""


def present_times(time_ms: Ints, now_ms: int) -> Ints:
    """Drops the times that are in the future. One that is ahead by ordinary clock skew counts as now."""
    return np.minimum(time_ms[time_ms <= now_ms + SKEW_MS], now_ms)


@dataclass
class PartitionClock:
    """Tracks the event time that a partition has reached, `newest_ms`, and whether it is idle.

    By the wall clock, it last gave a record at `heard_at_ms`, and was last known to be read to its end at
    `caught_up_at_ms`. `is_behind` says that it has unread records, or that its broker does not answer.
    """

    newest_ms: int = NEVER_MS
    heard_at_ms: int = NEVER_MS
    caught_up_at_ms: int = NEVER_MS
    delay_ms: int = 0
    is_behind: bool = False
    _last_batch_ms: int = field(default=NEVER_MS, init=False)

    def observe(self, time_ms: Ints, now_ms: int) -> None:
        """Advances to the median of a batch's times, so that a stray cannot cut off a backlog."""
        if len(time_ms := present_times(time_ms, now_ms)):
            reached_ms = np.quantile(time_ms, 0.5, method="lower")
            self.newest_ms, self.heard_at_ms = max(self.newest_ms, int(reached_ms)), now_ms
            self._last_batch_ms = int(time_ms.max())

    def catch_up(self) -> None:
        """Advances to the newest time of the last batch. Call it when there is nothing more to read."""
        self.newest_ms = max(self.newest_ms, self._last_batch_ms)

    def is_idle(self, idle_ms: int) -> bool:
        """Says whether it has been silent for `idle_ms`. A backlog or an outage is not silence."""
        return not self.is_behind and self.caught_up_at_ms - self.heard_at_ms >= idle_ms


@dataclass
class SourceClock:
    """Tracks the event time that a source has reached in any of its partitions.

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
    """How far one or more readers have come. Flink stores these fields by position, so add new ones last.

    Attributes:
        slowest_ms: The time of the slowest partition that is not idle, or None if all are idle.
        lead_ms: The time of the fastest partition.
        delay_ms: The longest `delay` that an idle partition's source declares.
        ended_ms: If the job is about to end for lack of messages, the time up to which it has read them.
        labels_ms: The time that each awaited label source has reached. The watermark never passes it.
        impressions_ms: The same for each impression source, which is waited for only if it is behind
            `requests_ms`.
        requests_ms: The time of the newest request in the stage logs.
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
        """Returns the watermark. It never passes `final_ms`, and goes there once all partitions are idle."""
        if self.slowest_ms is None and final_ms is not None:
            return final_ms
        reached_ms = min([self._partitions_ms, *self._awaited_ms.values()])
        watermark_ms = max(reached_ms - lateness_ms, NEVER_MS)
        return watermark_ms if final_ms is None else min(watermark_ms, final_ms)

    def holding_sources(self, lateness_ms: int) -> set[str]:
        """Returns the sources that hold the watermark back by more than a healthy stream's disorder."""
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
