"""The online side over one state folder, in the engine's own types. `Online` and replay both drive this."""

import itertools
import secrets
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from skewless.errors import StateError
from skewless.feature_defs.plan import Plan
from skewless.online.archive import Archive
from skewless.online.lookup import Looked, SceneLookup, StoreMoved
from skewless.online.quarantine import Quarantine
from skewless.online.served import Call
from skewless.online.stage_log import StageLog
from skewless.online.state_folder import StateFolder
from skewless.online.store import RocksStore
from skewless.online.writer import Writer
from skewless.pipelines.column import Column
from skewless.pipelines.intake import BadRow
from skewless.pipelines.kernel import Ints
from skewless.pipelines.source_rows import SourceRows
from skewless.pipelines.specs import Scene, Source
from skewless.pipelines.tensors import TensorLayout

_TRIES_WITHOUT_LOCK = 3


class Runtime:
    """Safe to share between threads.

    On a `simulated` clock no request is waiting, so commits are synced only at the end and logs never drop.
    """

    def __init__(self, plan: Plan, state: Path, clock: Callable[[], int], *, simulated: bool = False) -> None:
        self._clock = clock
        with ExitStack() as opened:
            folder = StateFolder(state)
            opened.callback(folder.close)
            self._archive = Archive(folder, sync=not simulated)
            opened.callback(self._archive.close)
            store = RocksStore(folder.store_path)
            opened.callback(store.close)
            self._writer = Writer(plan, store, self._archive, clock)
            folder.save_plan(plan)
            self._quarantine = Quarantine(folder)
            self._log = StageLog(folder, plan, wait_when_full=simulated)
            opened.callback(self._log.close)
            self._scenes = {name: (SceneLookup(s, store), TensorLayout(s)) for name, s in plan.scenes.items()}
            self._opened = opened.pop_all()
        self._closed = False
        # From a random start, so that no two processes are likely ever to number a call alike.
        self._calls = itertools.count(secrets.randbits(62))
        self._capped: Counter[str] = Counter()
        self._counting = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def ingest(self, leaf: Source, rows: SourceRows, bad: Sequence[BadRow] = ()) -> int:
        self._refuse_if_closed()
        if bad:
            self._quarantine.add(leaf.name, bad)
        return self._writer.ingest(leaf, rows)

    def materialize(self, leaf: Source, rows: SourceRows) -> int:
        self._refuse_if_closed()
        return self._writer.materialize(leaf, rows)

    def request(self, scene: Scene, columns: Mapping[str, Column], length: int, request_id: str) -> Call:
        """The request's columns have one row, and the candidates' have `length`."""
        self._refuse_if_closed()
        lookup, layout = self._scenes[scene.name]
        results, time_ms, pin, capped = self._look_up(lookup, columns, length)
        if capped:
            with self._counting:
                self._capped += capped
        number = next(self._calls)
        self._log.request(scene, number, request_id, time_ms, pin, results, length)
        return Call(scene, layout, number, request_id, time_ms, results, length)

    def won(self, call: Call, winners: Ints, values: Mapping[str, Column]) -> None:
        self._refuse_if_closed()
        self._log.wins(call.scene, call.number, call.request_id, call.columns, winners, values)

    def flush(self) -> None:
        self._log.flush()

    def stats(self) -> dict[str, Any]:
        with self._counting:
            counts = {"capped": dict(self._capped), "bad_rows": dict(self._quarantine.counts)}
        return {"commits": self._archive.last_commit, **counts, **self._log.stats()}

    def close(self) -> None:
        with self._writer.lock:
            self._closed = True
            self._opened.close()

    def _look_up(self, lookup: SceneLookup, columns: Mapping[str, Column], length: int) -> Looked:
        for _ in range(_TRIES_WITHOUT_LOCK):
            try:
                return lookup.at(max(self._clock(), self._writer.head.time_ms), columns, length)
            except StoreMoved:
                continue
        with self._writer.lock:
            return lookup.at(max(self._clock(), self._writer.head.time_ms), columns, length)

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise StateError("the online store is closed")
