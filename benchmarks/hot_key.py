"""A key with a million events in its window, against one with a thousand."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa

import skewless
from benchmarks.harness import KEYED_EVENTS, Contest, load_project, scaled
from benchmarks.marketplace import DAY_MS, NOW_MS

_FEATURES = {
    "count": {"agg": "count"},
    "sum": {"agg": "sum", "of": "v"},
    "max": {"agg": "max", "of": "v"},
    "recent": {"agg": "last_k", "of": "v", "k": 50},
}
DEFINITIONS = {
    "sources": {"events": KEYED_EVENTS},
    "groups": {
        "g": {
            "source": "events",
            "key": ["k"],
            "features": {name: spec | {"windows": ["7d"]} for name, spec in _FEATURES.items()},
        }
    },
    "scenes": {"s": {"request": {"k": "int64"}, "features": [f"{name}_7d" for name in _FEATURES]}},
}


def contests(folder: Path, scale: float) -> Iterator[Contest]:
    rng, sizes, repeats = np.random.default_rng(0), (scaled(1_000_000, scale), 1000), scaled(1000, scale)
    values = [rng.lognormal(3, 1, size).round(2) for size in sizes]
    # A clock that runs backwards makes every request miss the cache of finished rows.
    ticks = count(NOW_MS + 10**6, -1)
    plan, state = load_project(folder, DEFINITIONS), folder / "state"
    with skewless.Online(plan, state, clock=lambda: NOW_MS) as online:
        for key, column in enumerate(values):
            times = np.linspace(NOW_MS - 6 * DAY_MS, NOW_MS - 1, len(column), dtype=np.int64)
            online.ingest("events", pa.table({"k": np.full(len(column), key), "t": times, "v": column}))

    def check(*answers: skewless.Served) -> None:
        for served, column in zip(answers, values, strict=True):
            expected = [len(column), math.fsum(column), column.max(), column[:-51:-1].tolist()]
            assert list(served.to_arrow().to_pylist()[0].values()) == expected

    with skewless.Online(plan, state, clock=ticks.__next__) as online:
        yield Contest(
            f"Count, sum, max and last 50 over 7d, of a key with {sizes[0]:,} events",
            partial(_request, online, 0, repeats),
            {f"A key with {sizes[1]:,} events": partial(_request, online, 1, repeats)},
            check,
            tasks_per_run=repeats,
            target=1.5,
        )


def _request(online: skewless.Online, key: int, repeats: int) -> skewless.Served:
    for _ in range(repeats):
        served = online.request("s", {"k": key}, request_id="r")
    return served
