"""Runs the streaming jobs on PyFlink, which moves their batches and holds their state.

`runner` makes a `submission` of one of the `graphs`. Its `functions` call the same code as the local runner
does, and send each other `records`.
"""

from skewless.jobs.streaming.flink import runner

__all__ = ["runner"]
