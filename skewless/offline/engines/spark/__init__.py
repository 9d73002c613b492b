"""The engine that runs on Spark: its `session`, the `engine`, `data_frames` in and out, and its `errors`."""

from skewless.offline.engines.spark.engine import SparkEngine
from skewless.offline.engines.spark.session import spark_session

__all__ = ["SparkEngine", "spark_session"]
