"""Runs jobs in parts. So few rows in two or three parts make most keys hot, and no table is broadcast.

A job takes a second on Spark, so with SKEWLESS_TEST_SPARK=N one in N of the cases and properties runs there
too. SKEWLESS_TEST_MASTER names another master than local[2].
"""

import atexit
import functools
import os
import shutil
import tempfile
import zlib
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import pyarrow as pa
import pytest

from skewless.consistency.check.in_parts import compared_in_parts
from skewless.consistency.check.run import check
from skewless.consistency.differences.findings import Report
from skewless.offline.backfill.job import backfill_in_parts, request_input
from skewless.offline.engines.interface import Engine
from skewless.offline.engines.spark.engine import SparkEngine
from skewless.offline.engines.spark.session import spark_session
from skewless.offline.engines.spill import SpillEngine
from skewless.offline.engines.time_ranges import Span
from skewless.offline.lookup.history import History
from skewless.offline.lookup.scans import Sources
from skewless.offline.lookup.state_reader import StateReader
from skewless.offline.output.sinks import Done, send_in_order, tables_in_order
from skewless.offline.samples.build import Samples
from skewless.offline.samples.job import SamplesJob

TASK_BYTES = 1 << 26
_JVM_OPTIONS = "-Duser.timezone=Pacific/Chatham -XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
AWKWARD_SPARK = {
    "spark.sql.session.timeZone": "Pacific/Chatham",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "3",
    "spark.sql.shuffle.partitions": "2",
    "spark.default.parallelism": "2",
    "spark.driver.extraJavaOptions": _JVM_OPTIONS,
    "spark.executor.extraJavaOptions": _JVM_OPTIONS,
}


def engines() -> list[str]:
    """Those of the test that is running."""
    one_in = int(os.environ.get("SKEWLESS_TEST_SPARK") or 0)
    is_chosen = one_in and zlib.crc32(os.environ["PYTEST_CURRENT_TEST"].encode()) % one_in == 0
    return ["spill", "spark"] if is_chosen else ["spill"]


def need_spark() -> None:
    if not find_spec("pyspark") or not shutil.which("java"):
        pytest.skip("needs the spark extra and Java")


@functools.cache
def shared_spark():
    """One session for the whole test process."""
    need_spark()
    stack = ExitStack()
    atexit.register(stack.close)
    warehouse = {"spark.sql.warehouse.dir": stack.enter_context(tempfile.TemporaryDirectory())}
    master = os.environ.get("SKEWLESS_TEST_MASTER", "local[2]")
    return stack.enter_context(spark_session(master, AWKWARD_SPARK | warehouse))


def engine_of(name: str, folder: Path, **limits: int) -> Engine:
    limits = {"task_bytes": TASK_BYTES, "broadcast_rows": 0} | limits
    if name == "spark":
        return SparkEngine(shared_spark(), **limits)
    return SpillEngine(folder, **{"least_parts": 3} | limits)


def backfill_on(name: str, folder: Path, plan, scene: str, rows, **limits: int) -> Samples:
    sources, spec = Sources(engine_of(name, folder, **limits), plan), plan.scene(scene)
    given = request_input(sources.engine, spec, rows, "request_time", Span())
    return _gathered(sources, backfill_in_parts(sources, spec, given, "request_time", send_in_order, Span()))


def samples_on(
    name: str, folder: Path, plan, scene: str, state, until_ms, labels=None, **limits: int
) -> Samples:
    sources = Sources(engine_of(name, folder, **limits), plan)
    job = SamplesJob(sources, plan.scene(scene), state and StateReader(state), until_ms, labels)
    return _gathered(sources, job(send_in_order, Span()))


def assert_same_in_parts(
    whole: Samples, folder: Path, plan, scene: str, state, until_ms, labels=None
) -> None:
    for name in engines():
        found = samples_on(name, folder, plan, scene, state, until_ms, labels)
        assert found.table.equals(whole.table, check_metadata=True)
        rates = pytest.approx(whole.summary["hit_rates"])
        assert found.summary == whole.summary | {"hit_rates": rates, "until_ms": found.summary["until_ms"]}
        assert subjects(found.warnings) == subjects(whole.warnings)


def checked(plan, scene: str, state: Path, tables=None, allow=None) -> Report:
    """The check of one process. In parts it must count the same rows under the same causes."""
    whole = check(plan, scene, state, History(plan, tables), allow)
    for name in engines():
        sources = Sources(engine_of(name, state.parent), plan, tables)
        assert _blame(compared_in_parts(sources, plan.scene(scene), StateReader(state))) == _blame(whole)
    return whole


def _blame(report: Report) -> tuple[dict, dict]:
    features = {name: (found.causes, found.roots) for name, found in report.all_features.items()}
    return features, {title: (found.rows, found.features) for title, found in report.findings.items()}


def subjects(warnings: list[str]) -> set[str]:
    """Without the causes, which a job in parts takes from one part's rows."""
    return {warning.replace(";", ":").partition(":")[0] for warning in warnings}


def _gathered(sources: Sources, done: Done) -> Samples:
    table = pa.concat_tables([done.schema.empty_table(), *tables_in_order(sources.engine, done)])
    return Samples(table, done.summary, done.warnings)
