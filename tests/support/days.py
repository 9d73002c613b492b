"""Many days of a small feed, as files that can be laid out in several ways, restated and added to."""

import random
import shutil
from datetime import date, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq
import yaml

from tests.support.shop import HOUR_MS, START_MS

DAY_MS = 24 * HOUR_MS
LAYOUTS = ["dt/csv", "dt/parquet", "files/csv", "files/parquet", "one/csv", "one/parquet"]

_TIME = {"column": "t", "unit": "ms"}
_WHO = {"request_id": "string", "user": "string", "item": "int64"}


def day_of(number: int) -> str:
    return str(date(2025, 3, 1) + timedelta(number))


def days_from(first: int, last: int) -> list[str]:
    return ["--from", day_of(first), "--to", day_of(last)]


def definitions(labels: dict | None = None, **views: object) -> dict:
    """`views` are further keys of the source of the user's feature, whose window is two days."""

    def source(name, columns, **more):
        return {"kind": "events", "path": f"data/{name}", "time": _TIME, "columns": columns, **more}

    total = {"agg": "sum", "of": "seconds", "windows": ["2d"]}
    return {
        "sources": {
            "shows": source("shows", _WHO),
            "clicks": source("clicks", _WHO),
            "views": source("views", {"id": "int64", "user": "string", "seconds": "int64"}, **views),
            "items": source("items", {"item": "int64", "price": "int64"}, kind="table"),
        },
        "groups": {
            "user": {"source": "views", "key": ["user"], "stage": "impression", "features": {"seen": total}},
            "item": {
                "source": "items",
                "key": ["item"],
                "ttl": "1d",
                "features": {"price": {"column": "price"}},
            },
        },
        "scenes": {
            "s": {
                "request": {"user": "string"},
                "candidate": {"item": "int64"},
                "features": ["seen_2d", "price"],
                "impressions": {"source": "shows", "within": "1h"},
                "labels": labels or {"clicked": {"source": "clicks", "within": "3h"}},
            }
        },
    }


def traffic(days: int, seed: int = 0, *, awkward: bool = False) -> dict[str, list[dict]]:
    """Returns each source's rows, and the `rows` that were requested.

    If it is `awkward`, ids come back after any time, in chains of repeats too, and views arrive days late.
    """
    rng, found = random.Random(seed), {"shows": [], "clicks": [], "views": [], "items": [], "rows": []}
    for hour in range(days * 24):
        time_ms, user = START_MS + hour * HOUR_MS + rng.randrange(HOUR_MS - 9), f"u{rng.randrange(4)}"
        request = rng.randrange(hour + 1) if awkward and rng.random() < 0.05 else hour
        for item in rng.sample(range(4), 2):
            who = {"request_id": f"r{request}", "user": user, "item": item}
            found["rows"].append(who | {"t": time_ms, "note": f"n{hour}"})
            found["shows"].append(who | {"t": time_ms + 9})
            if awkward and rng.random() < 0.03:
                found["shows"].append(who | {"t": time_ms + rng.randrange(6 * DAY_MS)})
            if rng.random() < 0.6:
                found["clicks"].append(who | {"t": time_ms + rng.randrange(4 * HOUR_MS)})
        late_ms = rng.choice([0, 0, 0, rng.randrange(3 * DAY_MS)]) if awkward else 0
        id = (
            rng.choice([hour, hour, rng.randrange(hour + 1), -1 - seed % 2 * rng.randrange(6)])
            if awkward
            else hour
        )
        found["views"].append(
            {"id": id, "user": user, "seconds": hour, "t": time_ms, "got": time_ms + late_ms}
        )
        found["items"].append({"item": hour % 4, "price": hour, "t": time_ms})
    end_ms = START_MS + days * DAY_MS
    return {
        name: sorted((r for r in rows if r["t"] < end_ms), key=lambda r: r["t"])
        for name, rows in found.items()
    }


def write_days(folder: Path, rows: dict[str, list[dict]], layout: str, project: dict | None = None) -> Path:
    """Writes all data anew. A row with a `got` lies in the file of that day."""
    shutil.rmtree(folder / "data", ignore_errors=True)
    split, format = layout.split("/")
    for name, own in rows.items():
        files = {}
        for row in own:
            day = day_of((row.get("got", row["t"]) - START_MS) // DAY_MS)
            stem = {"dt": f"dt={day}/part", "files": day.replace("-", ""), "one": "all"}[split]
            files.setdefault(folder / "data" / name / f"{stem}.{format}", []).append(row)
        for path, part in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if format == "csv":
                arrow_csv.write_csv(pa.Table.from_pylist(part), path)
            else:
                pq.write_table(pa.Table.from_pylist(part), path, row_group_size=24)
    (folder / "skewless.yaml").write_text(yaml.safe_dump(project or definitions(), sort_keys=False))
    return folder


def job(name: str, folder: Path) -> list[object]:
    """The command of a job, up to its `--out`. `logged` is samples from the state."""
    return {
        "backfill": [
            "backfill",
            folder,
            "--scene",
            "s",
            "--rows",
            folder / "data/rows",
            "--time-column",
            "t",
        ],
        "replay": ["replay", folder, "--scene", "s", "--rows", folder / "data/rows", "--time-column", "t"],
        "samples": ["samples", folder, "--scene", "s"],
        "logged": ["samples", folder, "--scene", "s", "--state", folder / "state"],
        "check": ["check", folder, "--scene", "s", "--state", folder / "state"],
    }[name]
