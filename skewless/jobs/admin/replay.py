"""`replay`: plays history through the real online path, on a simulated clock."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from skewless.errors import StateError
from skewless.feature_defs.plan import Plan
from skewless.files import fill_folder, refuse_occupied
from skewless.jobs.admin.materialize import leaves_of, leaves_with_history
from skewless.jobs.admin.replay_calls import Calls, calls_in, impressions_as_rows
from skewless.jobs.progress import with_progress
from skewless.offline.backfill import with_features
from skewless.offline.engines import Span
from skewless.offline.lookup import History, RequestRows
from skewless.online.serving import Runtime
from skewless.pipelines.columns import Column, offsets_of, owner_rows, stable_order
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Scene, Source, SourceRows


@dataclass(frozen=True)
class Replayed:
    """The result of a replay. `table` is what was served, laid out as a backfill is, if it was kept."""

    table: pa.Table | None
    summary: dict[str, Any]


class _Delivery(NamedTuple):
    """The `rows` of one source that arrive between two calls, and the time when the last of them does."""

    time_ms: int
    leaf: Source
    source_rows: SourceRows
    rows: Ints


def replay(
    plan: Plan,
    scene: str,
    rows: RequestRows | None,
    state: Path,
    history: History,
    *,
    keep_served: bool = True,
    save_served: Callable[[pa.Table], None] | None = None,
    lags_ms: Mapping[str, int] | None = None,
    days: range | None = None,
) -> Replayed:
    """Makes a new state by ingesting the history and serving the `rows` as requests, in order of time.

    With no `rows`, the scene's impressions stand in for its requests. `lags_ms` delays a source's rows past
    their declared arrival, as a slow pipeline would. `save_served` is called before the state appears,
    because a second run would refuse the finished state. A failure leaves `state` as it was. With `days`,
    which count from 1970, only their requests are served.
    """
    spec = plan.scene(scene)
    refuse_occupied(state, "replay")
    rows = impressions_as_rows(spec, history) if rows is None else rows
    rows = rows.within(Span.of_days(days))
    calls = calls_in(spec, rows)
    leaves = leaves_with_history(plan) | leaves_of(read.group for read in spec.reads)
    batches = _schedule(list(leaves.values()), history, calls.time_ms, lags_ms or {})
    served: list[Mapping[str, Column]] = []
    with fill_folder(state, last=layout.MARKER) as folder:
        player = _Player(spec, calls, dict.fromkeys(leaves, 0))
        with Runtime(plan, folder, player.clock, simulated=True) as runtime:
            for call in with_progress(range(len(calls)), "Replaying", "requests"):
                player.ingest(runtime, batches[call])
                features = player.call(runtime, call)
                if keep_served:
                    served.append(features)
            player.ingest(runtime, batches[len(calls)])
        stats = runtime.stats()
        if stats["records_failed"]:
            raise StateError(f"{state}: the stage logs could not be written; is the disk full?")
        table = with_features(spec, rows, _in_given_order(spec, calls, served)) if keep_served else None
        if save_served is not None:
            save_served(table)
    counts = {"requests": len(calls), "rows": len(calls.rows), "winners": int(calls.won.sum())}
    return Replayed(table, {**counts, "ingested": player.ingested, "capped": stats["capped"]})


@dataclass
class _Player:
    """Acts as the ranker and as the producers of events, and keeps the simulated time."""

    scene: Scene
    calls: Calls
    ingested: dict[str, int]
    now_ms: int = 0

    def clock(self) -> int:
        return self.now_ms

    def ingest(self, runtime: Runtime, batches: Sequence[_Delivery]) -> None:
        for batch in batches:
            self.now_ms = batch.time_ms
            self.ingested[batch.leaf.name] += runtime.ingest(batch.leaf, batch.source_rows.take(batch.rows))

    def call(self, runtime: Runtime, call: int) -> dict[str, Column]:
        calls = self.calls
        start, stop = calls.offsets[call : call + 2].tolist()
        columns = {name: column.slice(call, call + 1) for name, column in calls.request.items()}
        columns |= {name: column.slice(start, stop) for name, column in calls.candidates.items()}
        self.now_ms = int(calls.time_ms[call])
        served = runtime.request(self.scene, columns, stop - start, calls.request_ids[call])
        winners = np.flatnonzero(calls.won[start:stop])
        if len(winners):
            values = {name: column.take(start + winners) for name, column in calls.win_values.items()}
            runtime.won(served, winners, values)
        return {name: served.columns[name] for name in self.scene.features}


def _schedule(
    leaves: Sequence[Source], history: History, call_ms: Ints, lags_ms: Mapping[str, int]
) -> Mapping[int, list[_Delivery]]:
    """The batches to ingest before each call, and after the last, in order of time."""
    read = [(leaf, history.read(leaf)) for leaf in with_progress(leaves, "Reading", "sources")]
    timed = [rows.arrival_ms for leaf, rows in read if not leaf.is_timeless]
    start_ms = min((int(times.min()) for times in [call_ms, *timed] if len(times)), default=0)
    schedule = defaultdict(list)
    for leaf, rows in sorted(read, key=lambda pair: not pair[0].is_timeless):
        if leaf.is_timeless:
            schedule[0].append(_Delivery(start_ms, leaf, rows, np.arange(len(rows))))
            continue
        arrival_ms = rows.arrival_ms + lags_ms.get(leaf.name, 0)
        for call, arrived in _between_calls(arrival_ms, call_ms):
            schedule[call].append(_Delivery(int(arrival_ms[arrived[-1]]), leaf, rows, arrived))
    for batches in schedule.values():
        batches.sort(key=lambda batch: batch.time_ms)
    return schedule


def _between_calls(arrival_ms: Ints, call_ms: Ints) -> Iterator[tuple[int, Ints]]:
    """Yields each call with the rows that it is the first to see, in order of arrival."""
    order = stable_order(arrival_ms)
    next_calls, starts = np.unique(np.searchsorted(call_ms, arrival_ms[order]), return_index=True)
    return zip(next_calls.tolist(), np.split(order, starts)[1:], strict=True)


def _in_given_order(scene: Scene, calls: Calls, served: Sequence[Mapping[str, Column]]) -> dict[str, Column]:
    """Joins the calls' features into columns that are in the order of the rows that the user gave."""
    places = np.empty_like(calls.rows)
    places[calls.rows] = np.arange(len(places))
    owners = owner_rows(calls.offsets)[places]
    candidates = places - calls.offsets[owners]
    features = {}
    for name, type in scene.features.items():
        parts = [columns[name] for columns in served]
        lengths = np.fromiter(map(len, parts), np.int64, len(parts))
        # A feature of the request alone was served once for all of its candidates.
        rows = offsets_of(lengths)[owners] + candidates * (lengths[owners] > 1)
        features[name] = Column.concat_as(type, parts).take(rows)
    return features
