"""Spark's DataFrames and catalog tables as inputs."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any

import pyarrow as pa

from skewless.errors import InputError
from skewless.offline.engines.inputs import Wanted
from skewless.offline.engines.interface import Emitted, Engine, Shuffle, decode, encode
from skewless.offline.engines.spark.errors import errors_explained
from skewless.offline.engines.time_ranges import FOREVER_MS
from skewless.offline.io.listing import CATALOG
from skewless.pipelines.columns import join_bytes, to_table
from skewless.pipelines.intake import RawBatch, loose_name, roots_of, table_batch

BLOBS = "blob binary"
"""The schema of a DataFrame whose rows are encoded tables."""

_BLOB_BYTES = 64 << 20  # Far from the 2 GiB that a cell can hold, and small beside a JVM's heap.
_UNITS_PER_S = {"s": 1, "ms": 1000, "us": 10**6, "ns": 10**9}
_YEAR_9999_S = 253_370_764_800


def data_frame(session: Any, given: object) -> Any:
    """`given` if it is a DataFrame, the tables if it holds catalog paths, and else None."""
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


class SparkFrame:
    """`scanned` runs a task on each partition of an RDD."""

    def __init__(self, frame: Any, wanted: Wanted, engine: Engine, scanned: Callable[..., Shuffle]) -> None:
        self._names, self._engine, self._scanned = frame.columns, engine, scanned
        self._frame, self._batch_rows = _narrowed(frame, wanted), wanted.batch_rows(engine)
        with errors_explained():
            self.rows: int = self._frame.count()

    def collected(self) -> pa.Table:
        with errors_explained():
            return self._frame.toArrow()

    def scan(self, task: Callable[[int, Iterator[RawBatch]], Emitted], parts: int) -> Shuffle:
        batch_rows, names = self._batch_rows, self._names

        def batch(table: pa.Table) -> RawBatch:
            return replace(table_batch(table), names=names)

        if not self.rows:  # Spark would run no task, and so show no columns.
            return self._engine.each(
                [self.collected()], lambda n, table: task(n, iter([batch(table)])), parts
            )
        with errors_explained():
            blobs = _repeatable(self._frame).mapInArrow(lambda found: _as_blobs(found, batch_rows), BLOBS).rdd
        return self._scanned(blobs, lambda n, rows: task(n, (batch(decode(r[0])) for r in rows)), parts)


def _narrowed(frame: Any, wanted: Wanted) -> Any:
    """Only the columns and times wanted, as conditions that Spark can push down to the table."""
    from pyspark.sql import functions

    name, leaf = wanted.time_column, wanted.leaf
    if leaf and leaf.time and name and name in frame.columns:
        kind, declared = dict(frame.dtypes)[name], leaf.columns.get(leaf.time.column)
        first_ms, last_ms = wanted.span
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
    roots = {loose_name(root) for path in wanted.paths for root in roots_of(path)}
    needed = [_column(name) for name in frame.columns if loose_name(name) in roots]
    return frame if wanted.everything or not needed else frame.select(needed)


def _repeatable(frame: Any) -> Any:
    """A task that Spark runs again must deal its rows as before, but a shuffle gives them in any order."""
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
    blob = encode(pa.Table.from_batches(batches).combine_chunks())
    return to_table({"blob": join_bytes([blob])}).to_batches()
