"""The table join against `get_historical_features`. Both sides read the table from Parquet."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import feather

import skewless
from benchmarks import table_join
from benchmarks.feast.repo import feast_name, turns, write_repo
from benchmarks.harness import Contest, load_project

_TIME = pa.timestamp("ms", "UTC")


def contests(folder: Path, scale: float) -> Iterator[Contest]:
    task, items, rows = table_join.data(scale)
    pq.write_table(items, table := folder / "items.parquet")
    plan, repo = load_project(folder, table_join.DEFINITIONS), folder / "feast"
    values = {name: items[name] for name in table_join.FEATURES}
    versions = pa.table({"item": items["k"], "time": items["t"].cast(_TIME), **values})
    write_repo(repo, versions, offline_store={"type": "duckdb"})
    entities = {"item": rows["k"], "event_timestamp": rows["request_time"].cast(_TIME)}
    pq.write_table(pa.table({**entities, "row": np.arange(len(rows))}), repo / "rows.parquet")
    with turns(repo, "join") as feast:
        yield Contest(
            f"{task}, from Parquet",
            partial(skewless.backfill, plan, "s", rows, sources={"items": table}),
            {f"{feast_name()}, DuckDB offline store": feast},
            lambda ours, answer: table_join.check(ours, feather.read_table(answer).sort_by("row")),
        )
