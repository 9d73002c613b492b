"""Ten times the events, requests, features or candidates, against Skewless itself at the smaller size."""

import threading
import time
import tracemalloc
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa

import skewless
from benchmarks import backfill, marketplace
from benchmarks.harness import Contest, Result, load_project, scaled
from benchmarks.marketplace import NOW_MS, Marketplace

_SMALL = "A tenth of them"


def contests(folder: Path, scale: float) -> Iterator[Contest | Result]:
    small = {"events": scaled(1_000_000, scale), "requests": scaled(250_000, scale), "features": 12}
    for size, count in small.items():
        sizes = [small | {size: 10 * count}, small]
        task = f"Backfill with {10 * count:,} {size}"
        ours, peer = (_backfill_of(folder, scale, **given) for given in sizes)
        yield Contest(task, ours, {_SMALL: peer}, _check_counts, target=12)
        del ours, peer
        with get_context("spawn").Pool(1, maxtasksperchild=1) as fresh:
            peaks = [(fresh.apply(_peak_bytes, (folder, scale), given),) for given in sizes]
        yield Result("Its peak memory, input aside", _SMALL, *peaks, target=10, in_bytes=True)
    world = Marketplace.of_scale(scale / 10)
    with skewless.Online(
        load_project(folder, marketplace.DEFINITIONS), folder / "state", clock=lambda: NOW_MS
    ) as online:
        for source, rows in world.history(scaled(200_000, scale)).items():
            online.ingest(source, rows)
        slates = world.popular_items(2000 * scaled(100, scale)).reshape(-1, 2000)
        ours, peer = (partial(_request_each, online, slates[:, :count].copy()) for count in (2000, 200))
        yield Contest(
            "A request with 2,000 candidates", ours, {_SMALL: peer}, _check_start, len(slates), target=12
        )
        peaks = [(_traced_bytes(online, slates[:1, :count].copy()),) for count in (2000, 200)]
        yield Result("Its peak of allocated memory", _SMALL, *peaks, target=10, in_bytes=True)


def _backfill_of(
    folder: Path, scale: float, events: int, requests: int, features: int
) -> Callable[[], pa.Table]:
    """More features are more windows. The first twelve are always those of the backfill benchmark."""
    definitions = deepcopy(backfill.DEFINITIONS)
    windows = [*backfill.WINDOWS_MS, *(f"{hours}h" for hours in range(5, 168, 6))][: features // 4]
    for feature in definitions["groups"]["g"]["features"].values():
        feature["windows"] = windows
    definitions["scenes"]["s"]["features"] = [f"{name}_{w}" for w in windows for name in backfill.FUNCTIONS]
    history, rows = backfill.history(np.random.default_rng(0), events, requests, scaled(100_000, scale))
    return partial(
        skewless.backfill, load_project(folder, definitions), "s", rows, sources={"events": history}
    )


def _peak_bytes(folder: Path, scale: float, **sizes: int) -> int:
    """The growth of resident memory in a fresh process, sampled every millisecond."""
    _backfill_of(folder, scale, events=1000, requests=100, features=12)()
    run = threading.Thread(target=_backfill_of(folder, scale, **sizes))
    before = peak = _resident_bytes()
    run.start()
    while run.is_alive():
        peak = max(peak, _resident_bytes())
        time.sleep(0.001)
    return max(peak - before, 1)


def _traced_bytes(online: skewless.Online, slates: np.ndarray) -> int:
    """One request is too small to show in resident memory. NumPy's and Numba's arrays are traced."""
    online.flush()
    tracemalloc.start()
    _request_each(online, slates)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def _resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def _check_counts(*tables: pa.Table) -> None:
    """The inputs differ, so each is checked against itself. The backfill benchmark checks values."""
    for table in tables:
        hour, day = table["count_1h"].to_numpy(), table["count_1d"].to_numpy()
        assert day.any() and (hour <= day).all()


def _request_each(online: skewless.Online, slates: np.ndarray) -> np.ndarray:
    for user, items in enumerate(slates):
        dense = online.request("s", {"user": user, "device": "ios"}, {"item": items}, request_id="r").dense
    return dense


def _check_start(many: np.ndarray, few: np.ndarray) -> None:
    np.testing.assert_array_equal(many[: len(few)], few)
