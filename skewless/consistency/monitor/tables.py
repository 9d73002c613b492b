"""The samples to monitor, in the partitions of any engine."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from skewless.consistency.differences import TypedRows, binned_values, scan_typed
from skewless.consistency.monitor.profiles import WEIGHT
from skewless.errors import InputError
from skewless.offline.engines import Engine, Partitioned, concat_rows, stable_sample, take_rows
from skewless.pipelines.columns import (
    BOOL,
    FLOAT64,
    NO_INTS,
    STRING,
    TIMESTAMP,
    Column,
    DataType,
    from_table,
    to_table,
)
from skewless.pipelines.joins import REQUEST_ID
from skewless.pipelines.specs import REQUEST_TIME, Scene

_PLACE = "_skewless_place"


@dataclass(frozen=True)
class SampleTable:
    """`types` has the columns that the samples have."""

    rows: Partitioned[TypedRows]
    types: Mapping[str, DataType]

    @staticmethod
    def read(engine: Engine, path: str, scene: Scene) -> SampleTable:
        rows, types = scan_typed(engine, path, _sample_types(scene))
        if REQUEST_TIME not in types:
            raise InputError(
                f"{path} has no column {REQUEST_TIME!r}; give what `samples` or `backfill` wrote"
            )
        return SampleTable(rows, types)

    @staticmethod
    def of(table: pa.Table) -> SampleTable:
        columns = from_table(table)
        types = {name: column.type for name, column in columns.items()}
        return SampleTable(Partitioned.of(TypedRows(columns, np.arange(len(table)))), types)

    def between(self, since_ms: int | None, until_ms: int | None) -> SampleTable:
        """Returns the rows with `since_ms <= request_time < until_ms`."""

        def select(rows: TypedRows) -> TypedRows:
            times, kept = rows.columns[REQUEST_TIME], np.ones(len(rows.places), np.bool_)
            if since_ms is not None:
                kept &= times.valid & (times.values >= since_ms)
            if until_ms is not None:
                kept &= times.valid & (times.values < until_ms)
            return rows if kept.all() else take_rows(rows, np.flatnonzero(kept))

        return replace(self, rows=self.rows.map(select))

    def sample(self, scene: Scene, limit: int) -> dict[str, Column]:
        """Returns what the features are binned by, for a sample of about `limit` rows at most."""
        total = self.rows.map(lambda own: len(own.places)).total()
        identity = [name for name in (REQUEST_TIME, REQUEST_ID, *scene.columns) if name in self.types]
        features = [name for name in scene.features if name in self.types]

        def pick(own: TypedRows) -> dict[str, Column]:
            rows = stable_sample([own.columns[name] for name in identity], limit, total)
            return {name: binned_values(own.columns[name]).take(rows) for name in features}

        return concat_rows(self.rows.map(pick).collect())

    def data_frame(self) -> Any:
        """Returns the rows in the order of their files, as the engine's kind of DataFrame."""
        nothing = TypedRows({name: Column.nulls(type, 0) for name, type in self.types.items()}, NO_INTS)
        return self.rows.map(lambda own: [_table(own)]).data_frame(_table(nothing).schema, order_by=_PLACE)


def _table(rows: TypedRows) -> pa.Table:
    return to_table({**rows.columns, _PLACE: Column.ints(rows.places)})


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
