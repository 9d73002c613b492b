"""The first day: with no stage logs, the impression log itself says what was requested."""

from collections.abc import Iterator, Mapping

import numpy as np

from skewless.offline.lookup import History, features_at
from skewless.offline.samples.impression_log import ImpressionLog
from skewless.offline.samples.requests import SampleFeatures
from skewless.pipelines.columns import TIMESTAMP, Column
from skewless.pipelines.execution import call_codes
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins import ImpressionOutcome, timing_outcomes
from skewless.pipelines.specs import Scene


class UnloggedRequests:
    """Features are backfilled as of each request's time, or the impression's where the log has none."""

    def __init__(self, scene: Scene, log: ImpressionLog, history: History) -> None:
        log.require(scene.columns, "without a state, request and candidate columns come from the impressions")
        self._scene, self._log, self._history = scene, log, history
        name = log.spec.request_time
        self._stated = Column.nulls(TIMESTAMP, len(log.rows)) if name is None else log.rows.columns[name]
        self.request_ms = np.where(self._stated.valid, self._stated.values, log.rows.time_ms)
        self.outcomes = timing_outcomes(log.spec, log.rows.time_ms, self.request_ms)

    def column(self, name: str, rows: Ints) -> Column:
        return self._log.column(name, {**self._scene.columns, **self._scene.win}[name], rows)

    def features(self, rows: Ints, shown: Ints) -> SampleFeatures:
        scene = self._scene
        # A rank within the request must not change with what is pending or sampled out.
        peers = (
            np.concatenate([rows, np.setdiff1d(shown, rows, assume_unique=True)]) if scene.across else rows
        )
        columns = {name: self.column(name, peers) for name in scene.columns}
        calls = self._calls(peers, columns) if scene.across else None
        computed = features_at(scene, columns, self.request_ms[peers], self._history.stored, requests=calls)
        return SampleFeatures(
            {name: computed.columns[name].slice(0, len(rows)) for name in scene.features},
            np.zeros(len(rows), np.bool_),
            computed.hit_rates,
            computed.capped,
            [*self._timing_warnings(), *computed.warnings],
            backfilled=[name for name in scene.features if name not in scene.columns],
            missing=[name for name, type in scene.win.items() if not self._log.has(name, type)],
        )

    def _timing_warnings(self) -> Iterator[str]:
        if len(self.outcomes) and not (self.outcomes == ImpressionOutcome.SAMPLE).any():
            column = self._log.spec.request_time
            yield f"no impression is in the window of its {column!r}; check that column's unit and zone"

    def _calls(self, rows: Ints, columns: Mapping[str, Column]) -> Ints:
        """Only a stated time tells calls apart: one request's candidates may be shown at different times."""
        stated_ms = np.where(self._stated.valid, self._stated.values, 0)
        return call_codes(self._scene, self._log.request_id.take(rows), stated_ms[rows], columns)[0]
