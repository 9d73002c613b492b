"""A small scene with every kind of model input, and sample files that are made up for it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from skewless.feature_defs.plan.records import Plan
from skewless.offline.io.writers.files import write_table
from skewless.offline.samples.table import described
from tests.support.projects import write_project

START_MS = 1_700_000_000_000
FEATURES = {
    "price_bucket": "bucketize(price, [10, 50])",
    "is_cheap": "price < 10",
    "user_hash": "hash(user, 97)",
    "clicked_ids": "hash(user_items_1d, 101)",
}
LISTED = (
    *("price_bucket", "price", "title", "clicked_ids"),
    *("item_clicks_1d", "user_hash", "is_cheap", "user_dwells_1d"),
)


def definitions(features: dict | None = None, listed: Sequence[str] = LISTED, **scene: object) -> dict:
    event = {"request_id": "string", "user": "string", "item": "int64"}
    return {
        "sources": {
            "shows": {"kind": "events", "time": {"column": "ts", "unit": "ms"}, "columns": event},
            "clicks": {
                "kind": "events",
                "time": {"column": "ts", "unit": "ms"},
                "columns": {**event, "dwell": "float64"},
            },
            "items": {"kind": "table", "columns": {"item": "int64", "price": "float64", "title": "string"}},
        },
        "groups": {
            "item_profile": {
                "source": "items",
                "key": ["item"],
                "features": {"price": {"column": "price"}, "title": {"column": "title"}},
            },
            "item_response": {
                "source": "clicks",
                "key": ["item"],
                "features": {"item_clicks": {"agg": "count", "windows": ["1d"]}},
            },
            "user_history": {
                "source": "clicks",
                "key": ["user"],
                "features": {
                    "user": {
                        "agg": "last_k",
                        "of": {"items": "item", "dwells": "dwell"},
                        "k": 5,
                        "windows": ["1d"],
                    }
                },
            },
        },
        "features": FEATURES | (features or {}),
        "scenes": {
            "feed": {
                "request": {"user": "string"},
                "candidate": {"item": "int64"},
                "features": list(listed),
                "impressions": {"source": "shows", "within": "1m"},
                "labels": {"clicked": {"source": "clicks", "within": "1m"}},
                **scene,
            }
        },
    }


def traffic(requests: int = 40) -> dict[str, list[dict]]:
    """Each request shows three of ten items. Items 8 and 9 have no record, and some clicks no dwell time."""
    rng = np.random.default_rng(0)
    items = [{"item": item, "price": 0.1 + item * 9.7, "title": f"é{item}"} for item in range(8)]
    shows = [
        {"ts": START_MS + number * 1000, "request_id": f"r{number}", "user": f"u{number % 7}", "item": item}
        for number in range(requests)
        for item in rng.choice(10, 3, replace=False).tolist()
    ]
    clicks = [
        {**show, "ts": show["ts"] + 500, "dwell": None if rng.random() < 0.2 else rng.random()}
        for show in shows
        if rng.random() < 0.4
    ]
    return {"items": items, "shows": shows, "clicks": clicks}


def project(folder: Path, features: dict | None = None, **scene: object) -> Plan:
    return write_project(folder, definitions(features, **scene), traffic())


def numbered_samples(plan: Plan, numbers: range) -> pa.Table:
    """Sample n has item n, and every other value follows from n. Three in a row are one request."""
    requests = [n // 3 for n in numbers]
    columns = {
        "request_id": ([f"r{r}" for r in requests], pa.string()),
        "request_time": ([request_ms(n) for n in numbers], pa.timestamp("ms", "UTC")),
        "user": ([f"u{r}" for r in requests], pa.string()),
        "item": (numbers, pa.int64()),
        "price_bucket": ([n % 3 for n in numbers], pa.int64()),
        "price": ([n / 2 for n in numbers], pa.float64()),
        "title": ([f"t{n}" for n in numbers], pa.string()),
        "clicked_ids": ([[r % 101] * (r % 4) for r in requests], pa.list_(pa.int64())),
        "item_clicks_1d": (numbers, pa.int64()),
        "user_hash": ([r % 97 for r in requests], pa.int64()),
        "is_cheap": ([n < 20 for n in numbers], pa.bool_()),
        "user_dwells_1d": ([[r / 4] for r in requests], pa.list_(pa.float64())),
        "clicked": ([n % 2 for n in numbers], pa.int64()),
        "weight": ([1.0 + n % 5 for n in numbers], pa.float64()),
    }
    table = pa.table({name: pa.array(list(values), type) for name, (values, type) in columns.items()})
    return described(table, plan.scene("feed"), ["clicked"], {})


def with_verified(plan: Plan, numbers: range, verified, about: dict) -> pa.Table:
    """`verified` gives that column from a sample's number, and `about` goes into the metadata."""
    flags = pa.array([verified(n) for n in numbers], pa.bool_())
    samples = numbered_samples(plan, numbers).append_column("verified", flags)
    return described(samples, plan.scene("feed"), ["clicked"], about)


def request_ms(number: int) -> int:
    return START_MS + number // 3 * 1000


def write_numbered(plan: Plan, folder: Path, *parts: range, format: str = "parquet") -> Path:
    for numbers in parts:
        write_table(numbered_samples(plan, numbers), folder / f"{numbers.start:07d}.parquet", format)
    return folder


def numbers_in(batch) -> list[int]:
    """Which samples a batch holds, having checked that all the parts of each row belong together."""
    numbers = batch.dense[:, 1].astype(np.int64)
    requests, ids, dwells = numbers // 3, batch.lists["clicked_ids"], batch.lists["user_dwells_1d"]
    assert batch.dense.tolist() == np.c_[numbers / 2, numbers, numbers < 20].tolist()
    assert batch.sparse.tolist() == np.c_[numbers % 3, requests % 97].tolist()
    assert np.diff(ids.offsets).tolist() == (requests % 4).tolist()
    assert ids.values.tolist() == (requests % 101).repeat(requests % 4).tolist()
    assert dwells.values.tolist() == (requests / 4).tolist()
    assert batch.labels["clicked"].tolist() == (numbers % 2).tolist()
    assert batch.weight.tolist() == (1 + numbers % 5).tolist()
    return numbers.tolist()
