"""`skewless.Online`: the request path for a Python ranker."""

import os
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from skewless.clock import wall_clock_ms
from skewless.errors import InputError, SkewlessWarning
from skewless.feature_defs.plan import Plan, checked_plan
from skewless.online.ranking import Ranked, Rankers, winner_count
from skewless.online.serving import (
    Runtime,
    Served,
    call_of,
    candidate_columns,
    request_columns,
    request_id_of,
    source_intake,
    win_columns,
    winner_rows,
)
from skewless.online.stage_logs import KafkaLog


class Online:
    """Serves a plan from a state folder, which it creates if need be.

    Threads may share it, and other processes may open the same folder. `clock` gives the time in UTC
    milliseconds. `store` is a Redis URL; by default the store is in the folder. `log_to` also sends the
    stage logs to a Kafka topic.
    """

    def __init__(
        self,
        plan: Plan,
        state: str | os.PathLike[str],
        *,
        clock: Callable[[], int] | None = None,
        store: str | None = None,
        log_to: KafkaLog | None = None,
    ) -> None:
        self._plan = checked_plan(plan)
        now_ms = wall_clock_ms if clock is None else lambda: int(clock())
        self._runtime = Runtime(plan, Path(state), now_ms, store=store, log_to=log_to)
        try:
            self._rankers = Rankers(plan, Path(state), self._runtime)
        except BaseException:
            self._runtime.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def ingest(self, source: str, rows: object) -> int:
        """Applies a batch of a source's rows: a table, a list of dicts or a dict of lists.

        The batch is applied whole or not at all, and survives a crash once this returns. Returns how many
        rows were applied; repeats of an `id`, and rows that the source's `where` leaves out, are not.
        """
        leaf, intake = source_intake(self._plan, source, rows)
        for message in intake.warnings:
            warnings.warn(message, SkewlessWarning, stacklevel=2)
        return self._runtime.ingest(leaf, intake.rows, intake.bad)

    def request(
        self,
        scene: str,
        request: Mapping[str, object],
        candidates: object = None,
        *,
        request_id: str | int | None = None,
        deadline_ms: float | None = None,
    ) -> Served:
        """The scene's features for each candidate, as of now.

        `candidates` is a dict of lists or arrays, or a table. Impressions and labels join on `request_id`;
        without one, a random id is made, which the result carries.

        If the store is down, or has not answered in `deadline_ms`, this raises `StoreUnavailable`, unless the
        scene says `when_unavailable: empty`.
        """
        deadline = None if deadline_ms is None else time.monotonic() + _positive(deadline_ms) / 1000
        spec = self._plan.scene(scene)
        columns, length = candidate_columns(spec, candidates)
        columns.update(request_columns(spec, request))
        return Served(self._runtime.request(spec, columns, length, request_id_of(request_id), deadline))

    def won(
        self,
        served: Served,
        winners: Sequence[int] | np.ndarray | None = None,
        values: Mapping[str, object] | None = None,
    ) -> None:
        """Logs which candidates won, by their places in the request; by default all of them.

        `values` has the scene's `win` columns, with a value for each winner. While the stage logs cannot be
        written this raises `StateError`, and can be called again later.
        """
        call = call_of(served)
        if self._plan.scenes.get(call.scene.name) is not call.scene:
            raise InputError("these features were served under another plan")
        rows = winner_rows(winners, call.length)
        self._runtime.won(call, rows, win_columns(call.scene, values, len(rows)))

    def rank(
        self,
        scene: str,
        request: Mapping[str, object],
        candidates: object = None,
        *,
        k: int | None = None,
        request_id: str | int | None = None,
        deadline_ms: float | None = None,
    ) -> Ranked:
        """Scores a `request` with the scene's model, and logs the best `k`, by default all, as winners."""
        count, model = winner_count(k), self._rankers.model(self._plan.scene(scene).name)
        served = self.request(scene, request, candidates, request_id=request_id, deadline_ms=deadline_ms)
        return self._rankers.rank(model, call_of(served), count)

    def warm_up(self) -> None:
        """Compiles the plan's kernels now, so that the first request and ingest do not. Writes nothing."""
        self._runtime.warm_up()

    def flush(self) -> None:
        """Waits until the stage logs so far are on disk. That happens by itself within about a second.

        Raises `StateError` if they cannot be written. They are then kept in memory and tried again.
        """
        self._runtime.flush()

    def stats(self) -> dict[str, Any]:
        """The store's staleness, each source's freshness, and counts of hits, failures and log records."""
        return {**self._runtime.stats(), "models": self._rankers.stats()}

    def close(self) -> None:
        self._rankers.close()
        self._runtime.close()


def _positive(deadline_ms: object) -> float:
    if isinstance(deadline_ms, bool) or not isinstance(deadline_ms, int | float) or not 0 < deadline_ms < 1e9:
        raise InputError(f"`deadline_ms` must be a positive number of milliseconds, not {deadline_ms!r}")
    return deadline_ms
