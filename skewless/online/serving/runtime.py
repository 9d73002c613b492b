"""The online side of one plan, in the engine's own types. `Online`, the service and the jobs all call it."""

import itertools
import secrets
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

from skewless.errors import StateError
from skewless.feature_defs.plan import Plan
from skewless.online.ingest import Batches, OffsetAdvances
from skewless.online.lifecycle import OpenState
from skewless.online.serving.counters import RequestCounters
from skewless.online.serving.scene_requests import SceneRequests
from skewless.online.serving.warm_up import warm_up_plan
from skewless.online.serving.wins import WinLogger
from skewless.online.stage_logs import KafkaLog, LogSink, ParsedToken, SceneCall, StageLog, Tokens
from skewless.online.state import Quarantine
from skewless.online.stores import DEADLINE
from skewless.pipelines.columns import Column
from skewless.pipelines.formats.archive import Partition
from skewless.pipelines.intake.values import BadRow
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Scene, Source, SourceRows

_ROW_CACHE_BYTES = 256 << 20


class Runtime:
    """Ingests rows, serves requests and logs wins. Threads may share one, and processes may share its state.

    `store` is a Redis URL, or None for the embedded store. On a `simulated` clock no user is waiting, so
    commits are synced only at the end, and a full log buffer blocks where it would drop records.
    """

    def __init__(
        self,
        plan: Plan,
        state: Path,
        clock: Callable[[], int],
        *,
        simulated: bool = False,
        store: str | None = None,
        log_sinks: Sequence[LogSink] = (),
        log_to: KafkaLog | None = None,
    ) -> None:
        self._plan, self._closed, self._counters = plan, False, RequestCounters()
        with ExitStack() as opened:
            if log_to is not None:
                from skewless.online.kafka import LogTopic

                log_sinks = [*log_sinks, opened.enter_context(closing(LogTopic(log_to)))]
            self.state = opened.enter_context(
                closing(OpenState(plan, state, clock, store, simulated=simulated))
            )
            folder = self.state.folder
            self._quarantine = Quarantine(folder)
            self._log = opened.enter_context(
                closing(StageLog(folder, plan, wait_when_full=simulated, sinks=log_sinks))
            )
            self._tokens = Tokens(folder.secret, folder.process, plan, folder.plan)
            self._wins = WinLogger(self.state, self._log, self._tokens, self._counters)
            # The start is random, so that no two processes are likely ever to give two calls one number.
            numbers = itertools.count(secrets.randbits(62))
            cache_bytes = None if store else _ROW_CACHE_BYTES // max(len(plan.scenes), 1)
            self._scenes = {
                name: SceneRequests(scene, self.state, self._log, self._counters, numbers, cache_bytes)
                for name, scene in plan.scenes.items()
            }
            self._opened = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def ingest(self, leaf: Source, rows: SourceRows, bad: Sequence[BadRow] = ()) -> int:
        """Commits one source's rows, and quarantines the `bad` ones. Returns the number of rows applied."""
        self.set_aside(leaf.name, bad)
        return self.ingest_all([(leaf, rows)])[leaf.name]

    def ingest_all(self, batches: Batches, offsets: OffsetAdvances | None = None) -> dict[str, int]:
        """Commits the batches and a stream's offsets together, or raises and commits nothing.

        Returns the rows applied, by source. Raises `Fenced` if another writer has moved one of the offsets.
        """
        self._refuse_if_closed()
        return self.state.ingest(batches, offsets or {})

    def offsets(self) -> dict[Partition, int]:
        """The stream offsets that have been committed."""
        self._refuse_if_closed()
        return self.state.offsets()

    def set_aside(self, source: str, bad: Sequence[BadRow]) -> None:
        """Writes bad rows to the state's quarantine."""
        self._refuse_if_closed()
        if bad:
            self._quarantine.add(source, bad)

    def request(
        self,
        scene: Scene,
        columns: Mapping[str, Column],
        length: int,
        request_id: str,
        deadline: float | None = None,
    ) -> SceneCall:
        """Computes and logs a request. The request's columns have one row, and the candidates' `length`.

        If the store is down, or has not answered when `time.monotonic` reaches `deadline`, this raises
        `StoreUnavailable`, unless the scene degrades.
        """
        scenes = self._scenes  # This comes before the check, since another thread may be closing.
        self._refuse_if_closed()
        return scenes[scene.name].serve(columns, length, request_id, deadline)

    def won(self, call: SceneCall, winners: Ints, values: Mapping[str, Column]) -> None:
        """Logs a call's winners. While the stage logs cannot be written, this raises `StateError`."""
        self._refuse_if_closed()
        self._wins.won(call, winners, values)

    def token(self, call: SceneCall) -> str:
        """A token with which any process of the state can log the call's winners."""
        return self._tokens.write(call)

    def parsed_token(self, token: str) -> ParsedToken:
        """Reads a token. Raises `InputError` unless some process of this state issued it."""
        return self._tokens.read(token)

    def won_by_token(self, token: ParsedToken, winners: Ints, values: Mapping[str, Column]) -> None:
        """Does what `won` does, for a call that any process of the state has served."""
        self._refuse_if_closed()
        self._wins.won_by_token(token, winners, values)

    def logs_written(self) -> Future[None]:
        """A future that completes once the stage logs so far are on the disk."""
        return self._log.written()

    def flush(self) -> None:
        """Writes the stage logs so far to the disk, or raises `StateError`."""
        self._log.flush()

    def warm_up(self) -> None:
        """Compiles the kernels that the plan's requests and ingests use. Writes nothing."""
        warm_up_plan(self._plan)

    def ping(self, deadline: float | None = None) -> None:
        """Raises `StateError` if a request or a win would, because of the store, the clock or the disk."""
        self._refuse_if_closed()
        outer_deadline = DEADLINE.set(deadline)
        try:
            head = self.state.view.read_head()
        finally:
            DEADLINE.reset(outer_deadline)
        self.state.clock.require_at_least(head.horizon_ms)
        self._log.require_room()

    def stats(self) -> dict[str, Any]:
        """This process's counters, and the store as last seen. It never waits for the store."""
        counts = {"bad_rows": self._quarantine.stats(), **self._counters.stats(), **self._log.stats()}
        return {**self.state.stats(), **counts}

    def close(self) -> None:
        self._closed = True
        self._scenes = {}  # Their caches are large, and should not wait for the garbage collector.
        self._opened.close()

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise StateError("the online store is closed")
