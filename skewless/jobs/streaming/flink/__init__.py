"""The streaming jobs on PyFlink: a shell that moves batches and holds state for `jobs.stream`'s pieces."""

from skewless.jobs.streaming.flink import runner

__all__ = ["runner"]
