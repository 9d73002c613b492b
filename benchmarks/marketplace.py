"""A plan like those in production, and its data: 100 features of a user and a million items."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from benchmarks.harness import scaled

DAY_MS = 86_400_000
NOW_MS = 1_700_000_000_000
CANDIDATES = 200
WINDOWS = ["1h", "1d", "7d"]

_TIME = {"column": "t", "unit": "ms"}
_ITEM_NUMBERS = [f"item_x{number}" for number in range(30)]
_ITEM_IDS = ["category", "brand", "seller"]
_USER_NUMBERS = [f"user_x{number}" for number in range(20)]

_STORED = {
    "item": ("items", "item", {name: {"column": name} for name in ["price", *_ITEM_IDS, *_ITEM_NUMBERS]}),
    "user": ("users", "user", {name: {"column": name} for name in ["country", *_USER_NUMBERS]}),
    "item_activity": (
        "events",
        "item",
        {
            "item_shows": {"agg": "count", "windows": WINDOWS},
            "item_clicks": {"agg": "count", "of": "dwell", "windows": WINDOWS},
            "item_dwell": {"agg": "mean", "of": "dwell", "windows": WINDOWS},
            "item_longest": {"agg": "max", "of": "dwell", "windows": WINDOWS},
        },
    ),
    "user_activity": (
        "events",
        "user",
        {
            "user_shows": {"agg": "count", "windows": WINDOWS},
            "user_clicks": {"agg": "count", "of": "dwell", "windows": WINDOWS},
            "user_dwell": {"agg": "sum", "of": "dwell", "windows": WINDOWS},
            "user_items": {"agg": "last_k", "of": "item", "k": 50, "windows": ["30d"]},
        },
    ),
}
_DERIVED = {
    **{f"item_ctr_{w}": f"(item_clicks_{w} + 1) / (item_shows_{w} + 20)" for w in WINDOWS},
    **{f"user_ctr_{w}": f"(user_clicks_{w} + 1) / (user_shows_{w} + 20)" for w in WINDOWS},
    **{f"{name}_id": f"hash({name}, 1000003)" for name in ["item", *_ITEM_IDS]},
    **{f"{a}_x_{b}": f"hash(cross({a}, {b}), 1000003)" for a in ("device", "country") for b in _ITEM_IDS},
    "price_bucket": "bucketize(price, [5, 10, 20, 50, 100, 200])",
    "log_price": "log1p(price)",
    "seen_before": "contains(user_items_30d, item)",
    "user_item_ids": "hash(user_items_30d, 1000003)",
    "popularity": "bucketize(item_shows_7d, [1, 10, 100, 1000])",
    "affinity": "item_x0 * user_x0 + item_x1 * user_x1",
    "dwell_gap": "item_dwell_7d - user_dwell_7d / user_clicks_7d",
}
FEATURES = [
    f"{name}_{window}" if window else name
    for _, _, features in _STORED.values()
    for name, spec in features.items()
    for window in spec.get("windows", [""])
] + list(_DERIVED)

DEFINITIONS = {
    "sources": {
        "items": {
            "kind": "table",
            "columns": dict.fromkeys(["item", *_ITEM_IDS], "int64")
            | dict.fromkeys(["price", *_ITEM_NUMBERS], "float64"),
        },
        "users": {
            "kind": "table",
            "columns": {"user": "int64", "country": "string"} | dict.fromkeys(_USER_NUMBERS, "float64"),
        },
        "events": {
            "kind": "events",
            "time": _TIME,
            "columns": {"user": "int64", "item": "int64", "dwell": "float64"},
        },
    },
    "groups": {
        name: {"source": source, "key": [key], "features": features}
        for name, (source, key, features) in _STORED.items()
    },
    "features": _DERIVED,
    "scenes": {
        "s": {
            "request": {"user": "int64", "device": "string"},
            "candidate": {"item": "int64"},
            "features": FEATURES,
        }
    },
}


@dataclass
class Marketplace:
    """Items are drawn by Zipf's law with exponent 1, and users evenly."""

    item_count: int
    user_count: int
    rng: np.random.Generator

    @staticmethod
    def of_scale(scale: float) -> "Marketplace":
        return Marketplace(scaled(1_000_000, scale), scaled(20_000, scale), np.random.default_rng(0))

    def history(self, events: int) -> dict[str, pa.Table]:
        """Each source's rows. The events span the week up to `NOW_MS`."""
        week = self.events(events, NOW_MS - 7 * DAY_MS, NOW_MS)
        return {"items": self.items(), "users": self.users(), "events": week}

    def items(self) -> pa.Table:
        count, rng = self.item_count, self.rng
        ids = {name: rng.integers(5000, size=count) for name in _ITEM_IDS}
        numbers = {name: rng.normal(size=count) for name in _ITEM_NUMBERS}
        return pa.table(
            {"item": np.arange(count), "price": rng.lognormal(3, 1, count).round(2)} | ids | numbers
        )

    def users(self) -> pa.Table:
        count, rng = self.user_count, self.rng
        numbers = {name: rng.normal(size=count) for name in _USER_NUMBERS}
        return pa.table(
            {"user": np.arange(count), "country": rng.choice(["de", "jp", "us"], count)} | numbers
        )

    def events(self, count: int, start_ms: int, end_ms: int) -> pa.Table:
        """One in ten is a click, which has a `dwell`."""
        rng = self.rng
        dwell = pa.array(rng.lognormal(2, 1, count).round(1), mask=rng.random(count) > 0.1)
        keys = {"user": rng.integers(self.user_count, size=count), "item": self.popular_items(count)}
        return pa.table(keys | {"dwell": dwell, "t": np.sort(rng.integers(start_ms, end_ms, count))})

    def requests(self, count: int) -> list[tuple[int, list[int]]]:
        """Each a user and candidates that differ."""
        drawn = self.popular_items(count * 2 * CANDIDATES).reshape(count, -1).tolist()
        slates = [list(dict.fromkeys(items))[:CANDIDATES] for items in drawn]
        return list(zip(self.rng.integers(self.user_count, size=count).tolist(), slates, strict=True))

    def popular_items(self, count: int) -> np.ndarray:
        return self._shares.searchsorted(self.rng.random(count) * self._shares[-1])

    @cached_property
    def _shares(self) -> np.ndarray:
        return np.cumsum(1 / np.arange(1, self.item_count + 1))
