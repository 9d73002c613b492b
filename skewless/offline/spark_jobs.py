"""Skewless in a Spark program: DataFrames in, a DataFrame out."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from inspect import signature
from os import PathLike
from typing import Any

import pyarrow as pa

from skewless.errors import InputError, SkewlessWarning
from skewless.feature_defs.plan import Plan, checked_plan
from skewless.files import Place
from skewless.offline.backfill import backfill_in_parts, request_input
from skewless.offline.engines import Part, Span, decode, encode
from skewless.offline.engines.spark import BLOBS, SparkEngine, mapped_parts
from skewless.offline.lookup import DEFAULT_TASK_BYTES, Sources, StateReader
from skewless.offline.output import RESULT, Done, in_parts_that_fit, keep
from skewless.offline.samples import SamplesJob
from skewless.pipelines.intake import parse_time
from skewless.pipelines.specs import REQUEST_TIME

_BATCH_BYTES = 16 << 20


class Spark:
    """Runs jobs on your own SparkSession. `task_bytes` is the working memory of one Python task.

    A job runs when it is called, so that bad input raises at once. Its DataFrame reads the result from
    Spark's shuffle files, in no set order. `rows` and the values of `sources` are DataFrames, paths or
    `catalog://` names.
    """

    def __init__(self, session: Any, *, task_bytes: int = DEFAULT_TASK_BYTES) -> None:
        self._engine = SparkEngine(session, task_bytes)

    def backfill(
        self,
        plan: Plan,
        scene: str,
        rows: object,
        *,
        sources: Mapping[str, object] | None = None,
        time_column: str = REQUEST_TIME,
    ) -> Any:
        """The rows, with the scene's features as of each row's time."""
        spec, given = checked_plan(plan).scene(scene), Sources(self._engine, plan, sources)
        requests = request_input(self._engine, spec, rows, time_column, Span())
        return self._frame(lambda: backfill_in_parts(given, spec, requests, time_column, keep, Span()), given)

    def samples(
        self,
        plan: Plan,
        scene: str,
        *,
        state: str | PathLike[str] | None = None,
        until: object = None,
        labels: Sequence[str] | None = None,
        sources: Mapping[str, object] | None = None,
    ) -> Any:
        """What `skewless samples` writes."""
        given, reader = (
            Sources(self._engine, checked_plan(plan), sources),
            None if state is None else StateReader(Place.of(state).absolute),
        )
        job = SamplesJob(
            given, plan.scene(scene), reader, None if until is None else parse_time(until), labels
        )
        return self._frame(lambda: job(keep, Span()), given)

    def _frame(self, job: Callable[[], Done], sources: Sources) -> Any:
        from pyspark.errors import PySparkException
        from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

        done = in_parts_that_fit(self._engine, job)
        for message in dict.fromkeys([*sources.warnings, *done.warnings]):
            warnings.warn(message, SkewlessWarning, stacklevel=3)
        try:
            schema = from_arrow_schema(done.schema, prefer_timestamp_ntz=True)
        except PySparkException as error:
            raise InputError(f"the rows have a column that Spark cannot hold: {error}") from None
        # PySpark 4.1 takes no zone, and uses UTC.
        zone = {"timezone": "UTC"} if "timezone" in signature(to_arrow_schema).parameters else {}
        in_arrow = to_arrow_schema(schema, **zone)

        def blobs_of(part: Part) -> Iterator[tuple[bytes]]:
            for table in part.tables(RESULT):
                rows = max(len(table) * _BATCH_BYTES // max(table.nbytes, 1), 1)
                for start in range(0, len(table), rows):
                    yield (encode(table.slice(start, rows).cast(in_arrow)),)

        def decoded(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for blob in (blob for batch in batches for blob in batch.column(0)):
                yield from decode(blob.as_buffer()).to_batches()

        blobs = mapped_parts(done.finished.results, blobs_of)
        return self._engine.session.createDataFrame(blobs, BLOBS, verifySchema=False).mapInArrow(
            decoded, schema
        )
