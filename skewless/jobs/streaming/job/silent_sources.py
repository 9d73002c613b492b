"""Logs, while it happens, that a source is keeping samples from closing."""

import logging
import math
import time
from collections import Counter
from typing import NamedTuple

from skewless.jobs.streaming.job.specs import StreamSamplesJob
from skewless.pipelines.intake.values import iso_time
from skewless.pipelines.joins.live import GAP_COUNTS
from skewless.pipelines.joins.live.dataflow import NEVER_MS, Progress

FUTURE_COUNTS = "future_rows."
"""The prefix of the count of a source's rows that were stamped in the future."""

_WHEN_A_COUNT_RISES = {
    GAP_COUNTS: "source %r had a gap, or its rate fell to a trickle; its samples are left out as label_gap",
    FUTURE_COUNTS: "source %r has events from the future, which close nothing; check its clock",
}
_REPEAT_EVERY_S = 60.0
_logger = logging.getLogger("skewless")


class AwaitedSource(NamedTuple):
    """A label or impression source that the join waits for, and the event time that it has reached."""

    name: str
    topic: str | None
    reached_ms: int
    holds_join: bool
    kind: str = "label"

    def __str__(self) -> str:
        since = "so far" if self.reached_ms == NEVER_MS else f"since {iso_time(self.reached_ms)}"
        return (
            f"{self.kind} source {self.name!r} (topic {self.topic!r}) has been silent {since}, which holds "
            "the join; check its producer, or if the silence is real, accept it with --until or "
            "`silence: normal`"
        )


class SilenceReporter:
    """Logs each problem of a source at most once a minute. `counts` are the job's counts at its start."""

    def __init__(self, job: StreamSamplesJob, counts: Counter[str]) -> None:
        self._job, self._counts = job, counts
        self._kinds = dict.fromkeys(job.awaited_impressions, "impression")
        self._kinds |= dict.fromkeys(job.awaited_labels, "label")
        self._quiet_until: dict[tuple[str, str], float] = {}

    def report(self, progress: Progress, counts: Counter[str]) -> list[AwaitedSource]:
        """Logs the problems that are due, and returns the state of each awaited source."""
        holding, sources = progress.holding_sources(self._job.lateness_ms), []
        reached_ms = {**progress.impressions_ms, **progress.labels_ms}
        for name, kind in self._kinds.items():
            topic = self._job.plan.locations[name].topic
            sources.append(AwaitedSource(name, topic, reached_ms.get(name, NEVER_MS), name in holding, kind))
            if name in holding and self._is_time_to_log("hold", name):
                _logger.warning("%s", sources[-1])
            for count, message in _WHEN_A_COUNT_RISES.items():
                if counts[count + name] > self._counts[count + name] and self._is_time_to_log(count, name):
                    _logger.warning(f"{kind} {message}", name)
        self._counts = counts
        return sources

    def _is_time_to_log(self, kind: str, source: str) -> bool:
        if is_time := time.monotonic() >= self._quiet_until.get((kind, source), -math.inf):
            self._quiet_until[kind, source] = time.monotonic() + _REPEAT_EVERY_S
        return is_time
