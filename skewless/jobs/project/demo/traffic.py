"""A seeded simulation of a feed: many candidates, few winners, fewer shown, and clicks that come later."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.random import Generator
from numpy.typing import NDArray

from skewless.pipelines.jit import Ints

CANDIDATES = 100
WINNERS = 10
_ITEMS = 1_500
_USERS = 400
_BURSTS = 6
_START_MS = 1_740_819_600_000  # 2025-03-01 09:00 UTC
_SPAN_MS = 4 * 3_600_000
_CATEGORIES = np.array(["audio", "beauty", "books", "garden", "kitchen", "shoes", "sports", "toys"])
_DEVICES = np.array(["android", "ios", "web"])

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class _Inventory:
    popularity: Floats
    category: Ints
    quality: Floats


@dataclass(frozen=True)
class _RankedRequests:
    """`ranked` holds each request's candidates, best first, and `appeal` how much its user likes each."""

    time_ms: Ints
    user: Ints
    ranked: Ints
    appeal: Floats


def simulate(requests: int, seed: int) -> dict[str, pa.Table]:
    """The tables `items`, `requests`, `shows` and `clicks`."""
    random = np.random.default_rng(seed)
    catalog = _Inventory(
        _zipf(_ITEMS), random.integers(len(_CATEGORIES), size=_ITEMS), random.normal(size=_ITEMS)
    )
    asked = _rank(random, catalog, requests)
    shows, clicks = _browse(random, catalog, asked)
    return {
        "items": _items(random, catalog),
        "requests": _rows(random, asked),
        "shows": shows,
        "clicks": clicks,
    }


def _rank(random: Generator, catalog: _Inventory, count: int) -> _RankedRequests:
    in_burst = random.choice(random.uniform(0, _SPAN_MS, _BURSTS), count) + random.exponential(90_000, count)
    elapsed_ms = np.where(random.random(count) < 0.4, in_burst, random.uniform(0, _SPAN_MS, count))
    user = random.choice(_USERS, count, p=_zipf(_USERS))
    # Weighted sampling without replacement: take the smallest exponential draws, each over its weight.
    draws = random.standard_exponential((count, _ITEMS), np.float32) / catalog.popularity.astype(np.float32)
    candidates = np.sort(np.argpartition(draws, CANDIDATES)[:, :CANDIDATES])
    favourite = random.integers(len(_CATEGORIES), size=_USERS)[user, None]
    appeal = catalog.quality[candidates] + 1.5 * (catalog.category[candidates] == favourite)
    best_first = np.argsort(random.normal(size=appeal.shape) - appeal)
    return _RankedRequests(
        _START_MS + np.sort(elapsed_ms).astype(np.int64),
        user,
        np.take_along_axis(candidates, best_first, 1),
        np.take_along_axis(appeal, best_first, 1),
    )


def _rows(random: Generator, asked: _RankedRequests) -> pa.Table:
    request = np.arange(len(asked.user)).repeat(CANDIDATES)
    places = random.permuted(np.tile(np.arange(CANDIDATES), (len(asked.user), 1)), axis=1).ravel()
    columns = {
        "request_id": _names("r", request),
        "request_time": _times(asked.time_ms[request]),
        "user_id": asked.user[request],
        "device": _DEVICES[asked.user[request] % len(_DEVICES)],
        "item_id": asked.ranked[request, places],
        "won": places < WINNERS,
    }
    return pa.table(columns)


def _browse(random: Generator, catalog: _Inventory, asked: _RankedRequests) -> tuple[pa.Table, pa.Table]:
    """Each user scrolls part of the way down the winners, and clicks a few."""
    count = len(asked.user)
    scrolled_ms = random.exponential(6_000, (count, WINNERS)).cumsum(axis=1).astype(np.int64)
    request, place = np.nonzero(np.arange(WINNERS) <= random.geometric(0.2, (count, 1)))
    item, shown_ms = asked.ranked[request, place], asked.time_ms[request] + 200 + scrolled_ms[request, place]
    who = {"request_id": _names("r", request), "user_id": asked.user[request], "item_id": item}
    shows = {
        "event_id": np.arange(len(item)),
        **who,
        "position": place + 1,
        "shown_at": _times(shown_ms),
        "received_at": _times(shown_ms + _delays_ms(random, 500, len(item))),
    }
    clicked_ms = shown_ms + _delays_ms(random, 15_000, len(item))
    clicks = {
        **who,
        "category": _CATEGORIES[catalog.category[item]],
        "dwell_s": random.lognormal(3, 1, len(item)).round(1),
        "clicked_at": _times(clicked_ms),
        "received_at": _times(clicked_ms + _delays_ms(random, 2_000, len(item))),
    }
    clicked = random.logistic(size=len(item)) < asked.appeal[request, place] - 0.2 * place - 3.5
    return pa.table(shows), pa.table(clicks).filter(clicked)


def _items(random: Generator, catalog: _Inventory) -> pa.Table:
    """Every item as listed the day before, then price changes, most of them to popular items."""
    changed = random.choice(_ITEMS, _ITEMS, p=catalog.popularity)
    item = np.concatenate([np.arange(_ITEMS), changed])
    discount = np.concatenate([np.ones(_ITEMS), random.uniform(0.6, 1.1, _ITEMS)])
    changed_ms = np.sort(random.choice(_SPAN_MS, _ITEMS, replace=False))
    columns = {
        "item_id": item,
        "category": _CATEGORIES[catalog.category[item]],
        "brand": _names("brand-", random.integers(120, size=_ITEMS)[item]),
        "price": (random.lognormal(3.5, 1, _ITEMS)[item] * discount).round(2),
        "rating": np.clip(3.8 + 0.5 * catalog.quality[item], 1, 5).round(1),
        "updated_at": _times(_START_MS + np.concatenate([np.full(_ITEMS, -86_400_000), changed_ms])),
    }
    return pa.table(columns)


def _zipf(count: int) -> Floats:
    weights = 1 / np.arange(1, count + 1) ** 0.9
    return weights / weights.sum()


def _delays_ms(random: Generator, median_ms: int, count: int) -> Ints:
    return random.lognormal(np.log(median_ms), 1, count).astype(np.int64)


def _names(prefix: str, numbers: Ints) -> NDArray[Any]:
    return np.char.add(prefix, numbers.astype(str))


def _times(time_ms: Ints) -> pa.Array:
    return pa.array(time_ms, pa.timestamp("ms", "UTC"))
