"""Reads Spark's DataFrames and catalog tables, and hands a job's results over as a DataFrame."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from inspect import signature
from typing import Any

import pyarrow as pa

from skewless.errors import InputError
from skewless.offline.engines.batches import decode_table, encode_table
from skewless.offline.engines.interface import Emitted, Engine, ScanSpec, Shuffle
from skewless.offline.engines.sizing import rows_per_batch
from skewless.offline.engines.spark.errors import errors_explained
from skewless.offline.engines.time_ranges import FOREVER_MS
from skewless.offline.io.listing import CATALOG
from skewless.pipelines.columns import join_bytes, to_table
from skewless.pipelines.intake import RawBatch, loose_name, roots_of, table_batch

_BLOBS = "blob binary"
"""The schema of a DataFrame whose rows are encoded tables."""

_BLOB_BYTES = 64 << 20  # Far from the 2 GiB that a cell can hold, and small beside a JVM's heap.
_RESULT_BATCH_BYTES = 16 << 20
_UNITS_PER_S = {"s": 1, "ms": 1000, "us": 10**6, "ns": 10**9}
_YEAR_9999_S = 253_370_764_800


def open_frame(session: Any, given: object) -> Any:
    """Returns `given` if it is a DataFrame, the table if it names one in the catalog, and else None."""
    from pyspark.errors import PySparkException
    from pyspark.sql import DataFrame

    if isinstance(given, DataFrame):
        return given
    paths = [given] if isinstance(given, str) else given if isinstance(given, tuple) else ()
    names = [path.removeprefix(CATALOG) for path in paths if str(path).startswith(CATALOG)]
    if not names:
        return None
    if len(paths) > 1:
        raise InputError(f"{CATALOG}{names[0]} must be its source's only path; unite tables in a view")
    try:
        frame = session.table(names[0])
        frame.schema  # noqa: B018  # Resolves the name.
    except PySparkException as error:
        raise InputError(f"cannot read {CATALOG}{names[0]}: {str(error).splitlines()[0]}") from None
    return frame


def frame_of_tables(session: Any, tables: Any, schema: pa.Schema) -> Any:
    """Returns a DataFrame with the rows of an RDD of Arrow tables."""
    from pyspark.errors import PySparkException
    from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

    try:
        in_spark = from_arrow_schema(schema, prefer_timestamp_ntz=True)
    except PySparkException as error:
        raise InputError(f"the rows have a column that Spark cannot hold: {error}") from None
    # PySpark 4.1 takes no zone, and uses UTC.
    zone = {"timezone": "UTC"} if "timezone" in signature(to_arrow_schema).parameters else {}
    in_arrow = to_arrow_schema(in_spark, **zone)

    def encoded(table: pa.Table) -> Iterator[tuple[bytes]]:
        rows = max(len(table) * _RESULT_BATCH_BYTES // max(table.nbytes, 1), 1)
        for start in range(0, len(table), rows):
            yield (encode_table(table.slice(start, rows).cast(in_arrow)).to_pybytes(),)

    def decoded(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for blob in (blob for batch in batches for blob in batch.column(0)):
            yield from decode_table(blob.as_buffer()).to_batches()

    blobs = session.createDataFrame(tables.flatMap(encoded), _BLOBS, verifySchema=False)
    return blobs.mapInArrow(decoded, in_spark)


class SparkFrame:
    """A DataFrame as a job's input. `scanned` runs a task on each partition of an RDD."""

    skips_rows = True

    def __init__(self, frame: Any, spec: ScanSpec, engine: Engine, scanned: Callable[..., Shuffle]) -> None:
        self._names, self._engine, self._scanned = frame.columns, engine, scanned
        self._frame, self._batch_rows = (
            _narrowed(frame, spec),
            rows_per_batch(engine.task_bytes, spec.row_bytes),
        )
        with errors_explained():
            self.rows: int = self._frame.count()

    def collected(self) -> pa.Table:
        with errors_explained():
            return self._frame.toArrow()

    def scan(self, task: Callable[[int, Iterator[RawBatch]], Emitted], partitions: int) -> Shuffle:
        batch_rows, names = self._batch_rows, self._names

        def batch(table: pa.Table) -> RawBatch:
            return replace(table_batch(table), names=names)

        if not self.rows:  # Spark would run no task, and so show no columns.
            return self._engine.each(
                [self.collected()], lambda n, table: task(n, iter([batch(table)])), partitions
            )
        with errors_explained():
            blobs = (
                _repeatable(self._frame).mapInArrow(lambda found: _as_blobs(found, batch_rows), _BLOBS).rdd
            )
        return self._scanned(
            blobs, lambda n, rows: task(n, (batch(decode_table(r[0])) for r in rows)), partitions
        )


def _narrowed(frame: Any, spec: ScanSpec) -> Any:
    """Selects the columns and times of the spec, in a way that Spark can push down to the table."""
    from pyspark.sql import functions

    name, leaf = spec.time_column, spec.leaf
    if leaf and leaf.time and name and name in frame.columns:
        kind, declared = dict(frame.dtypes)[name], leaf.columns.get(leaf.time.column)
        first_ms, last_ms = spec.span
        ends_s = (first_ms // 1000, last_ms // 1000 + 1)
        limits = []
        if kind == "timestamp":
            limits = [
                functions.timestamp_seconds(functions.lit(max(min(s, _YEAR_9999_S), 0))) for s in ends_s
            ]
        elif kind == "bigint" and leaf.time.unit and (declared is None or declared.time is None):
            limits = [max(min(s * _UNITS_PER_S[leaf.time.unit], 2**63 - 1), -(2**63)) for s in ends_s]
        if limits and first_ms > 0:
            frame = frame.where(_column(name).isNull() | (_column(name) >= limits[0]))
        if limits and last_ms < FOREVER_MS:
            frame = frame.where(_column(name).isNull() | (_column(name) <= limits[1]))
    roots = {loose_name(root) for path in spec.paths for root in roots_of(path)}
    needed = [_column(name) for name in frame.columns if loose_name(name) in roots]
    return frame if spec.everything or not needed else frame.select(needed)


def _repeatable(frame: Any) -> Any:
    """Sorts rows that come from a shuffle, so that a task that Spark runs again sees the same order."""
    from pyspark.sql import functions

    with redirect_stdout(io.StringIO()) as plan:
        frame.explain()
    if "Exchange" not in plan.getvalue():
        return frame
    hashable = [
        _column(name).cast("string") if re.search(r"map<|variant", kind) else _column(name)
        for name, kind in frame.dtypes
    ]
    return frame.sortWithinPartitions(functions.xxhash64(*hashable, *(c.isNull() for c in hashable)))


def _column(name: str) -> Any:
    from pyspark.sql import functions

    return functions.col("`" + name.replace("`", "``") + "`")


def _as_blobs(batches: Iterable[pa.RecordBatch], batch_rows: int) -> Iterator[pa.RecordBatch]:
    """Spark's batches may be tiny, so they are joined."""
    waiting: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        waiting.append(batch)
        rows, size = rows + batch.num_rows, size + batch.nbytes
        if rows >= batch_rows or size >= _BLOB_BYTES:
            yield from _as_blob(waiting)
            waiting, rows, size = [], 0, 0
    if rows:
        yield from _as_blob(waiting)


def _as_blob(batches: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    blob = encode_table(pa.Table.from_batches(batches).combine_chunks()).to_pybytes()
    return to_table({"blob": join_bytes([blob])}).to_batches()
