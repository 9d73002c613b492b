"""Fills a Feast repository in the working folder from `items.parquet`. Runs in Feast's own environment."""

from datetime import UTC, datetime, timedelta

import pyarrow.parquet as pq
from feast import Entity, FeatureService, FeatureStore, FeatureView, Field, FileSource, ValueType
from feast.types import Float64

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
    FeatureService(name="precomputed", features=[view], precompute_online=True, precompute_omit_names=True),
]
store = FeatureStore(".")
store.apply([item, view, *services])
store.materialize(datetime.now(UTC) - timedelta(days=1), datetime.now(UTC))
