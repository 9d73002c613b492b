"""The request path: reads the store, computes the features and logs the request.

`runtime` is the entry point. `arguments` types what a ranker passes in, and `scene_requests` serves it:
`lookup` runs the scene's program, fetching stored features through `reads` and the `row_cache`. `served` is
the result that Python callers get. `wins` logs the winners, and `counters` counts for `stats()`. `warm_up`
compiles the kernels ahead of time, and `inspection` reads the store for `check`.
"""

from skewless.online.serving.arguments import (
    candidate_columns,
    ingested_source,
    request_columns,
    request_id_of,
    source_intake,
    win_columns,
    winner_rows,
)
from skewless.online.serving.inspection import stored_now
from skewless.online.serving.runtime import Runtime
from skewless.online.serving.served import Served, call_of
from skewless.online.serving.warm_up import warm_up_plan

__all__ = [
    "Runtime",
    "Served",
    "call_of",
    "candidate_columns",
    "ingested_source",
    "request_columns",
    "request_id_of",
    "source_intake",
    "stored_now",
    "warm_up_plan",
    "win_columns",
    "winner_rows",
]
