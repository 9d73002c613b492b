"""Compares what was served with what a backfill computes, on any engine.

`run` is the job. For each plan that served, a `diagnosis` takes these steps:

1. `online_side` rebuilds the winners' rows as they were served, and `offline_side` backfills them.
2. `comparison` counts all rows, and keeps those that differ. `scores` scores the winners again.
3. `consistency.causes` traces those rows, and `comparison` describes them under their `subjects`.

`explanations`, `stage_advice` and `other_system` are the commands `explain`, `advise` and `check --against`.
"""

from skewless.consistency.check.explanations import explain
from skewless.consistency.check.other_system import OtherSystem, check_against
from skewless.consistency.check.run import check, run_check
from skewless.consistency.check.stage_advice import Advice, advise

__all__ = ["Advice", "OtherSystem", "advise", "check", "check_against", "explain", "run_check"]
