"""Compares what was served with what a backfill computes."""

from skewless.consistency.check import explanations, run, stage_advice
from skewless.consistency.check.in_parts import check_in_parts
from skewless.consistency.check.other_system import Theirs, backfilled, check_against, served, their_requests
from skewless.consistency.check.run import check
from skewless.consistency.check.stage_advice import Advice

__all__ = [
    "Advice",
    "Theirs",
    "backfilled",
    "check",
    "check_against",
    "check_in_parts",
    "explanations",
    "run",
    "served",
    "stage_advice",
    "their_requests",
]
