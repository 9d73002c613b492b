"""Samples with no stage logs, as on a project's first day. The impressions say what was requested."""

from collections.abc import Iterator

import numpy as np

from skewless.offline.engines import Partitioned, Span
from skewless.offline.lookup import Computed, FileFeatures, History, SceneRows, compute_features
from skewless.offline.samples.counts import FeatureCounts, SampleCounts, SampleFeatures
from skewless.offline.samples.impression_log import ImpressionLog
from skewless.offline.samples.joined import JoinedImpressions, SelectedSamples, allowing_for_skew
from skewless.pipelines.columns import TIMESTAMP, Column
from skewless.pipelines.execution import call_codes
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins import ImpressionOutcome, timing_outcomes
from skewless.pipelines.specs import Scene

_NO_PLAN = ""


class _StatedRequests:
    """The `RequestJoin` of impressions that state their request's time, or else stand in for it."""

    def __init__(self, scene: Scene, log: ImpressionLog) -> None:
        log.require(scene.columns, "without a state, request and candidate columns come from the impressions")
        self._scene, self._log, time_ms, stated = scene, log, log.rows.time_ms, _stated_times(log)
        self.request_ms = np.where(stated.valid, stated.values, time_ms)
        self.outcomes = timing_outcomes(log.spec, time_ms, self.request_ms)
        self.is_barely_early = self.outcomes == ImpressionOutcome.TOO_EARLY
        early = np.flatnonzero(self.is_barely_early)
        with_skew = timing_outcomes(allowing_for_skew(log.spec), time_ms[early], self.request_ms[early])
        self.is_barely_early[early] = with_skew == ImpressionOutcome.SAMPLE

    def column(self, name: str, rows: Ints) -> Column:
        return self._log.column(name, {**self._scene.columns, **self._scene.win}[name], rows)


class UnloggedRequests:
    """Joins impressions to the requests that they state, and backfills features as of those requests."""

    def __init__(
        self, scene: Scene, history: History, impressions: Partitioned[ImpressionLog], span: Span
    ) -> None:
        self._scene, self._files = scene, FileFeatures(history, span)
        self.joined = impressions.map(
            lambda log: JoinedImpressions.of(scene, log, _StatedRequests(scene, log))
        )
        self.backfilled = [name for name in scene.features if name not in scene.columns]

    def features(self, samples: Partitioned[SelectedSamples]) -> Partitioned[SampleFeatures]:
        scene = self._scene
        self._computed = compute_features(scene, scene.columns, samples.map(_scene_rows), self._files)
        return samples.combine(self._computed, _sample_features)

    def warnings(self, counts: SampleCounts) -> Iterator[str]:
        assert self._scene.impressions is not None
        if not counts.joined and counts.outcomes.impressions > counts.outcomes.left_out.get("bad_row", 0):
            column = self._scene.impressions.request_time
            yield f"no impression is in the window of its {column!r}; check that column's unit and zone"
        yield from self._files.warnings(self._scene, self._computed, counts.features[_NO_PLAN].backfilled)


def _stated_times(log: ImpressionLog) -> Column:
    name = log.spec.request_time
    return Column.nulls(TIMESTAMP, len(log.rows)) if name is None else log.rows.columns[name]


def _scene_rows(samples: SelectedSamples) -> SceneRows:
    """Returns the samples' rows, and then their requests' other candidates if a feature needs those."""
    joined, rows = samples.joined, samples.rows
    scene, log, calls = joined.scene, joined.log, None
    if scene.across:  # A rank within the request must not change with what is pending or sampled out.
        rows = np.concatenate([rows, np.setdiff1d(joined.shown, rows, assume_unique=True)])
    columns, time_ms = (
        {name: joined.column(name, rows) for name in scene.columns},
        joined.requests.request_ms[rows],
    )
    if scene.across:
        # Only a stated time tells calls apart, as one request's candidates may be shown at different times.
        stated_ms = np.where(_stated_times(log).valid[rows], time_ms, 0)
        calls, _ = call_codes(scene, log.request_id.take(rows), stated_ms, columns)
    return SceneRows(columns, time_ms, requests=calls)


def _sample_features(samples: SelectedSamples, computed: Computed) -> SampleFeatures:
    scene, log, count = samples.joined.scene, samples.joined.log, len(samples.kept)
    missing = frozenset(name for name, type in scene.win.items() if not log.has(name, type))
    columns, never = (
        {name: computed.columns[name].slice(0, count) for name in scene.features},
        np.zeros(count, np.bool_),
    )
    return SampleFeatures(columns, never, never, {_NO_PLAN: FeatureCounts(count, computed.counts, missing)})
