"""Serves a scene's requests: looks up the features, degrades if the store fails, and logs the request."""

from collections.abc import Iterator, Mapping

from skewless.errors import StoreUnavailable
from skewless.online.lifecycle import OpenState
from skewless.online.serving.counters import RequestCounters
from skewless.online.serving.lookup import BeforeHorizon, LookupResult, SceneLookup
from skewless.online.serving.reads import CachedReads, ConcurrentCommit, DirectReads
from skewless.online.stage_logs import SceneCall, StageLog
from skewless.online.stores import DEADLINE, MemoryReader, seconds_left
from skewless.pipelines.columns import Column
from skewless.pipelines.execution import TensorLayout
from skewless.pipelines.formats.stage_logs import DEGRADED_PIN
from skewless.pipelines.specs import Scene

_TRIES_WITHOUT_LOCK = 3
_LOCK_WAIT_S = 0.02  # This is short because a bulk load may hold the lock for minutes.


class SceneRequests:
    """The request path of one scene. It has no row cache if `cache_bytes` is None. Threads may share one."""

    def __init__(
        self,
        scene: Scene,
        state: OpenState,
        log: StageLog,
        counters: RequestCounters,
        call_numbers: Iterator[int],
        cache_bytes: int | None,
    ) -> None:
        self._scene, self._state, self._clock = scene, state, state.clock
        self._log, self._counters, self._call_numbers = log, counters, call_numbers
        view = state.view
        reads = DirectReads(scene, view) if cache_bytes is None else CachedReads(scene, view, cache_bytes)
        self._lookup, self._layout = SceneLookup(scene, reads), TensorLayout(scene)
        self._fallback = SceneLookup(scene, DirectReads(scene, MemoryReader())) if scene.degrades else None

    def serve(
        self, columns: Mapping[str, Column], length: int, request_id: str, deadline: float | None
    ) -> SceneCall:
        outer_deadline = DEADLINE.set(deadline)
        try:
            result = self._look_up(columns, length)
            self._counters.served(self._scene, result)
        except StoreUnavailable:
            self._counters.failed(degraded=self._fallback is not None)
            if self._fallback is None:
                raise
            result = self._fallback.at(self._clock.request_ms(), columns, length)._replace(pin=DEGRADED_PIN)
        finally:
            DEADLINE.reset(outer_deadline)
        number = next(self._call_numbers)
        call = SceneCall(
            self._scene, self._layout, number, request_id, result.time_ms, result.columns, length, result.pin
        )
        self._log.request(call)
        return call

    def _look_up(self, columns: Mapping[str, Column], length: int) -> LookupResult:
        """Starts again whenever a commit lands between two reads. If that keeps happening, commits wait."""
        tries = 0
        while True:
            try:
                if tries < _TRIES_WITHOUT_LOCK:
                    return self._lookup.at(self._clock.request_ms(), columns, length)
                with self._state.holding_up_commits(min(seconds_left(1), _LOCK_WAIT_S)):
                    return self._lookup.at(self._clock.request_ms(), columns, length)
            except ConcurrentCommit:
                tries += 1
            except BeforeHorizon as late:  # The clock may be right, if this thread was only held up.
                self._clock.require_at_least(late.horizon_ms)
