"""The online side over one state folder, in the engine's own types. Whatever serves drives this."""

import itertools
import secrets
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

import numpy as np

from skewless.errors import StateError, StoreUnavailable
from skewless.feature_defs.plan import Plan
from skewless.online.ingest import Batches, HistoryParts, OffsetAdvances
from skewless.online.lifecycle import OpenState
from skewless.online.serving.counters import RequestCounters
from skewless.online.serving.lookup import BeforeHorizon, LookupResult, SceneLookup
from skewless.online.serving.reads import CachedReads, ConcurrentCommit, DirectReads
from skewless.online.serving.warm_up import warm_up_plan
from skewless.online.stage_logs import KafkaLog, LogSink, ParsedToken, SceneCall, StageLog, Tokens
from skewless.online.state import SKEW_MS, Quarantine
from skewless.online.stores import DEADLINE, HEAD_KEY, Head, seconds_left
from skewless.pipelines.columns import Column
from skewless.pipelines.execution import TensorLayout
from skewless.pipelines.formats.archive import Partition
from skewless.pipelines.formats.stage_logs import DEGRADED_PIN
from skewless.pipelines.intake.values import BadRow
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import TIMELESS_MS, Scene, Source, SourceRows

_ROW_CACHE_BYTES = 256 << 20
_TRIES_WITHOUT_LOCK = 3
_LOCK_WAIT_S = 0.02  # No longer, since a bulk load may have it.


class _NoStore:
    def get(self, keys: list[bytes]) -> list[bytes | None]:
        return [None] * len(keys)


class Runtime:
    """Threads may share one, and any number of processes may each open one on the same state.

    `store` is a Redis URL, or None for the embedded store. On a `simulated` clock no request is waiting, so
    commits are synced only at the end and logs never drop.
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
        self._plan, self._own_clock = plan, clock
        with ExitStack() as opened:
            if log_to is not None:
                from skewless.online.kafka import LogTopic

                log_sinks = [*log_sinks, opened.enter_context(closing(LogTopic(log_to)))]
            self._state = opened.enter_context(
                closing(OpenState(plan, state, clock, store, simulated=simulated))
            )
            folder, view, self._clock = self._state.folder, self._state.view, self._state.clock
            self._quarantine = Quarantine(folder)
            self._log = opened.enter_context(
                closing(StageLog(folder, plan, wait_when_full=simulated, sinks=log_sinks))
            )
            self._tokens = Tokens(folder.secret, folder.process, plan, folder.plan)
            self._scenes, self._empty = {}, {}
            for name, scene in plan.scenes.items():
                budget = _ROW_CACHE_BYTES // len(plan.scenes)
                reads = DirectReads(scene, view) if store else CachedReads(scene, view, budget)
                self._scenes[name] = SceneLookup(scene, reads), TensorLayout(scene)
                if scene.degrades:
                    self._empty[name] = SceneLookup(scene, DirectReads(scene, _NoStore()))
            self._opened = opened.pop_all()
        self._closed = False
        # From a random start, so that no two processes are likely ever to number a call alike.
        self._calls = itertools.count(secrets.randbits(62))
        self._tally = RequestCounters()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def ingest(self, leaf: Source, rows: SourceRows, bad: Sequence[BadRow] = ()) -> int:
        self.set_aside(leaf.name, bad)
        return self.ingest_all([(leaf, rows)])[leaf.name]

    def ingest_all(self, batches: Batches, offsets: OffsetAdvances | None = None) -> dict[str, int]:
        """Commits the batches and a stream's offsets together, or raises and commits nothing.

        Gives the rows applied, by source. Raises `Fenced` if another writer has moved one of the offsets.
        """
        self._refuse_if_closed()
        return self._state.writer.ingest(batches, offsets or {})

    def offsets(self) -> dict[Partition, int]:
        self._refuse_if_closed()
        with self._state.applier.level() as snapshot:
            return dict(snapshot.ledger.offsets)

    def set_aside(self, source: str, bad: Sequence[BadRow]) -> None:
        self._refuse_if_closed()
        if bad:
            self._quarantine.add(source, bad)

    def materialize(self, history: HistoryParts) -> dict[str, int]:
        """Loads history, which requests see all at once. Rows ingested before or after count only once."""
        self._refuse_if_closed()
        return self._state.writer.materialize(history).applied

    def expire(self) -> int:
        """Removes dead keys now, and says how many. That also happens by itself every hour."""
        self._refuse_if_closed()
        return self._state.maintenance.expire()

    def request(
        self,
        scene: Scene,
        columns: Mapping[str, Column],
        length: int,
        request_id: str,
        deadline: float | None = None,
    ) -> SceneCall:
        """The request's columns have one row, and the candidates' have `length`.

        If the store is down, or has not answered when `time.monotonic` reaches `deadline`, this raises
        `StoreUnavailable`, unless the scene degrades.
        """
        scenes = self._scenes  # Before the check, since another thread may be closing.
        self._refuse_if_closed()
        lookup, layout = scenes[scene.name]
        outer_deadline = DEADLINE.set(deadline)
        try:
            looked = self._look_up(lookup, columns, length)
            self._tally.served(scene, looked)
        except StoreUnavailable:
            self._tally.failed(degraded=scene.degrades)
            if not scene.degrades:
                raise
            looked = self._empty[scene.name].at(self._clock.request_ms(), columns, length)
            looked = looked._replace(pin=DEGRADED_PIN)
        finally:
            DEADLINE.reset(outer_deadline)
        number = next(self._calls)
        call = SceneCall(
            scene, layout, number, request_id, looked.time_ms, looked.columns, length, looked.pin
        )
        self._log.request(call)
        return call

    def won(self, call: SceneCall, winners: Ints, values: Mapping[str, Column]) -> None:
        """Raises `StateError`, and logs nothing, while the stage logs cannot be written."""
        self._refuse_if_closed()
        if (kept := self._unforgotten(call.time_ms, call.scene, call.columns, winners, values)) is not None:
            winners, values = winners[kept], {name: column.take(kept) for name, column in values.items()}
        self._log.wins(call, winners, values)

    def token(self, call: SceneCall) -> str:
        """Holds all that the call's win needs."""
        return self._tokens.write(call)

    def parsed_token(self, token: str) -> ParsedToken:
        """Raises `InputError` unless some process of this state issued the token."""
        return self._tokens.read(token)

    def won_by_token(self, parsed_token: ParsedToken, places: Ints, values: Mapping[str, Column]) -> None:
        """As `won`, for a call that any process of the state has served."""
        self._refuse_if_closed()
        winners = self._tokens.winners(parsed_token, places)
        kept = self._unforgotten(
            parsed_token.time_ms, parsed_token.scene, winners.columns, winners.rows, values
        )
        if kept is not None:
            winners = self._tokens.winners(parsed_token, places[kept])
            values = {name: column.take(kept) for name, column in values.items()}
        if len(winners.places):
            self._log.wins_by_token(
                parsed_token, winners, values, is_own=parsed_token.process == self._state.folder.process
            )
            self._tally.won(has_values=winners.digests is not None)

    def logs_written(self) -> Future[None]:
        """Its result comes once the stage logs so far are on the disk."""
        return self._log.written()

    def warm_up(self) -> None:
        """Compiles the kernels that the plan's requests and ingests use. Writes nothing."""
        warm_up_plan(self._plan)

    def ping(self, deadline: float | None = None) -> None:
        """Raises `StateError` if a request or a win would, because of the store, the clock or the disk."""
        self._refuse_if_closed()
        outer_deadline = DEADLINE.set(deadline)
        try:
            head = Head.decode(self._state.view.get([HEAD_KEY])[0])
        finally:
            DEADLINE.reset(outer_deadline)
        self._refuse_before(head.horizon_ms)
        self._log.require_room()

    def flush(self) -> None:
        """Raises `StateError` if the stage logs cannot be written."""
        self._log.flush()

    def stats(self) -> dict[str, Any]:
        """Of this process, as last seen. Never waits for the store."""
        store, applier = self._state.store, self._state.applier
        head, _, ledger = applier.snapshot
        now_ms = self._own_clock()
        return {
            "commits": max(head.commit, self._state.archive.last_commit),
            "store": {
                "kind": store.kind,
                "role": store.role,
                "commit": head.commit,
                "staleness_ms": applier.staleness_ms,
            },
            "sources": {
                name: {
                    "committed_ms": _if_credible(seen.committed_ms, now_ms),
                    "newest_event_ms": _if_credible(seen.newest_ms, now_ms),
                }
                for name, seen in ledger.sources.items()
                if name in self._plan.sources
            },
            "bad_rows": self._quarantine.stats(),
            **self._tally.stats(),
            **self._log.stats(),
        }

    def close(self) -> None:
        self._closed = True
        self._scenes = {}  # Their caches are large, and should not wait for the garbage collector.
        self._opened.close()

    def _unforgotten(
        self,
        time_ms: int,
        scene: Scene,
        columns: Mapping[str, Column],
        rows: Ints,
        values: Mapping[str, Column],
    ) -> Ints | None:
        """Which of the winning rows hold no key that was forgotten since their request. None means all."""
        if time_ms > (forgotten := self._state.forgotten.keys()).latest_ms:
            return None
        given = {name: columns[name] for name in scene.columns if name in columns}
        won = {name: column if len(column) == 1 else column.take(rows) for name, column in given.items()}
        return np.flatnonzero(~forgotten.rows({**won, **values}.items(), len(rows), time_ms=time_ms))

    def _look_up(self, lookup: SceneLookup, columns: Mapping[str, Column], length: int) -> LookupResult:
        """If commits keep landing in the middle of the request, it holds them up."""
        lock, tries = self._state.archive.lock, 0
        while True:
            is_held = tries >= _TRIES_WITHOUT_LOCK and lock.acquire(min(seconds_left(1), _LOCK_WAIT_S))
            try:
                return lookup.at(self._clock.request_ms(), columns, length)
            except ConcurrentCommit:
                tries += 1
            except BeforeHorizon as late:  # This thread may only have been held up since it read the clock.
                self._refuse_before(late.horizon_ms)
            finally:
                if is_held:
                    lock.release()

    def _refuse_before(self, horizon_ms: int) -> None:
        if (now_ms := self._clock.request_ms()) < horizon_ms:
            raise self._clock.before_horizon(now_ms, horizon_ms) from None

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise StateError("the online store is closed")


def _if_credible(time_ms: int, now_ms: int) -> int | None:
    """None for a table with no time, and for a time in the future."""
    return time_ms if TIMELESS_MS < time_ms <= now_ms + SKEW_MS else None
