"""Adds point-in-time features to given rows.

`requests` spreads the rows over partitions, or `every_key` makes them from a group's keys. `job` computes and
writes their features, and `features` has the Python functions.
"""

from skewless.offline.backfill.every_key import EveryKey, write_every_key
from skewless.offline.backfill.job import backfill_job, run_backfill, with_features, write_backfill
from skewless.offline.backfill.requests import partition_requests

__all__ = [
    "EveryKey",
    "backfill_job",
    "partition_requests",
    "run_backfill",
    "with_features",
    "write_backfill",
    "write_every_key",
]
