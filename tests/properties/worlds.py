"""Seeded, awkward data: late, future-stamped, repeated and tied rows of nulls and extreme values."""

import os
from random import Random

from skewless.pipelines.columns.datatypes import BOOL, FLOAT64, INT64, STRING, TIMESTAMP, DataType, list_of

START_MS = 1_700_000_000_000
SPAN_MS = 400

SCALARS = {"flag": BOOL, "whole": INT64, "real": FLOAT64, "moment": TIMESTAMP, "text": STRING}
VALUE_COLUMNS = SCALARS | {f"{name}s": list_of(type) for name, type in SCALARS.items()}
KEYS = ["hot"] * 5 + ["warm", "warm", "", None]

_PLAIN = {
    BOOL: [False, True],
    INT64: [0, 1, 1, 2, 3, -7, 40],
    FLOAT64: [0.0, -0.0, 0.1, 0.2, 0.3, 1.0, -2.5],
    TIMESTAMP: ["2023-11-14T22:13:20Z", "2023-11-14T22:13:20.001Z", "2001-02-03T04:05:06Z"],
    STRING: ["", "a", "a\0", "ab", "9", "10", "é", "Ａ", "😀", "a text of more than thirty-two bytes"],
}
_EXTREME = {
    INT64: [2**63 - 1, -(2**63), 2**62, 2**53 + 1, -(2**53) - 1, 2**32 + 5],
    FLOAT64: [1.7e308, -1.7e308, 1e154, 1e40, -1e40, 1e16, 1e16 + 2, 1e-200, 2.3e-308, 5e-324],
}


def seeds(count: int) -> range:
    """Set `SKEWLESS_TEST_SEEDS=10` to search ten times as far."""
    return range(count * int(os.environ.get("SKEWLESS_TEST_SEEDS", "1")))


def value(rng: Random, type: DataType, extremes: float):
    """`extremes` is the share of numbers that lie at the edge of their type."""
    if rng.random() < 0.12:
        return None
    if type.kind == "list":
        return [value(rng, type.element, extremes) for _ in range(rng.choice([0, 1, 2, 2, 4]))]
    if type in _EXTREME and rng.random() < extremes:
        return rng.choice(_EXTREME[type])
    if type in _EXTREME and rng.random() < 0.3:
        return rng.gauss(0, 1000) if type == FLOAT64 else rng.randrange(-1000, 1000)
    return rng.choice(_PLAIN[type])


def instant_ms(rng: Random) -> int:
    """Half of all times fall on a coarse grid, so that ties and window edges are common."""
    return START_MS + rng.randrange(0, SPAN_MS, rng.choice([1, 20]))


def source(kind: str = "events", **settings) -> dict:
    columns = {"e": "int64", "k": "string"} | {name: str(type) for name, type in VALUE_COLUMNS.items()}
    times = {"time": {"column": "t", "unit": "ms"}, "arrival": {"column": "got", "unit": "ms"}}
    return {"kind": kind, "columns": columns, **times, **settings}


def event_source(rng: Random) -> dict:
    return source(**rng.choice([{}, {"id": "e"}, {"id": "e", "dedupe_for": "60ms"}, {"id": ["e", "flag"]}]))


def rows(rng: Random, count: int, extremes: float) -> list[dict]:
    """Rows of `source`, in no order.

    Rows that share an id and an arrival are equal. If they differed, the first to be ingested would win.
    """
    by_delivery = {}
    for _ in range(count):
        time_ms = instant_ms(rng)
        lateness_ms = rng.choice([0, 0, 0, 20, rng.randrange(200), -rng.randrange(100)])
        row = {
            "e": rng.randrange(2 * count),
            "k": rng.choice(KEYS),
            "t": time_ms,
            "got": time_ms + lateness_ms,
        }
        row |= {name: value(rng, type, extremes) for name, type in VALUE_COLUMNS.items()}
        by_delivery[row["e"], row["got"]] = row if rng.random() < 0.9 else row | {"e": None}
    originals = list(by_delivery.values())
    repeats = []
    for row in rng.choices(originals, k=count // 5):
        repeat = row | {"got": row["got"] + rng.choice([0, 1, 59, 60, 150])}
        repeats.append(by_delivery.setdefault((row["e"], repeat["got"]), repeat))
    return rng.sample(originals + repeats, len(originals) + len(repeats))


def requests(rng: Random, count: int) -> list[dict]:
    """Each has the request column `user` and the candidate column `k`. Some come long after every event."""
    made = []
    for number in range(count):
        time_ms = instant_ms(rng) + rng.choice([0, 0, 0, 1, 100, SPAN_MS])
        request = {"request_id": f"r{number}", "request_time": time_ms, "user": rng.choice(KEYS)}
        made += [request | {"k": key} for key in rng.choices([*KEYS, "unknown"], k=rng.randint(1, 3))]
    return rng.sample(made, len(made))
