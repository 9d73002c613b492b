"""The simulated project, and the messages on their way to it. Every row has a serial number, `n`."""

import copy
import functools
import itertools
import tempfile
from pathlib import Path
from random import Random

from skewless.feature_defs.plan.records import Plan
from tests.support.projects import write_project

MINUTE_MS, HOUR_MS, DAY_MS = 60_000, 3_600_000, 86_400_000
START_MS = 1_700_000_000_000
USERS, ITEMS = ["u", "v"], [1, 2, 3]
SCENE = "feed"

JOIN = {
    "request": {"user": "string"},
    "candidate": {"item": "int64"},
    "impressions": {"source": "shows", "within": 10 * MINUTE_MS, "early": 0},
    "labels": {"clicked": {"source": "clicks", "within": 20 * MINUTE_MS, "early": 0}},
}
"""The scene, as the reference join takes it."""


def _source(kind: str, **columns: str) -> dict:
    return {"kind": kind, "time": {"column": "t", "unit": "ms"}, "columns": {"n": "int64", **columns}}


def _group(source: str, key: str, **features: dict) -> dict:
    return {"source": source, "key": [key], "features": features}


# Clicks count once by their id, shows by their offset in a topic, and an item's latest row wins.
# Refunds come only from a file, which is restated.
_DEFINITIONS = {
    "sources": {
        "clicks": _source("events", request_id="string", user="string", item="int64") | {"id": "n"},
        "shows": _source("events", request_id="string", item="int64"),
        "items": _source("table", item="int64", category="int64"),
        "refunds": _source("events", item="int64") | {"id": "n"},
    },
    "groups": {
        "by_user": _group("clicks", "user", clicked={"agg": "sum", "of": "n", "windows": ["1h", "1d"]}),
        "by_item": _group("shows", "item", shows={"agg": "count", "windows": ["all"]}),
        "refunded": _group("refunds", "item", refunds={"agg": "sum", "of": "n", "windows": ["all"]}),
        "profile": _group("items", "item", category={"column": "category"}, version={"column": "n"}),
    },
    "features": {"rate": "clicked_1h / (shows_all + 1)"},
    "scenes": {
        SCENE: {
            "request": JOIN["request"],
            "candidate": JOIN["candidate"],
            "features": ["clicked_1d", "shows_all", "version", "rate", "refunds_all"],
            "impressions": {"source": "shows", "within": "10m"},
            "labels": {"clicked": {"source": "clicks", "within": "20m"}},
            "audit": 0.2,
        }
    },
}


@functools.cache
def plans() -> tuple[Plan, Plan]:
    """The second adds a state to build and a second level of reads, and serves while the store is down."""
    later = copy.deepcopy(_DEFINITIONS)
    peers = _group("clicks", "item", peer_clicks={"agg": "count", "windows": ["1d"]})
    later["groups"]["by_category"] = peers | {"key": {"item": "category"}}
    later["scenes"][SCENE]["features"].append("peer_clicks_1d")
    later["scenes"][SCENE]["when_unavailable"] = "empty"
    with tempfile.TemporaryDirectory() as folder:
        return write_project(Path(folder), _DEFINITIONS), write_project(Path(folder), later)


class Traffic:
    """`rows` has all that has happened, by source. The shows, in that order, are also a topic."""

    def __init__(self, rng: Random, count) -> None:
        self._rng, self._count = rng, count
        self._serials = itertools.count(1)
        self.rows: dict[str, list[dict]] = {"clicks": [], "shows": [], "items": []}
        self._delivered: dict[str, set[int]] = {source: set() for source in self.rows}
        self.refunds: list[list[dict]] = [[]]  # Each version of their file.
        self.now_ms = START_MS

    def advance(self) -> None:
        rng = self._rng
        self.now_ms += rng.choice([0, 1, 500, MINUTE_MS, 10 * MINUTE_MS])
        time_ms = self.now_ms + rng.choice([0, -1, -1000, -HOUR_MS, -2 * HOUR_MS, MINUTE_MS])
        item = rng.choice(ITEMS)
        match rng.choice(list(self.rows)):
            case "items":
                self._add("items", time_ms, item=item, category=rng.choice(ITEMS))
            case "clicks":
                self._add("clicks", time_ms, request_id=None, user=rng.choice(USERS), item=item)
            case "shows":
                self._add("shows", time_ms, request_id="unknown", item=item)

    def show(self, request_id: str, user: str, item: int, request_ms: int) -> None:
        """Mostly once and in time, and then perhaps a click."""
        rng = self._rng
        for _ in range(rng.choice([1, 1, 1, 2])):
            time_ms = request_ms + rng.choice([0, 5, 5, 900, 900, MINUTE_MS, -1, 10 * MINUTE_MS])
            self._add("shows", time_ms, request_id=request_id, item=item)
        if rng.random() < 0.4:
            time_ms += rng.choice([0, MINUTE_MS, 20 * MINUTE_MS])
            self._add("clicks", time_ms, request_id=request_id, user=user, item=item)

    def deliver(self, source: str) -> list[dict]:
        """Some rows in any order, with repeats of earlier ones."""
        rng, delivered = self._rng, self._delivered[source]
        fresh = [row for row in self.rows[source] if row["n"] not in delivered]
        rows = rng.sample(fresh, min(len(fresh), rng.randint(1, 4)))
        if rows and rows[0]["n"] < max(delivered, default=0):
            self._count("message reordered")
        if delivered and rng.random() < 0.5:
            rows += rng.choices([row for row in self.rows[source] if row["n"] in delivered], k=2)
            self._count("message repeated")
        delivered.update(row["n"] for row in rows)
        return rows

    def history(self, source: str) -> list[dict]:
        """What a bulk load finds in the files: some of what has come live, and some of what is yet to."""
        return [row for row in self.rows[source] if self._rng.random() < 0.5]

    def restate(self) -> list[dict]:
        """The next version of the refunds' file, which has lost some rows and gained others."""
        rng = self._rng
        kept = [row for row in self.refunds[-1][-5:] if rng.random() < 0.5]
        added = [{"n": next(self._serials), "t": START_MS - 1, "item": rng.choice(ITEMS)} for _ in range(2)]
        self.refunds.append(kept + added)
        return self.refunds[-1]

    def bad_row(self) -> dict:
        return {"n": next(self._serials), "t": "not a time"}

    def _add(self, source: str, time_ms: int, **values: object) -> None:
        self.rows[source].append({"n": next(self._serials), "t": time_ms, **values})
