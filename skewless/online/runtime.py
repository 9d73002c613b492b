"""The online side over one state folder, in the engine's own types. Whatever serves drives this."""

import itertools
import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

from skewless.errors import StateError, StoreUnavailable
from skewless.feature_defs.plan import Plan
from skewless.online.deadlines import DEADLINE, seconds_left
from skewless.online.kafka.destination import KafkaLog
from skewless.online.keyspace import HEAD_KEY
from skewless.online.lookup import Looked, SceneLookup
from skewless.online.quarantine import Quarantine
from skewless.online.reads import CachedReads, DirectReads, StoreMoved
from skewless.online.rehearsal import rehearse
from skewless.online.served import Call
from skewless.online.shared_state import SharedState
from skewless.online.stage_log import LogSink, StageLog
from skewless.online.tally import Tally
from skewless.online.wins.desk import WinDesk
from skewless.online.wins.pending import PENDING_BYTES
from skewless.online.wins.tokens import Ticket
from skewless.online.writing.writer import Advances, Batches
from skewless.pipelines.column import Column
from skewless.pipelines.intake import BadRow
from skewless.pipelines.kernel import Ints
from skewless.pipelines.records.commits import Partition
from skewless.pipelines.records.stages import DEGRADED_PIN
from skewless.pipelines.source_rows import ALWAYS, SourceRows
from skewless.pipelines.specs import Scene, Source
from skewless.pipelines.tensors import TensorLayout

_ROW_CACHE_BYTES = 256 << 20
_TRIES_WITHOUT_LOCK = 3
_LOCK_WAIT_S = 0.02  # No longer, since a bulk load may have it.
_COLLECT_WINS_EVERY_S = 0.05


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
        pending_bytes: int = PENDING_BYTES,
    ) -> None:
        self._plan, self._clock = plan, clock
        with ExitStack() as opened:
            if log_to is not None:
                from skewless.online.kafka.log_topic import LogTopic

                log_sinks = [*log_sinks, opened.enter_context(closing(LogTopic(log_to)))]
            self._state = opened.enter_context(
                closing(SharedState(plan, state, clock, store, sync=not simulated))
            )
            folder, view = self._state.folder, self._state.view
            self._quarantine = Quarantine(folder)
            self._log = opened.enter_context(
                closing(StageLog(folder, plan, wait_when_full=simulated, sinks=log_sinks))
            )
            self._wins = opened.enter_context(closing(WinDesk(folder, plan, self._log, pending_bytes)))
            opened.callback(self._state.background.close)
            self._state.background.repeat("collecting wins", self._wins.collect, _COLLECT_WINS_EVERY_S)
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
        self._tally = Tally()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def ingest(self, leaf: Source, rows: SourceRows, bad: Sequence[BadRow] = ()) -> int:
        self.set_aside(leaf.name, bad)
        return self.ingest_all([(leaf, rows)])[leaf.name]

    def ingest_all(self, batches: Batches, offsets: Advances | None = None) -> dict[str, int]:
        """Commits the batches and a stream's offsets together, or raises and commits nothing.

        Gives the rows applied, by source. Raises `Fenced` if another writer has moved one of the offsets.
        """
        self._refuse_if_closed()
        return self._state.writer.ingest(batches, offsets or {})

    def offsets(self) -> dict[Partition, int]:
        self._refuse_if_closed()
        with self._state.applier.level() as standing:
            return dict(standing.ledger.offsets)

    def set_aside(self, source: str, bad: Sequence[BadRow]) -> None:
        self._refuse_if_closed()
        if bad:
            self._quarantine.add(source, bad)

    def materialize(self, batches: Batches) -> dict[str, int]:
        """Loads history, which requests see all at once. Rows ingested before or after count only once."""
        self._refuse_if_closed()
        return self._state.materialize(batches)

    def expire(self) -> int:
        """Removes dead keys now, and says how many. That also happens by itself every hour."""
        self._refuse_if_closed()
        return self._state.upkeep.expire()

    def request(
        self,
        scene: Scene,
        columns: Mapping[str, Column],
        length: int,
        request_id: str,
        deadline: float | None = None,
    ) -> Call:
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
            looked = self._empty[scene.name].at(self._now_ms(), columns, length)._replace(pin=DEGRADED_PIN)
        finally:
            DEADLINE.reset(outer_deadline)
        number = next(self._calls)
        self._log.request(scene, number, request_id, looked.time_ms, looked.pin, looked.columns, length)
        return Call(scene, layout, number, request_id, looked.time_ms, looked.columns, length, looked.pin)

    def won(self, call: Call, winners: Ints, values: Mapping[str, Column]) -> None:
        self._refuse_if_closed()
        self._log.wins(call.scene, call.number, call.request_id, call.columns, winners, values)

    def token(self, call: Call) -> str:
        """Keeps the call's values for as long as there is room, so that its win can come by this token."""
        return self._wins.token(call)

    def ticket(self, token: str) -> Ticket:
        """Raises `InputError` unless some process of this state issued the token."""
        return self._wins.ticket(token)

    def won_by_ticket(self, ticket: Ticket, winners: Ints, values: Mapping[str, Column]) -> None:
        self._refuse_if_closed()
        self._wins.won(ticket, winners, values)

    def warm_up(self) -> None:
        """Compiles the kernels that the plan's requests and ingests use. Writes nothing."""
        rehearse(self._plan)

    def ping(self, deadline: float | None = None) -> None:
        """Raises `StoreUnavailable` if a request would find the store so."""
        self._refuse_if_closed()
        outer_deadline = DEADLINE.set(deadline)
        try:
            self._state.view.get([HEAD_KEY])
        finally:
            DEADLINE.reset(outer_deadline)

    def flush(self) -> None:
        if not self._closed:
            self._wins.collect()
        self._log.flush()

    def stats(self) -> dict[str, Any]:
        """Of this process, as last seen. Never waits for the store."""
        store, applier = self._state.store, self._state.applier
        head, _, ledger = applier.standing
        return {
            "commits": max(head.commit, self._state.archive.last_commit),
            "store": {
                "kind": store.kind,
                "role": store.role,
                "commit": head.commit,
                "staleness_ms": applier.staleness_ms,
            },
            "sources": {
                name: {"committed_ms": seen.committed_ms, "newest_event_ms": _unless_timeless(seen.newest_ms)}
                for name, seen in ledger.sources.items()
                if name in self._plan.sources
            },
            "wins": self._wins.stats(),
            "bad_rows": self._quarantine.stats(),
            **self._tally.stats(),
            **self._log.stats(),
        }

    def close(self) -> None:
        self._closed = True
        self._scenes = {}  # Their caches are large, and should not wait for the garbage collector.
        self._opened.close()

    def _look_up(self, lookup: SceneLookup, columns: Mapping[str, Column], length: int) -> Looked:
        """If commits keep landing in the middle of the request, it holds them up."""
        lock, tries = self._state.archive.lock, 0
        while True:
            is_held = tries >= _TRIES_WITHOUT_LOCK and lock.acquire(min(seconds_left(1), _LOCK_WAIT_S))
            try:
                return lookup.at(self._now_ms(), columns, length)
            except StoreMoved:
                tries += 1
            finally:
                if is_held:
                    lock.release()

    def _now_ms(self) -> int:
        return max(self._clock(), self._state.view.head.time_ms)

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise StateError("the online store is closed")


def _unless_timeless(time_ms: int) -> int | None:
    return None if time_ms == ALWAYS else time_ms
