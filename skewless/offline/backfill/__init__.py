"""Adds point-in-time features to given rows."""

from skewless.offline.backfill.features import run_backfill, with_features
from skewless.offline.backfill.job import backfill_in_parts, request_input

__all__ = ["backfill_in_parts", "request_input", "run_backfill", "with_features"]
