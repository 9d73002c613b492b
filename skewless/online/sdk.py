"""`skewless.Online`: serves features inside a Python ranker's own process."""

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
    """Ingests events into a state folder, and serves a plan's features from it.

    Threads may share one, and other processes may open the same folder. Open it after a fork, not before.
    Close it, or use it in a `with` block.

    Args:
        plan: What `skewless.load` returned.
        state: The state folder. It is created if it does not exist.
        clock: A function that returns the time in UTC milliseconds. By default it is the machine's clock.
        store: A Redis URL, such as `redis://HOST:PORT`. By default the store is in the state folder.
        log_to: A Kafka topic that gets the stage logs as well as the folder does.

    Raises:
        InputError: `plan` is not a plan, `store` is not a valid URL, or Redis refuses the user.
        StateError: The folder is not a state, is damaged or has another store, or its rows do not fit the
            plan.
        StoreUnavailable: Redis cannot be reached.
        StreamError: The topic of `log_to` cannot be reached.

    >>> with skewless.Online(skewless.load("."), "new_state") as online:
    ...     item = {"item_id": 7, "category": "books", "price": 12.5, "updated_at": "2025-03-01"}
    ...     applied = online.ingest("items", [item])
    ...     served = online.request("feed", {"user_id": "u1", "device": "ios"}, {"item_id": [7, 8]})
    ...     online.won(served, [0])
    >>> served.to_arrow()["price_bucket"].to_pylist()
    [1, None]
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
        """Writes a batch of a source's rows, whole or not at all.

        Once this returns, the batch survives a crash, and this process's requests see it. If this raises,
        none of the batch is applied, and it can be sent again.

        Args:
            source: The name of a source. For a union, ingest into one of its members.
            rows: An Arrow, pandas or Polars table, a list of dicts, or a dict of lists.

        Returns:
            The number of rows applied. That leaves out repeats, rows that the source's `where` rejects, and
                bad rows that its `max_bad_rows` lets go to the quarantine.

        Raises:
            InputError: The source is unknown, or a row cannot be read as declared.
            OperatorError: One of your own operators failed on the rows.
            StoreUnavailable: The store is down, or another writer has held the lock for 60 s.
            StateError: The archive cannot be written, or this machine's clock is wrong.

        >>> import time
        >>> now_ms = int(time.time() * 1000)
        >>> show = {"event_id": "e1", "request_id": "r1", "user_id": "u1", "device": "ios", "item_id": 7,
        ...         "position": 1, "ts": now_ms, "received": now_ms}
        >>> with skewless.Online(skewless.load("."), "new_state") as online:
        ...     online.ingest("shows", [show]), online.ingest("shows", [show])
        (1, 0)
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
        """Computes a scene's features for each candidate, as of now, and logs the request.

        Args:
            scene: The name of a scene.
            request: A value for each of the scene's `request` columns.
            candidates: The scene's `candidate` columns, as a table or a dict of lists or arrays. Leave it out
                if the scene has none.
            request_id: The id that impressions and labels join on. By default a random one is made, which the
                result carries.
            deadline_ms: How long to wait for the store.

        Returns:
            The features, with a row for each candidate. Pass them to `won` after ranking.

        Raises:
            InputError: The scene is unknown, or a column is missing or has a value of the wrong type.
            OperatorError: One of your own operators failed.
            StoreUnavailable: The store is down or has missed the deadline. If the scene says
                `when_unavailable: empty`, the result is `degraded` instead.
            StateError: This machine's clock is too far from the state's time.

        >>> with skewless.Online(skewless.load("."), "state") as online:
        ...     user = {"user_id": "u1", "device": "ios"}
        ...     online.request("feed", user, {"item_id": [1, 2, 3]}, request_id="r100")
        <Served 'feed' for 'r100': 3 rows>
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
        """Logs which candidates won, that is, were returned to the user. Only winners can become samples.

        The record reaches the disk within about a second. Call `flush` to wait for that.

        Args:
            served: What `request` returned.
            winners: The winners' indices among the candidates. By default all of them won.
            values: The scene's `win` columns, such as your model's score, each with a value for each winner.
                A column that is left out is null.

        Raises:
            InputError: An index is out of range, `values` do not fit the scene, or another plan served the
                request.
            StateError: The stage logs cannot be written. Nothing was logged, so call this again later.

        >>> with skewless.Online(skewless.load("."), "state") as online:
        ...     served = online.request("feed", {"user_id": "u1", "device": "ios"}, {"item_id": [1, 2, 3]})
        ...     online.won(served, [2, 0])  # Items 3 and 1.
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
        """Serves a request, scores the candidates with the scene's model, and logs the best as winners.

        Args:
            scene: The name of a scene that has a `model`.
            request: A value for each of the scene's `request` columns.
            candidates: The scene's `candidate` columns, as for `request`.
            k: How many candidates win. By default all of them do.
            request_id: The id that impressions and labels join on. By default a random one is made.
            deadline_ms: How long to wait for the store.

        Returns:
            The winners' indices and scores, best first.

        Raises:
            InputError: The scene names no `model`, or `k` is not a valid count.
            ModelError: The model is missing, does not match the plan or failed to score.
            SkewlessError: Whatever `request` or `won` raises.

        This example first gives the scene a model that adds up the dense features:

        >>> import onnx.parser, pathlib
        >>> model = onnx.parser.parse_model('''
        ...     <ir_version: 8, opset_import: ["": 11]>
        ...     total (float[N, 3] dense) => (float[N, 1] score) { score = ReduceSum<axes = [1]>(dense) }''')
        >>> _ = skewless.save_model(model, "feed.onnx", skewless.Feed("samples.parquet").spec, scale="raw")
        >>> file = pathlib.Path("skewless.yaml")
        >>> _ = file.write_text(file.read_text().replace("  feed:", "  feed:\\n    model: feed.onnx"))
        >>> with skewless.Online(skewless.load("."), "new_state") as online:
        ...     ranked = online.rank("feed", {"user_id": "u1", "device": "ios"}, {"item_id": [7, 8]}, k=1)
        >>> len(ranked.winners), len(ranked.served)
        (1, 2)
        """
        count, model = winner_count(k), self._rankers.model(self._plan.scene(scene).name)
        served = self.request(scene, request, candidates, request_id=request_id, deadline_ms=deadline_ms)
        return self._rankers.rank(model, call_of(served), count)

    def warm_up(self) -> None:
        """Compiles the plan's kernels now, so that the first request and ingest are not slow.

        It works on made-up rows in memory, and writes and logs nothing.

        >>> with skewless.Online(skewless.load("."), "state") as online:
        ...     online.warm_up()
        """
        self._runtime.warm_up()

    def flush(self) -> None:
        """Waits until the stage logs so far are on the disk. Otherwise that takes up to about a second.

        Raises:
            StateError: The logs cannot be written. They stay in memory, and are tried again.

        >>> with skewless.Online(skewless.load("."), "state") as online:
        ...     online.won(online.request("feed", {"user_id": "u1", "device": "ios"}, {"item_id": [1]}))
        ...     online.flush()
        ...     online.stats()["bytes_buffered"]
        0
        """
        self._runtime.flush()

    def stats(self) -> dict[str, Any]:
        """Reports on the store and on this process's work. It never waits for the store.

        Returns:
            A dict that can be written as JSON. `commits` is the last commit known. `store` has the store's
                `kind`, `commit` and `staleness_ms`, and this process's `role`: `holder` for the embedded
                store's primary, `follower` for a replica, or `shared` on Redis. `sources` has each source's
                freshness. `groups`, `requests`, `wins`, `capped`, `bad_rows` and `models` have counts, and
                the other keys are the stage logs' counters.

        >>> with skewless.Online(skewless.load("."), "state") as online:
        ...     served = online.request("feed", {"user_id": "u1", "device": "ios"}, {"item_id": [1, 2, 999]})
        ...     stats = online.stats()
        >>> stats["store"]["kind"], stats["groups"]["item_profile"]["hits"]
        ('rocksdb', 2)
        """
        return {**self._runtime.stats(), "models": self._rankers.stats()}

    def close(self) -> None:
        """Writes the remaining stage logs, and releases the state. Closing twice does no harm.

        If some logs cannot be written, it gives a `SkewlessWarning` that counts them.

        Raises:
            StateError: The archive or the store could not be closed cleanly.

        >>> online = skewless.Online(skewless.load("."), "state")
        >>> online.close()
        >>> online.request("feed", {"user_id": "u1", "device": "ios"}, {"item_id": [1]})
        Traceback (most recent call last):
        skewless.errors.StateError: the online store is closed
        """
        self._rankers.close()
        self._runtime.close()


def _positive(deadline_ms: object) -> float:
    if isinstance(deadline_ms, bool) or not isinstance(deadline_ms, int | float) or not 0 < deadline_ms < 1e9:
        raise InputError(f"`deadline_ms` must be a positive number of milliseconds, not {deadline_ms!r}")
    return deadline_ms
