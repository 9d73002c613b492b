"""Explains why a join matched nothing. Its table would look healthy, so the user must be told."""

from collections.abc import Sequence

import numpy as np

from skewless.pipelines.columns import Column, match_codes, to_arrow
from skewless.pipelines.intake.values import iso_time
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import TIMELESS_MS


def why_nothing_matched(
    source: str,
    source_keys: Sequence[Column],
    source_ms: Ints,
    keys: Sequence[Column],
    time_ms: Ints,
    arrival_ms: Ints | None = None,
    *,
    is_table: bool = False,
) -> str:
    """Returns the likely reason that no row of the source matched a row with these `keys` and `time_ms`.

    A table's rows stay in force, so it is no cause that they are all older than the other side.
    """
    if not len(source_ms):
        return f"source {source!r} has no rows"
    if not len(time_ms):
        return "there is nothing to match it with"
    shared = match_codes(keys, source_keys)[1] >= 0
    if not shared.any():
        return (
            f"the keys never meet: source {source!r} has {_example(source_keys)}, "
            f"the other side {_example(keys)}"
        )
    if source_ms[0] == TIMELESS_MS:
        return f"the keys meet, but the rows of source {source!r} are deleted or had not been loaded"
    theirs, ours = source_ms[shared], time_ms
    apart = theirs.min() >= ours.max() or (not is_table and theirs.max() < ours.min())
    if not apart and arrival_ms is not None and arrival_ms[shared].min() > ours.max():
        return (
            f"the keys meet, but the rows come too late: by its `arrival` or `delay`, source {source!r} "
            f"arrives {_span(arrival_ms[shared])}, and the other side runs {_span(ours)}"
        )
    if apart:
        cause = "the times do not overlap"
    elif is_table:
        cause = "at the times asked for, their rows are deleted, past the group's `ttl` or not there yet"
    else:
        cause = "no row is within its window and conditions"
    return f"the keys meet, but {cause}: source {source!r} runs {_span(theirs)}, the other side {_span(ours)}"


def _example(keys: Sequence[Column]) -> str:
    complete = np.flatnonzero(np.logical_and.reduce([key.valid for key in keys]))[:1]
    if not len(complete):
        return "only null keys"
    return "keys such as " + ", ".join(repr(to_arrow(key.take(complete))[0].as_py()) for key in keys)


def _span(time_ms: Ints) -> str:
    return f"from {iso_time(time_ms.min())} to {iso_time(time_ms.max())}"
