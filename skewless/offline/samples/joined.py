"""One partition's impressions once they are joined to their requests, and those selected as samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from skewless.offline.engines import Span
from skewless.offline.samples.impression_log import ImpressionLog
from skewless.pipelines.columns import Column, stable_order
from skewless.pipelines.jit import Bools, Floats, Ints
from skewless.pipelines.joins import (
    REQUEST_ID,
    ImpressionOutcome,
    LabelValues,
    first_impressions,
    scene_weights,
)
from skewless.pipelines.joins.completeness import Completeness
from skewless.pipelines.specs import Impressions, Scene

CLOCK_SKEW_MS = 300_000
"""An impression that is too early by less than this may owe that to a server's clock."""


def allowing_for_skew(spec: Impressions) -> Impressions:
    return replace(spec, early_ms=spec.early_ms + CLOCK_SKEW_MS - 1)


class RequestJoin(Protocol):
    """The requests behind a partition's impressions, whether or not they were logged.

    Each array has a row for each impression. Only one whose outcome is `SAMPLE` has a request.
    `is_barely_early` marks those that are too early by less than `CLOCK_SKEW_MS`.
    """

    outcomes: Ints
    request_ms: Ints
    is_barely_early: Bools

    def column(self, name: str, rows: Ints) -> Column:
        """Returns a request, candidate or win column for these impressions."""


@dataclass(frozen=True)
class JoinedImpressions:
    """`shown` are the rows of the log that joined a request and repeat no other, in order of identity."""

    scene: Scene
    log: ImpressionLog
    requests: RequestJoin
    shown: Ints

    @staticmethod
    def of(scene: Scene, log: ImpressionLog, requests: RequestJoin) -> "JoinedImpressions":
        rows = np.flatnonzero((requests.outcomes == ImpressionOutcome.SAMPLE) & ~log.is_repeat)
        shown = first_impressions(log.identity(scene), log.rows.time_ms, log.content, rows)
        return JoinedImpressions(scene, log, requests, shown)

    @property
    def time_ms(self) -> Ints:
        return self.log.rows.time_ms[self.shown]

    @property
    def identity(self) -> list[Column]:
        return [column.take(self.shown) for column in self.log.identity(self.scene)]

    def column(self, name: str, rows: Ints) -> Column:
        """Returns a column for these rows of the log: the served one if there is one, else the log's."""
        if name in self.scene.columns or name in self.scene.win:
            return self.requests.column(name, rows)
        return (self.log.request_id if name == REQUEST_ID else self.log.rows.columns[name]).take(rows)


class SelectedSamples(NamedTuple):
    """Says what became of each impression. `kept` are the places in `joined.shown` of the samples, by time.

    `outcomes` follow the log's rows, and `labels` and `weights` follow `joined.shown`.
    """

    joined: JoinedImpressions
    labels: Mapping[str, LabelValues]
    weights: Floats
    outcomes: Ints
    kept: Ints

    @property
    def rows(self) -> Ints:
        """The samples' rows in the log."""
        return self.joined.shown[self.kept]


def select_samples(
    selected: Sequence[str],
    completeness: Completeness,
    span: Span,
    joined: JoinedImpressions,
    labels: Mapping[str, LabelValues],
) -> SelectedSamples:
    """Keeps the impressions in `span` whose labels have closed, less the negatives that are sampled out."""
    sample, time_ms = ImpressionOutcome.SAMPLE, joined.time_ms
    weights = scene_weights(joined.scene, selected, labels, joined.identity, time_ms)
    closed = completeness.outcomes(time_ms)
    closed[(closed == sample) & (weights == 0)] = ImpressionOutcome.SAMPLED_OUT
    outcomes = np.where(
        joined.requests.outcomes == sample, ImpressionOutcome.DUPLICATE, joined.requests.outcomes
    )
    outcomes[joined.shown] = closed
    kept = np.flatnonzero((closed == sample) & span.holds(time_ms))
    return SelectedSamples(joined, labels, weights, outcomes, kept[stable_order(time_ms[kept])])
