"""The project and the history that a stored set is written from. Times are in minutes from `START_MS`."""

import yaml

from skewless.pipelines.aggregation.aggregates.registry import AGGREGATES
from tests.support.aggregate_manual import feature_text

START_MS, MINUTE_MS = 1_740_787_200_000, 60_000
LOADED_UNTIL, STREAMED_UNTIL, SERVED_UNTIL, END = 60, 140, 180, 240
FORGOTTEN_USER = {"user": "gone", "city": "Oslo"}

_TIME = {"column": "t", "unit": "ms"}
_WHO = {"request_id": "string", "user": "string", "ad": "int64"}


def ms(minute: float) -> int:
    return START_MS + int(minute * MINUTE_MS)


def definitions() -> dict:
    """Scene `every` has each aggregate, and `feed` each kind of log record."""
    windows = {"windows": ["1h", "all"]}
    every = {f"of_{name}": yaml.safe_load(feature_text(one)) | windows for name, one in AGGREGATES.items()}
    every["by_item"] = {"agg": "sum", "of": "price", "by": "item", **windows}
    every["exact"] = {"agg": "mean", "of": "price", "step": "exact", **windows}
    values = {"item": "string", "price": "float64", "vector": "list<float64>"}
    ads = {"ad": "int64", "kind": "string", "bid": "float64", "tags": "list<string>", "is_off": "bool"}
    lookups = {f"ad_{column}": {"column": column} for column in ("kind", "bid", "tags")}
    inputs = {"request": {"user": "string"}, "candidate": {"ad": "int64"}}
    return {
        "sources": {
            "shows": {
                "kind": "events",
                "topic": "shows",
                "time": _TIME,
                "columns": _WHO,
                "max_bad_rows": 0.5,
            },
            "clicks": {
                "kind": "events",
                "topic": "clicks",
                "time": _TIME,
                "arrival": {"column": "got", "unit": "ms"},
                "id": "id",
                "columns": {"id": "int64", **_WHO, **values},
            },
            "ads": {"kind": "table", "time": _TIME, "deleted": "is_off", "columns": ads},
            "users": {"kind": "table", "columns": {"user": "string", "city": "string"}},
        },
        "groups": {
            "activity": {"source": "clicks", "key": ["user"], "features": every},
            "exposure": {
                "source": "shows",
                "key": ["ad"],
                "features": {"shown": {"agg": "count", **windows}},
            },
            "profile": {"source": "ads", "key": ["ad"], "ttl": "30d", "features": lookups},
            "home": {"source": "users", "key": ["user"], "features": {"user_city": {"column": "city"}}},
        },
        "fitted": {
            "kinds": {"fit": "vocabulary", "source": "ads", "of": "kind"},
            "edges": {"fit": "quantiles", "source": "ads", "of": "bid", "buckets": 2},
            "bids": {"fit": "scale", "source": "ads", "of": "bid"},
        },
        "features": {
            "kind_id": "vocabulary(ad_kind, kinds)",
            "band": "bucketize(ad_bid, edges)",
            "bid_z": "zscore(ad_bid, bids.mean, bids.stddev)",
            "bid_rank": "request_rank(ad_bid)",
            "city_id": "hash(cross(user_city, ad_kind), 1000)",
        },
        "scenes": {
            "feed": {
                **inputs,
                "features": ["of_count_1h", "shown_1h", "kind_id", "band", "bid_z", "bid_rank", "city_id"],
                "win": {"paid": "float64"},
                "impressions": {"source": "shows", "within": "5m"},
                "labels": {"clicked": {"source": "clicks", "within": "30m"}},
                "audit": 0.5,
                "model": "model.onnx",
            },
            "every": {
                **inputs,
                "features": [*(f"{name}_{w}" for name in every for w in windows["windows"]), *lookups],
                "audit": 0,
            },
        },
    }


def requests() -> list[dict]:
    """Each has the ads 1, 2 and 3, and the first two win."""
    minutes = range(0, END, 10)
    return [
        {"request_id": f"r{minute}", "user": f"u{minute // 10 % 2}", "t": ms(minute)} for minute in minutes
    ]


def history() -> dict[str, list[dict]]:
    shows = [{**one, "ad": ad, "t": one["t"] + 1000} for one in requests() for ad in (1, 2)]
    clicks = [
        {
            **show,
            "id": number,
            "t": show["t"] + 2 * MINUTE_MS,
            # One in five is stamped later than it arrives.
            "got": show["t"] + (1 if number % 5 == 0 else 3) * MINUTE_MS,
            "item": "abcé"[number % 4],
            "price": (0.1, 2.5, 1e17, None, -7.25, 1e-30, 4.0)[number % 7],
            "vector": [number, 0.5][: number % 3],
        }
        for number, show in enumerate(shows)
        if number % 3
    ]
    ad = {"kind": "toys", "tags": ["new", ""], "is_off": False}
    ads = [
        *({**ad, "ad": number, "bid": number + 0.5, "t": ms(0)} for number in (1, 2, 3)),
        {**ad, "ad": 2, "kind": "books", "bid": 9.0, "tags": None, "t": ms(95)},
        {**ad, "ad": 3, "bid": None, "is_off": True, "t": ms(125)},
        {**ad, "ad": 1, "bid": 0.25, "t": ms(205)},
    ]
    return {"shows": shows, "clicks": clicks, "ads": ads, "users": [{"user": "u0", "city": "Lima"}]}


def arriving(rows: list[dict], start: float, stop: float) -> list[dict]:
    """Those that a request at `stop` sees, and one at `start` does not."""
    return [row for row in rows if "t" in row and ms(start) < row.get("got", row["t"]) <= ms(stop)]
