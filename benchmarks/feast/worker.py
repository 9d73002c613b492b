"""Feast's side: a script for Feast's own Python, run in the folder of a repository that `repo` made.

`fill` loads the online store. `lookup` and `join` do their task once for each line of input, and print its
seconds. The first answer is kept, untimed, in `answer.arrow`.
"""

import gc
import json
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from feast import Entity, FeatureService, FeatureStore, FeatureView, Field, FileSource, ValueType
from feast.types import Float64
from pyarrow import feather


def fill() -> None:
    store = _applied()
    store.materialize(datetime.now(UTC) - timedelta(days=1), datetime.now(UTC))


def lookup() -> None:
    store, slates = FeatureStore("."), json.loads(Path("slates.json").read_text())
    service = store.get_feature_service("plain")

    def look_up_each() -> Any:
        for slate in slates:
            response = store.get_online_features(service, {"item": slate})
        return response

    _take_turns(look_up_each, lambda response: response.to_arrow())


def join() -> None:
    store, rows = _applied(), pq.read_table("rows.parquet").to_pandas()
    service = store.get_feature_service("plain")
    _take_turns(lambda: store.get_historical_features(rows, service).to_arrow(), lambda table: table)


def _applied() -> FeatureStore:
    names = [name for name in pq.read_schema("items.parquet").names if name not in ("item", "time")]
    item = Entity(name="item", join_keys=["item"], value_type=ValueType.INT64)
    view = FeatureView(
        name="items",
        entities=[item],
        schema=[Field(name=name, dtype=Float64) for name in names],
        source=FileSource(path="items.parquet", timestamp_field="time"),
    )
    services = [
        FeatureService(name="plain", features=[view]),
        FeatureService(
            name="precomputed", features=[view], precompute_online=True, precompute_omit_names=True
        ),
    ]
    store = FeatureStore(".")
    store.apply([item, view, *services])
    return store


def _take_turns(task: Callable[[], Any], as_table: Callable[[Any], pa.Table]) -> None:
    gc.freeze()  # As `feast serve --gc-freeze` does.
    for turn, _ in enumerate(sys.stdin):
        gc.collect()
        start = time.perf_counter()
        answer = task()
        seconds = time.perf_counter() - start
        if not turn:
            feather.write_feather(as_table(answer), "answer.arrow", "uncompressed")
        del answer
        print(seconds, file=sys.__stdout__, flush=True)


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        {"fill": fill, "lookup": lookup, "join": join}[sys.argv[1]]()
