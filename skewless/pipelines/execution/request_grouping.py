"""Which rows of candidates were scored together, in one call of a scene."""

from collections.abc import Mapping

import numpy as np

from skewless.pipelines.columns import Column, group_codes, pack
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Scene


def call_codes(
    scene: Scene, request_ids: Column, time_ms: Ints, columns: Mapping[str, Column], order: Ints | None = None
) -> tuple[Ints, int]:
    """`group_codes` of the rows, taken in `order`, by request id, time and request columns.

    A row with no request id, like any row of a scene with no candidates, is a call of its own.
    """
    alone = ~request_ids.valid if scene.candidate else np.ones(len(time_ms), np.bool_)
    identity = [request_ids, Column.ints(np.arange(len(time_ms)), alone), Column.ints(time_ms)]
    return group_codes([pack([*identity, *(columns[name] for name in scene.request)], order)])
