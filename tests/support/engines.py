"""Runs jobs on each engine.

So few rows in two or three partitions make most keys hot, and no table is broadcast.

A job takes a second on Spark, so with SKEWLESS_TEST_SPARK=N one in N of the cases and properties runs there
too. SKEWLESS_TEST_MASTER names another master than local[2].
"""

import atexit
import functools
import json
import os
import shutil
import tempfile
import zlib
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import pytest

from skewless.consistency.check.run import check
from skewless.consistency.differences.findings import Report
from skewless.offline.backfill.job import run_backfill
from skewless.offline.engines.interface import Engine
from skewless.offline.engines.spark.engine import SparkEngine
from skewless.offline.engines.spark.session import spark_session
from skewless.offline.engines.spill import SpillEngine
from skewless.offline.lookup.history import History
from skewless.offline.samples.build import Samples, build_samples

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
    return SpillEngine(folder, **{"least_partitions": 3} | limits)


def backfill_on(name: str, folder: Path, plan, scene: str, rows, **limits: int) -> Samples:
    table, result = run_backfill(
        plan.scene(scene), rows, History(plan, engine=engine_of(name, folder, **limits))
    )
    return Samples(table, result.summary, result.warnings)


def samples_on(
    name: str, folder: Path, plan, scene: str, state, until_ms, labels=None, *, now_ms=None, **limits: int
) -> Samples:
    history, clock = (
        History(plan, engine=engine_of(name, folder, **limits)),
        {"clock": lambda: now_ms} if now_ms else {},
    )
    return build_samples(plan, scene, history, state=state, until_ms=until_ms, labels=labels, **clock)


def assert_same_in_parts(
    whole: Samples, folder: Path, plan, scene: str, state, until_ms, labels=None
) -> None:
    """Every engine gives the same table, summary and warnings, in the same order."""
    for name in engines():
        now_ms = whole.summary["until_ms"] if until_ms is None else None
        found = samples_on(name, folder, plan, scene, state, until_ms, labels, now_ms=now_ms)
        assert found.table.equals(whole.table, check_metadata=True)
        assert_same_json([found.summary, found.warnings], [whole.summary, whole.warnings])


def checked(plan, scene: str, state: Path, tables=None, allow=None) -> Report:
    """The report of a check in memory. Every other engine must give the very same."""
    whole = check(plan, scene, state, History(plan, tables), allow)
    for name in engines():
        history = History(plan, tables, engine=engine_of(name, state.parent))
        assert_same_json(check(plan, scene, state, history, allow).to_json(), whole.to_json())
    return whole


def assert_same_json(found: object, expected: object) -> None:
    """The order of keys counts too, as it is the order in which people see them."""
    assert found == expected
    assert json.dumps(found) == json.dumps(expected)
