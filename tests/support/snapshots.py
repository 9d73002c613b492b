"""Writes random snapshots in the layouts that teams use, and says what the reference makes of them."""

import random
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from tests.reference.snapshots import Snapshot, row_at
from tests.support.projects import write_project

HOUR, DAY = 3_600_000, 86_400_000
START = 1_740_787_200_000  # 2025-03-01
SCHEMA = pa.schema({"item": pa.int64(), "sku": pa.string(), "seller": pa.int64(), "price": pa.float64()})
_KEYS = {"item": range(9), "sku": [f"s{n}" for n in range(12)], "seller": range(4)}


def date_of(day: int) -> str:
    return str(pa.scalar(START + day * DAY, pa.timestamp("ms")).as_py().date())


def write_table(file: Path, table: pa.Table) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    (pq.write_table if file.suffix == ".parquet" else pyarrow.csv.write_csv)(table, file)
    return file


def price_project(folder: Path, **source):
    """One source `items` in the folder `items`, and a scene `shop` that serves each item's `price`."""
    columns = {"item": "int64", "price": "float64"}
    (folder / "items").mkdir(parents=True, exist_ok=True)
    source = {"kind": "snapshots", "path": "items", "time": "dt", "columns": columns, **source}
    definitions = {
        "sources": {"items": {key: value for key, value in source.items() if value is not None}},
        "groups": {
            "prices": {"source": "items", "key": ["item"], "features": {"price": {"column": "price"}}}
        },
        "scenes": {"shop": {"candidate": {"item": "int64"}, "features": ["price"], "audit": 1}},
    }
    return write_project(folder, definitions)


def write_prices(folder: Path, day: int, prices: dict, name: str = "part-0.parquet") -> Path:
    table = pa.table({"item": pa.array(prices, pa.int64()), "price": pa.array(prices.values(), pa.float64())})
    return write_table(folder / "items" / f"dt={date_of(day)}" / name, table)


class World:
    """A random project with one or two sources of snapshots. Nothing is written until `write`."""

    def __init__(self, folder: Path, seed: int, days: int = 9) -> None:
        self.folder, self.days, self.random = folder, days, (rng := random.Random(seed))
        self.layout = rng.choice(["dt={}/part.parquet", "dt={}/part.csv", "items-{}.parquet", "{}/part.csv"])
        self.ttl_ms = rng.choice([None, None, 30 * HOUR, 3 * DAY])
        self.keys = rng.choice([["item"], ["item", "sku"], ["item", "sku", "seller"]])
        self.is_filtered, self.has_arrival = rng.random() < 0.4, rng.random() < 0.3
        names = ["a", "b"][: rng.choice([1, 1, 2])]
        self.delays_ms = {name: rng.choice([0, 2 * HOUR, 26 * HOUR]) for name in names}
        self.snapshots = {name: self._snapshots(name) for name in names}
        self.plan = write_project(folder, self._definitions())

    def write(self, days) -> None:
        for name, snapshots in self.snapshots.items():
            (self.folder / name).mkdir(exist_ok=True)
            for day in set(days) & snapshots.keys():
                rows, arrival_ms = snapshots[day].rows, snapshots[day].arrival_ms
                table = pa.Table.from_pylist(rows, SCHEMA)
                if self.has_arrival:  # A snapshot arrives with its last row.
                    table = table.append_column("loaded", [[arrival_ms - n * HOUR for n in range(len(rows))]])
                if not self.layout.startswith("dt="):
                    table = table.append_column("dt", [[date_of(day)] * len(rows)])
                write_table(self.file(name, day), table)

    def file(self, name: str, day: int) -> Path:
        return self.folder / name / self.layout.format(date_of(day))

    def requests(self, first_ms: int, last_ms: int, count: int = 60) -> list[dict]:
        """Times are whole hours, so many fall on a snapshot's own time or arrival, or just before."""
        rng = self.random
        times = sorted(
            rng.randrange(first_ms, last_ms + 1, HOUR) - rng.choice([0, 0, 1]) for _ in range(count)
        )
        return [{"request_time": time, **{key: rng.choice(_KEYS[key]) for key in _KEYS}} for time in times]

    def expected(self, requests: list[dict], days=None) -> list[dict]:
        """The features of each request, if the snapshots of `days` are all that there have been."""
        members = [
            [self._kept(one) for day, one in snapshots.items() if days is None or day in days]
            for snapshots in self.snapshots.values()
        ]

        def price(request: dict, key: str):
            row = row_at(members, {key: request[key]}, request["request_time"], self._ttl_of(key))
            return row and row["price"]

        return [{f"{key}_price": price(request, key) for key in self.keys} for request in requests]

    def found(self, table: pa.Table) -> list[dict]:
        return table.select([f"{key}_price" for key in self.keys]).to_pylist()

    def _ttl_of(self, key: str) -> int | None:
        return self.ttl_ms if key == "item" else None

    def _kept(self, snapshot: Snapshot) -> Snapshot:
        kept = [row for row in snapshot.rows if not self.is_filtered or (row["price"] or 0) > 1]
        return snapshot._replace(rows=kept)

    def _snapshots(self, name: str) -> dict[int, Snapshot]:
        rng, rows, found = self.random, {}, {}
        for day in range(self.days):
            for item in _KEYS["item"]:
                if rng.random() < (0.3 if day else 0.8):
                    sku = rng.choice([None, *_KEYS["sku"]]) if rng.random() < 0.3 else f"s{item}"
                    price = rng.choice([None, 1.0, 2.0, 3.0])
                    rows[item] = {"item": item, "sku": sku, "seller": item % 4, "price": price}
                elif rng.random() < 0.2 and len(rows) > 1:
                    rows.pop(item, None)
            late_ms = rng.choice([0, 2, 5, 30, 60]) * HOUR if self.has_arrival else self.delays_ms[name]
            if rows and rng.random() < 0.8:
                shuffled = rng.sample(list(rows.values()), len(rows))
                found[day] = Snapshot(START + day * DAY, START + day * DAY + late_ms, shuffled)
        return found

    def _definitions(self) -> dict:
        columns = {"item": "int64", "sku": "string", "seller": "int64", "price": "float64"}
        shared = {
            "kind": "snapshots",
            "time": "dt",
            "columns": columns | self.random.choice([{}, {"dt": "string"}]),
        }
        shared |= {"where": "price > 1"} if self.is_filtered else {}
        arrival = {"arrival": {"column": "loaded", "unit": "ms"}}
        sources = {
            name: {**shared, "path": name, **(arrival if self.has_arrival else {"delay": f"{delay_ms}ms"})}
            for name, delay_ms in self.delays_ms.items()
        }
        source = "both" if len(sources) > 1 else "a"
        sources |= {"both": {"union": ["a", "b"]}} if len(sources) > 1 else {}
        groups = {
            f"by_{key}": {"source": source, "key": [key], "features": {f"{key}_price": {"column": "price"}}}
            | ({"ttl": f"{ttl_ms}ms"} if (ttl_ms := self._ttl_of(key)) else {})
            for key in self.keys
        }
        scene = {
            "candidate": {key: columns[key] for key in _KEYS},
            "features": [f"{key}_price" for key in self.keys],
            "audit": 1,
        }
        return {"sources": sources, "groups": groups, "scenes": {"shop": scene}}
