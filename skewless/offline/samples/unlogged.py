"""The first day: with no stage logs, the impression log itself says what was requested."""

import numpy as np

from skewless.offline.history import History
from skewless.offline.point_in_time import features_at
from skewless.offline.samples.impression_log import ImpressionLog
from skewless.offline.samples.requests import Features
from skewless.pipelines.column import Column
from skewless.pipelines.grouping import group_codes
from skewless.pipelines.joins.impressions import timing_fates
from skewless.pipelines.kernel import Ints
from skewless.pipelines.specs import Scene


class UnloggedRequests:
    """Features are backfilled as of each request's time, or the impression's where the log has none."""

    def __init__(self, scene: Scene, log: ImpressionLog, history: History) -> None:
        log.require(scene.columns, "without a state, request and candidate columns come from the impressions")
        self._scene, self._log, self._history = scene, log, history
        self.request_ms = log.rows.time_ms
        if log.spec.request_time is not None:
            stated = log.rows.columns[log.spec.request_time]
            self.request_ms = np.where(stated.valid, stated.values, log.rows.time_ms)
        self.fates = timing_fates(log.spec, log.rows.time_ms, self.request_ms)

    def column(self, name: str, rows: Ints) -> Column:
        return self._log.column(name, {**self._scene.columns, **self._scene.win}[name], rows)

    def features(self, rows: Ints, shown: Ints) -> Features:
        scene = self._scene
        # A rank within the request must not change with what is pending or sampled out.
        peers = (
            np.concatenate([rows, np.setdiff1d(shown, rows, assume_unique=True)]) if scene.across else rows
        )
        computed = features_at(
            scene,
            {name: self.column(name, peers) for name in scene.columns},
            self.request_ms[peers],
            self._history.rows,
            requests=self._request_codes(peers) if scene.across else None,
        )
        return Features(
            {name: computed.columns[name].slice(0, len(rows)) for name in scene.features},
            np.zeros(len(rows), np.bool_),
            computed.hit_rates,
            computed.capped,
            computed.warnings,
            backfilled=[name for name in scene.features if name not in scene.columns],
            missing=[name for name, type in scene.win.items() if not self._log.has(name, type)],
        )

    def _request_codes(self, rows: Ints) -> Ints:
        """A row with no request id is a request of its own."""
        codes, count = group_codes([self._log.request_id.take(rows)])
        return np.where(codes < 0, count + np.cumsum(codes < 0) - 1, codes)
