"""Adds point-in-time features to given rows.

`requests` spreads the rows over partitions, `job` computes and writes their features, and `features` is the
Python function.
"""

from skewless.offline.backfill.job import backfill_job, run_backfill, with_features, write_backfill
from skewless.offline.backfill.requests import partition_requests

__all__ = ["backfill_job", "partition_requests", "run_backfill", "with_features", "write_backfill"]
