"""`skewless.Online`: the request path for a Python ranker."""

import os
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from skewless.errors import InputError
from skewless.feature_defs.plan import Plan
from skewless.online.arguments import candidate_columns, request_columns, win_columns, winner_rows
from skewless.online.runtime import Runtime
from skewless.online.served import Served, call_of
from skewless.pipelines.intake import source_rows


def wall_clock_ms() -> int:
    return time.time_ns() // 1_000_000


class Online:
    """Serves a plan from a state folder, which it creates if need be and holds until it is closed.

    Threads may share it. `clock` gives the time in UTC milliseconds.
    """

    def __init__(
        self, plan: Plan, state: str | os.PathLike[str], *, clock: Callable[[], int] | None = None
    ) -> None:
        self._plan = plan
        self._runtime = Runtime(plan, Path(state), wall_clock_ms if clock is None else lambda: int(clock()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def ingest(self, source: str, rows: object) -> int:
        """Applies a batch of a source's rows: a table, a list of dicts or a dict of lists.

        The batch is applied whole or not at all, and survives a crash once this returns. Returns how many
        rows were applied; repeats of an `id`, and rows that the source's `where` leaves out, are not.
        """
        leaf = self._plan.source(source)
        if leaf.members:
            members = ", ".join(member.name for member in leaf.members)
            raise InputError(f"source {source!r} is a union; ingest into one of {members}")
        location = self._plan.locations[source]
        intake = source_rows(leaf, rows, max_bad_rows=location.max_bad_rows, decimal=location.decimal)
        return self._runtime.ingest(leaf, intake.rows, intake.bad)

    def request(
        self,
        scene: str,
        request: Mapping[str, object],
        candidates: object = None,
        *,
        request_id: str | int | None = None,
    ) -> Served:
        """The scene's features for each candidate, as of now.

        `candidates` is a dict of lists or arrays, or a table. Impressions and labels join on `request_id`;
        without one, a random id is made, which the result carries.
        """
        spec = self._plan.scene(scene)
        columns, length = candidate_columns(spec, candidates)
        columns.update(request_columns(spec, request))
        return Served(self._runtime.request(spec, columns, length, _request_id(request_id)))

    def won(
        self,
        served: Served,
        winners: Sequence[int] | np.ndarray | None = None,
        values: Mapping[str, object] | None = None,
    ) -> None:
        """Logs which candidates won, by their places in the request; by default all of them.

        `values` has the scene's `win` columns, with a value for each winner.
        """
        call = call_of(served)
        if self._plan.scenes.get(call.scene.name) is not call.scene:
            raise InputError("these features were served under another plan")
        rows = winner_rows(winners, call.length)
        self._runtime.won(call, rows, win_columns(call.scene, values or {}, len(rows)))

    def flush(self) -> None:
        """Waits until the stage logs so far are on disk. That happens by itself within about a second."""
        self._runtime.flush()

    def stats(self) -> dict[str, Any]:
        """Counts of commits, bad rows, values past their cap, and log records written, dropped and failed."""
        return self._runtime.stats()

    def close(self) -> None:
        self._runtime.close()


def _request_id(given: object) -> str:
    if given is None:
        return secrets.token_hex(16)
    if isinstance(given, bool) or not isinstance(given, str | int | np.integer):
        raise InputError(f"`request_id` must be text or a whole number, not {type(given).__name__}")
    try:
        return str(given).encode().decode()
    except UnicodeEncodeError:
        raise InputError("`request_id` is not valid Unicode") from None
