"""Adds point-in-time features to given rows."""

from skewless.offline.backfill.features import NO_REQUEST_IDS, run_backfill, with_features

__all__ = ["NO_REQUEST_IDS", "run_backfill", "with_features"]
