"""On a session whose zone is far from UTC and whose Arrow batches have three rows."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import skewless
from skewless.offline.engines.batches import decode_table
from skewless.offline.engines.interface import Piece, ScanSpec
from tests.support.cli import refusal_of, run
from tests.support.engines import AWKWARD_SPARK, engine_of, need_spark, shared_spark
from tests.support.shop import DEFINITIONS, UNTIL, backfill_command, rows_in, samples_command, write_shop

pytestmark = pytest.mark.slow


def frame_of(shop, name, time_column="t"):
    """With its time as one of Spark's timestamps."""
    frame = shared_spark().read.parquet(str(shop / "data" / name))
    others = [column for column in frame.columns if column != time_column]
    return frame.selectExpr(*others, f"timestamp_millis({time_column}) {time_column}")


def assert_same_rows(frame, expected: pa.Table):
    assert sorted(frame.columns) == sorted(expected.schema.names)
    assert rows_in(frame.toArrow().select(expected.schema.names).cast(expected.schema)) == rows_in(expected)


def test_data_frames_and_catalog_tables_in_and_a_data_frame_out(shop):
    plan, spark = skewless.load(shop), shared_spark()
    frame_of(shop, "items").write.mode("overwrite").saveAsTable("items")
    sources = {"items": "catalog://default.items", "shows": frame_of(shop, "shows")}
    rows = frame_of(shop, "rows", "request_time")

    frame = skewless.Spark(spark).backfill(plan, "s", rows, sources=sources)

    assert_same_rows(frame, skewless.backfill(plan, "s", shop / "data/rows"))


def test_samples_as_a_data_frame(shop, tmp_path):
    run(*samples_command(shop, tmp_path / "whole", "--labels", "clicked"))

    frame = skewless.Spark(shared_spark()).samples(skewless.load(shop), "s", until=UNTIL, labels=["clicked"])

    assert_same_rows(frame, pq.read_table(tmp_path / "whole"))


def test_no_rows_give_no_rows_with_every_column(shop):
    plan = skewless.load(shop)

    frame = skewless.Spark(shared_spark()).backfill(
        plan, "s", frame_of(shop, "rows", "request_time").limit(0)
    )

    assert_same_rows(frame, skewless.backfill(plan, "s", shop / "data/rows")[:0])


def test_an_unknown_catalog_table_is_refused(shop, tmp_path):
    shared_spark()
    command = backfill_command(
        shop, tmp_path / "out", "--engine", "spark", "--source", "shows=catalog://nowhere"
    )

    assert "cannot read catalog://nowhere" in refusal_of(*command)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (lambda number, item: os._exit(1), "exited unexpectedly.*give a smaller --memory"),
        (lambda number, item: bytearray(1 << 60), "MemoryError.*give a smaller --memory"),
        (lambda number, item: __import__("unshipped"), "No module named 'unshipped'.*PYSPARK_PYTHON"),
    ],
    ids=["killed", "out_of_memory", "module"],
)
def test_a_task_that_fails_for_a_reason_outside_is_explained_in_a_line(tmp_path, task, message):
    with pytest.raises(skewless.SkewlessError, match=message) as caught:
        engine_of("spark", tmp_path).each([0], task, 1).notes(object)

    assert "\n" not in str(caught.value)


def test_a_bug_in_a_task_keeps_its_traceback(tmp_path):
    with pytest.raises(Exception, match=r"(?s)in decode.*ArrowInvalid") as caught:
        engine_of("spark", tmp_path).each([b"?"], lambda _, blob: [decode_table(blob)], 1).notes(object)

    assert not isinstance(caught.value, skewless.SkewlessError)


def test_tables_larger_than_a_record_arrive_whole_from_each_shuffle(tmp_path):
    engine, table = engine_of("spark", tmp_path), pa.table({"n": range(100_000)})
    shuffles = [
        engine.each([0], lambda *_: [Piece(1, "t", table), Piece(1, "t", table[:1])], 2) for _ in "ab"
    ]

    parts = [part.pieces("t") for part in engine.stream(shuffles)]

    assert parts == [[], [table, table[:1], table, table[:1]]]


def test_rows_that_come_from_a_shuffle_are_dealt_alike_in_whatever_order_they_come(tmp_path):
    engine, dealt = engine_of("spark", tmp_path), []
    for n in ("id", "99 - id"):
        frame = shared_spark().range(100).selectExpr(f"{n} n", f"array(map('m', {n})) m").repartition(2, "n")
        scanned = engine.native_table(frame, ScanSpec(["n"], 1, everything=True)).scan(
            lambda _, batches: [batch.columns["n"].to_pylist() for batch in batches], 1
        )
        dealt.append(scanned.notes(list))

    assert dealt[0] == dealt[1]
    assert sum(map(len, dealt[0])) == 100


def test_a_master_that_is_none_is_refused(shop, tmp_path):
    need_spark()
    command = backfill_command(shop, tmp_path / "out", "--engine", "spark", "--master", "nonsense")

    finished = subprocess.run([sys.executable, "-m", "skewless", *command], capture_output=True, text=True)

    assert finished.returncode == 2
    assert finished.stderr.splitlines()[-1].startswith("error: Spark did not start on nonsense: ")


def test_without_java_the_message_names_the_command(shop, tmp_path):
    need_spark()
    command = [
        sys.executable,
        "-m",
        "skewless",
        *backfill_command(shop, tmp_path / "out", "--engine", "spark"),
    ]

    finished = subprocess.run(
        command, env=os.environ | {"JAVA_HOME": str(tmp_path)}, capture_output=True, text=True
    )

    assert (finished.returncode, "apt-get install" in finished.stderr) == (2, True)


def test_spark_submit_to_two_executors_with_fitted_files_and_an_operator(tmp_path):
    """The manual's recipe. The executors cannot see the project's folder, as the operator is not in it.

    The operator ends its worker on one task's first attempt, so Spark runs that task again.
    """
    need_spark()
    scene = DEFINITIONS["scenes"]["s"] | {"features": ["user_id", "twice"]}
    fitted = {"users": {"fit": "vocabulary", "source": "clicks", "of": "user"}}
    derived = {"user_id": "vocabulary(user, users)", "twice": "doubled(shown_12h)"}
    shop = write_shop(
        tmp_path / "shop", fitted=fitted, operators=["ops"], features=derived, scenes={"s": scene}
    )
    (shop / "ops.py").write_text(OPERATOR)
    run("fit", shop)
    run(*backfill_command(shop, tmp_path / "whole"))
    (shop / "ops.py").rename(tmp_path / "ops.py")
    (tmp_path / "driver").mkdir()
    (tmp_path / "driver/run.py").write_text("from skewless.jobs.cli import main\n\nmain()\n")
    settings = AWKWARD_SPARK | {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
    command = [Path(sys.executable).with_name("spark-submit"), "--master", "local-cluster[2,1,1024]"]
    command += [f"--conf={name}={value}" for name, value in settings.items()]
    command += ["--py-files", tmp_path / "ops.py", "run.py"]
    command += backfill_command(shop, tmp_path / "parts", "--engine", "spark")
    home = Path(find_spec("pyspark").origin).parent
    environment = {"PYSPARK_PYTHON": sys.executable, "SPARK_HOME": str(home), "SPARK_LOCAL_IP": "127.0.0.1"}

    finished = subprocess.run(
        command,
        cwd=tmp_path / "driver",
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )

    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert rows_in(tmp_path / "parts") == rows_in(tmp_path / "whole")


OPERATOR = """
import os

import skewless
from pyspark import TaskContext


@skewless.operator("(x: int64) -> int64", version=1, arrays="numpy")
def doubled(x):
    if (task := TaskContext.get()) and task.partitionId() == task.attemptNumber() == 0:
        os._exit(1)
    return x * 2
"""
