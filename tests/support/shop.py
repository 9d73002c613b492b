"""Four days of a small shop, with all that makes a job hard to split.

It has a hot key, a global group, a chained and a list key, late and repeated events, an operator across
candidates, and labels that cross midnight.
"""

import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from tests.support.cli import run

HOUR_MS = 3_600_000
DAYS = ["2025-03-01", "2025-03-02", "2025-03-03", "2025-03-04"]
START_MS = 1_740_787_200_000
UNTIL = "2025-03-05T01:00:00Z"

_TIME = {"column": "t", "unit": "ms"}
_WHO = {"request_id": "string", "user": "string", "item": "int64"}
DEFINITIONS = {
    "sources": {
        "shows": {"kind": "events", "path": "data/shows", "time": _TIME, "columns": _WHO},
        "clicks": {
            "kind": "events",
            "path": "data/clicks",
            "time": _TIME,
            "arrival": {"column": "got", "unit": "ms"},
            "id": "id",
            "columns": {"id": "int64", **_WHO, "dwell": "float64"},
        },
        "items": {
            "kind": "table",
            "path": "data/items",
            "time": _TIME,
            "columns": {"item": "int64", "seller": "string", "price": "float64"},
        },
    },
    "groups": {
        "user": {
            "source": "clicks",
            "key": ["user"],
            "features": {
                "dwell": {"agg": "sum", "of": "dwell", "windows": ["6h", "all"]},
                "recent": {"agg": "last_k", "of": "item", "k": 3, "windows": ["1d"]},
            },
        },
        "site": {"source": "shows", "key": [], "features": {"shown": {"agg": "count", "windows": ["12h"]}}},
        "item": {
            "source": "items",
            "key": ["item"],
            "features": {"price": {"column": "price"}, "seller": {"column": "seller"}},
        },
        "stock": {"source": "items", "key": ["seller"], "features": {"newest": {"column": "item"}}},
        "history": {
            "source": "items",
            "key": {"item": "recent_1d"},
            "features": {"recent_prices": {"column": "price"}},
        },
    },
    "features": {"price_rank": "request_rank(price)"},
    "scenes": {
        "s": {
            "request": {"user": "string"},
            "candidate": {"item": "int64"},
            "features": ["dwell_6h", "dwell_all", "shown_12h", "newest", "recent_prices", "price_rank"],
            "impressions": {"source": "shows", "within": "1h"},
            "labels": {
                "clicked": {"source": "clicks", "within": "5h"},
                "returned": {"source": "clicks", "after": "clicked", "within": "9h", "match": ["user"]},
            },
            "audit": 0.5,
        }
    },
}


def write_shop(folder: Path, **definitions: object) -> Path:
    """The project, its data and `rows`, in small row groups. `definitions` are further sections."""
    rng, tables = random.Random(0), {"shows": [], "clicks": [], "items": [], "rows": []}
    for request in range(150):
        time_ms, user = START_MS + rng.randrange(96 * HOUR_MS), rng.choice(["hot", f"u{rng.randrange(20)}"])
        for item in rng.sample(range(12), 3):
            who = {"request_id": f"r{request}", "user": user, "item": item}
            tables["rows"].append({**who, "request_time": time_ms, "note": f"é{item}"})
            for delay_ms in rng.choice([[1], [1], [HOUR_MS // 2], [5, 30 * HOUR_MS]]):
                tables["shows"].append({**who, "t": time_ms + delay_ms})
            click = {"id": rng.randrange(300), **who, "dwell": rng.choice([0.1, 0.7, 1e17, None])}
            click["t"] = time_ms + rng.randrange(6 * HOUR_MS)
            tables["clicks"].append(click | {"got": click["t"] + rng.choice([0, 0, 20 * HOUR_MS])})
    for _ in range(60):
        row = {"item": rng.randrange(11), "seller": f"s{rng.randrange(3)}", "price": rng.random()}
        tables["items"].append(row | {"t": START_MS + rng.randrange(-24 * HOUR_MS, 96 * HOUR_MS)})
    for name, rows in tables.items():
        table = pa.Table.from_pylist(rows).sort_by("request_time" if name == "rows" else "t")
        (folder / "data" / name).mkdir(parents=True)
        for number, half in enumerate([table[: len(table) // 2], table[len(table) // 2 :]]):
            pq.write_table(half, folder / "data" / name / f"{number}.parquet", row_group_size=40)
    (folder / "skewless.yaml").write_text(yaml.safe_dump(DEFINITIONS | definitions, sort_keys=False))
    return folder


def served_shop(folder: Path) -> Path:
    """With `state`, from a replay of its rows."""
    write_shop(folder)
    run("replay", folder, "--scene", "s", "--rows", folder / "data/rows", "--state", folder / "state")
    return folder


def backfill_command(shop: Path, out: object, *more: object) -> list[object]:
    return ["backfill", shop, "--scene", "s", "--rows", shop / "data/rows", "--out", out, *more]


def samples_command(shop: Path, out: object, *more: object) -> list[object]:
    return ["samples", shop, "--scene", "s", "--until", UNTIL, "--out", out, *more]


def rows_in(table: pa.Table | Path) -> list[str]:
    """The rows, bit for bit, in an order of their own."""
    table = pq.read_table(table, partitioning=None) if isinstance(table, Path) else table
    return sorted(map(repr, table.to_pylist()))
