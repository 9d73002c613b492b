"""Samples to monitor, in this process or on Spark."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from skewless.consistency.differences import read_typed, taken
from skewless.consistency.monitor.profiles import WEIGHT, Profiler, SampleProfile
from skewless.errors import InputError
from skewless.pipelines.columns import BOOL, FLOAT64, STRING, TIMESTAMP, Column, DataType, to_table
from skewless.pipelines.intake import typed_column
from skewless.pipelines.joins import REQUEST_ID
from skewless.pipelines.specs import REQUEST_TIME, Scene


class SampleTable(Protocol):
    @property
    def types(self) -> Mapping[str, DataType]: ...

    def between(self, since_ms: int | None, until_ms: int | None) -> SampleTable:
        """The rows with `since_ms <= request_time < until_ms`."""

    def some(self, limit: int) -> dict[str, Column]:
        """Every row, or about `limit` from all over the table."""

    def profile(self, profiler: Profiler) -> SampleProfile: ...

    def batch(self, context: Any) -> Any:
        """The rows as a batch of this Great Expectations context."""


def _sample_types(scene: Scene) -> dict[str, DataType]:
    shown = scene.impressions
    return {
        REQUEST_ID: STRING,
        REQUEST_TIME: TIMESTAMP,
        "impression_time": TIMESTAMP,
        **({name: shown.source.types[name] for name in shown.keep} if shown else {}),
        **scene.columns,
        **scene.win,
        **scene.features,
        **{name: label.type for name, label in scene.labels.items()},
        WEIGHT: FLOAT64,
        "verified": BOOL,
        **({"degraded": BOOL} if scene.degrades else {}),
    }


@dataclass(frozen=True)
class LocalTable:
    columns: Mapping[str, Column]

    @staticmethod
    def read(path: str, scene: Scene) -> LocalTable:
        columns = read_typed(path, _sample_types(scene))
        _require_time(path, columns)
        return LocalTable(columns)

    @property
    def types(self) -> dict[str, DataType]:
        return {name: column.type for name, column in self.columns.items()}

    def between(self, since_ms: int | None, until_ms: int | None) -> LocalTable:
        times = self.columns[REQUEST_TIME]
        kept = np.ones(len(times), np.bool_)
        if since_ms is not None:
            kept &= times.valid & (times.values >= since_ms)
        if until_ms is not None:
            kept &= times.valid & (times.values < until_ms)
        return self if kept.all() else LocalTable(taken(self.columns, np.flatnonzero(kept)))

    def some(self, limit: int) -> dict[str, Column]:
        rows = len(self.columns[REQUEST_TIME])
        return taken(self.columns, np.arange(0, rows, rows // limit + 1))

    def profile(self, profiler: Profiler) -> SampleProfile:
        return profiler(self.columns)

    def batch(self, context: Any) -> Any:
        import pandas as pd

        # pandas would turn ints with nulls into floats.
        nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
        frame = to_table(self.columns).to_pandas(types_mapper=nullable.get)
        return _whole(context.data_sources.add_pandas("samples"), frame)


@dataclass(frozen=True)
class SparkTable:
    frame: Any
    types: Mapping[str, DataType]

    @staticmethod
    def read(session: Any, path: str, scene: Scene) -> SparkTable:
        try:
            frame = session.read.parquet(path)
        except Exception as error:  # Py4J's errors share no class with PySpark's.
            raise InputError(f"Spark cannot read {path} as Parquet: {str(error).splitlines()[0]}") from None
        types = {name: type for name, type in _sample_types(scene).items() if name in frame.columns}
        _require_time(path, types)
        return SparkTable(frame.select(*(f"`{name.replace('`', '``')}`" for name in types)), types)

    def between(self, since_ms: int | None, until_ms: int | None) -> SparkTable:
        bounds = [
            f"{sign} {time_ms:d}"
            for sign, time_ms in ((">=", since_ms), ("<", until_ms))
            if time_ms is not None
        ]
        condition = " and ".join(f"unix_millis({REQUEST_TIME}) {bound}" for bound in bounds)
        return replace(self, frame=self.frame.where(condition)) if bounds else self

    def some(self, limit: int) -> dict[str, Column]:
        rows = self.frame.count()
        frame = self.frame if rows < limit else self.frame.sample(fraction=limit / rows, seed=0)
        return _typed(frame.toArrow(), self.types)

    def profile(self, profiler: Profiler) -> SampleProfile:
        types = self.types

        def summed(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            total = SampleProfile.total(profiler(_typed(batch, types)) for batch in batches)
            yield pa.record_batch({"profile": [json.dumps(asdict(total))]})

        parts = self.frame.mapInArrow(summed, "profile string").collect()
        return SampleProfile.total(SampleProfile(**json.loads(part.profile)) for part in parts)

    def batch(self, context: Any) -> Any:
        return _whole(context.data_sources.add_spark("samples", persist=False), self.frame)


def _require_time(path: str, names: Mapping[str, object]) -> None:
    if REQUEST_TIME not in names:
        raise InputError(f"{path} has no column {REQUEST_TIME!r}; give what `samples` or `backfill` wrote")


def _typed(table: pa.Table | pa.RecordBatch, types: Mapping[str, DataType]) -> dict[str, Column]:
    return {name: typed_column(table[name], type, name) for name, type in types.items()}


def _whole(source: Any, frame: Any) -> Any:
    definition = source.add_dataframe_asset("samples").add_batch_definition_whole_dataframe("samples")
    return definition.get_batch({"dataframe": frame})
