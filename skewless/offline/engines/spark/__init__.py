"""The engine that runs on Spark."""

from skewless.offline.engines.spark.data_frames import BLOBS
from skewless.offline.engines.spark.engine import SparkEngine, mapped_parts
from skewless.offline.engines.spark.session import spark_session

__all__ = ["BLOBS", "SparkEngine", "mapped_parts", "spark_session"]
