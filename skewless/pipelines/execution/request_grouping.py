"""Finds which rows of candidates were ranked together, in one call to a scene."""

from collections.abc import Mapping

import numpy as np

from skewless.pipelines.columns import Column, group_codes, pack
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Scene


def call_codes(
    scene: Scene, request_ids: Column, time_ms: Ints, columns: Mapping[str, Column], order: Ints | None = None
) -> tuple[Ints, int]:
    """Numbers the calls. Returns the code of each row, taken in `order`, and the number of calls.

    Rows belong to one call if their request id, time and request columns are equal. A row with no request id
    is a call of its own, and so is every row of a scene that has no candidates.
    """
    alone = ~request_ids.valid if scene.candidate else np.ones(len(time_ms), np.bool_)
    identity = [request_ids, Column.ints(np.arange(len(time_ms)), alone), Column.ints(time_ms)]
    return group_codes([pack([*identity, *(columns[name] for name in scene.request)], order)])
