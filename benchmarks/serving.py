"""Requests and ingest on a realistic plan, against the same RocksDB reads and writes done bare."""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from ctypes import c_double
from functools import partial
from multiprocessing.synchronize import Event
from pathlib import Path
from shutil import copytree

import numpy as np
import pyarrow as pa

import skewless
from benchmarks import marketplace
from benchmarks.harness import Result, load_project, scaled
from benchmarks.marketplace import FEATURES, NOW_MS, Marketplace
from skewless.online.ingest.merge import GroupState
from skewless.online.stores.rocks import RocksStore
from skewless.pipelines.columns.column import Column
from skewless.pipelines.formats.state_folder import layout

ROUNDS = 5
BATCH_EVENTS = 1000
EVENTS_PER_SECOND = 5000
_BARE = "Bare RocksDB read of the same keys"

Request = tuple[int, list[int]]


class _Clock:
    """Real time, but starting when the history ends."""

    def __init__(self) -> None:
        self._offset_ms = NOW_MS - time.time_ns() // 10**6

    def __call__(self) -> int:
        return time.time_ns() // 10**6 + self._offset_ms


def contests(folder: Path, scale: float) -> Iterator[Result]:
    world, clock = Marketplace.of_scale(scale), _Clock()
    plan, state = load_project(folder, marketplace.DEFINITIONS), folder / "state"
    history = world.history(scaled(2_000_000, scale))
    with skewless.Online(plan, state, clock=clock) as online:
        for source, rows in history.items():
            online.ingest(source, rows)
    copytree(state / layout.STORE, folder / "bare")
    with skewless.Online(plan, state, clock=clock) as online, closing(RocksStore(folder / "bare")) as bare:
        _check(plan, online, history, world.requests(1)[0])
        race = partial(_race, plan, online, bare, world)
        task = f"{len(FEATURES)} features, {marketplace.CANDIDATES} of {world.item_count:,} items"
        yield race(f"{task}, cold: p50 of the first requests", 10, target=None)
        race("", scaled(1000, scale), target=None)
        yield race("The same, warm: p50", scaled(400, scale), target=2)
        yield _ingest_race(plan, online, bare, world, clock)  # While the two stores are still alike.
        for batch_events in (BATCH_EVENTS, BATCH_EVENTS // 5):
            with _ingest_elsewhere(folder, scale, clock, batch_events) as rate:
                requests = (world.requests(scaled(400, scale)) for _ in range(ROUNDS))
                rounds = [_latencies(partial(_serve, online), drawn) for drawn in requests]
            load = f"{round(rate.value, -2):,.0f} events a second, in batches of {batch_events:,}"
            p99s, p50s = map(tuple, np.percentile(rounds, [99, 50], axis=1).tolist())
            yield Result(f"p99 while another process ingests {load}", "Its own p50", p99s, p50s, target=3)
        assert online.stats()["records_dropped"] == 0, "some requests were spared the cost of their log"


def _serve(online: skewless.Online, request: Request) -> skewless.Served:
    served = online.request("s", {"user": request[0], "device": "ios"}, {"item": request[1]})
    _ = served.dense, served.sparse
    return served


def _check(
    plan: skewless.Plan, online: skewless.Online, history: dict[str, pa.Table], request: Request
) -> None:
    served, (user, items) = _serve(online, request), request
    same = {"user": user, "device": "ios", "request_time": served.request_time_ms}
    rows = pa.table({"item": items} | {name: [value] * len(items) for name, value in same.items()})
    assert served.to_arrow().equals(skewless.backfill(plan, "s", rows, sources=history).select(FEATURES))


def _latencies(run: Callable[[object], object], inputs: list) -> list[float]:
    seconds = []
    for given in inputs:
        start = time.perf_counter()
        run(given)
        seconds.append(time.perf_counter() - start)
    return seconds


def _store_keys(states: list[tuple[GroupState, str]], ids: dict[str, object]) -> list[bytes]:
    return [key for state, name in states for key in state.keyspace.keys([Column.ints(np.unique(ids[name]))])]


def _states(plan: skewless.Plan, kinds: tuple[str, ...]) -> list[tuple[GroupState, str]]:
    return [(GroupState(group), group.key[0]) for group in plan.groups.values() if group.source.kind in kinds]


def _race(
    plan: skewless.Plan,
    online: skewless.Online,
    bare: RocksStore,
    world: Marketplace,
    task: str,
    count: int,
    target: float | None,
) -> Result:
    states, medians = _states(plan, ("events", "table")), []
    for _ in range(ROUNDS):
        requests = world.requests(count)
        keys = [_store_keys(states, {"user": user, "item": items}) for user, items in requests]
        medians.append(
            np.median([_latencies(partial(_serve, online), requests), _latencies(bare.get, keys)], axis=1)
        )
    return Result(task, _BARE, *zip(*medians, strict=True), target)


def _ingest_race(
    plan: skewless.Plan, online: skewless.Online, bare: RocksStore, world: Marketplace, clock: _Clock
) -> Result:
    def rewrite(keys: list[bytes]) -> None:
        bare.write((key, value or b"new") for key, value in zip(keys, bare.get(keys), strict=True))

    states, means = _states(plan, ("events",)), []
    for _ in range(ROUNDS):
        batches = [world.events(BATCH_EVENTS, clock() - 200, clock()) for _ in range(20)]
        keys = [_store_keys(states, {name: batch[name] for name in ("user", "item")}) for batch in batches]
        means.append(
            np.mean(
                [_latencies(partial(online.ingest, "events"), batches), _latencies(rewrite, keys)], axis=1
            )
        )
    peer = "The same keys read and written back bare, with no sync"
    return Result(f"Ingest of {BATCH_EVENTS:,} events", peer, *zip(*means, strict=True), target=2)


@contextmanager
def _ingest_elsewhere(folder: Path, scale: float, clock: _Clock, batch_events: int) -> Iterator[c_double]:
    """Gives the events a second that the other process managed, which is known once it has stopped."""
    context = multiprocessing.get_context("spawn")
    started, stop, rate = context.Event(), context.Event(), context.RawValue(c_double)
    process = context.Process(
        target=_keep_ingesting, args=(folder, scale, clock, batch_events, started, stop, rate)
    )
    process.start()
    try:
        assert started.wait(300), "the ingesting process did not start"
        yield rate
    finally:
        stop.set()
        process.join()
    assert process.exitcode == 0


def _keep_ingesting(
    folder: Path, scale: float, clock: _Clock, batch_events: int, started: Event, stop: Event, rate: c_double
) -> None:
    world, due, starts = Marketplace.of_scale(scale), time.monotonic(), []
    with skewless.Online(skewless.load(folder), folder / "state", clock=clock) as online:
        while not stop.wait(max(due - time.monotonic(), 0)):
            starts.append(time.monotonic())
            due = starts[-1] + batch_events / EVENTS_PER_SECOND
            online.ingest("events", world.events(batch_events, clock() - 200, clock()))
            started.set()
        rate.value = batch_events * len(starts) / (max(due, time.monotonic()) - starts[0])
