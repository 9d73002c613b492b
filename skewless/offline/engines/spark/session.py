"""Starts a Spark session for a command."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from skewless.errors import InputError, SkewlessError
from skewless.offline.engines.spark.errors import errors_explained


@contextmanager
def spark_session(master: str | None = None, conf: Mapping[str, str] | None = None) -> Iterator[Any]:
    """A session that is already running is used as it is, and left running."""
    try:
        import pyspark
        from pyspark.sql import SparkSession
    except ImportError:
        raise InputError("this needs PySpark; in Skewless's folder, run: pip install '.[spark]'") from None
    if running := SparkSession.getActiveSession():
        yield running
        return
    if not shutil.which(
        os.path.join(home, "bin", "java") if (home := os.environ.get("JAVA_HOME")) else "java"
    ):
        raise InputError("Spark needs Java 17 or later; on Debian, run: apt-get install default-jre-headless")
    settings = {
        "spark.app.name": "skewless",
        "spark.ui.showConsoleProgress": str(sys.stderr.isatty()).lower(),
    }
    is_submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    if not is_submitted:  # Else a task opens a file for every partition, which costs a millisecond a piece.
        settings["spark.shuffle.sort.bypassMergeThreshold"] = "0"
    master = master or (conf or {}).get("spark.master") or (None if is_submitted else "local[*]")
    if master and master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("SPARK_HOME", os.path.dirname(pyspark.__file__))
        # Without these, Spark would listen on every interface and print a stack trace for each bad file.
        settings |= {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false", "spark.log.level": "OFF"}
        # Over TCP each task waits for a delayed acknowledgement.
        settings |= {"spark.python.unix.domain.socket.enabled": "true"}
    builder = SparkSession.builder.config(map={**settings, **(conf or {})})
    with errors_explained(f"Spark did not start on {master or 'its master'}"):
        session = (builder.master(master) if master else builder).getOrCreate()
    try:
        with errors_explained():
            yield session
    finally:
        with suppress(SkewlessError), errors_explained():  # The JVM may have ended already.
            session.stop()
