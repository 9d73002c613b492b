"""Tells that retention has deleted rows that a day was made from, so the day cannot be written again.

Retention takes a source's oldest rows, and leaves only the few that came late. A correction takes some rows
anywhere. So a day's record says how many rows it had up to a few times, and the source is *truncated* once it
has lost most of its rows up to one of those.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from skewless.offline.engines import FOREVER_MS, Span
from skewless.offline.index.summaries import Minutes
from skewless.pipelines.joins.completeness import MINUTE_MS
from skewless.pipelines.specs import DAY_MS, Source

TRUNCATED = "truncated"

_MOST_LEFT = 0.25
_COUNTS = 10 ** np.arange(1, 13)


def retention_record(
    leaf: Source,
    span: Span,
    read: Sequence[Minutes],
    minutes_in: Callable[[Span], Minutes],
    earlier: Mapping[str, Any] | None,
) -> dict[str, Any]:
    """Describes the oldest of the rows `read` for `span`, and says whether an `earlier` record's are gone."""
    if leaf.is_timeless:
        return {}
    own = Minutes.total(read)
    record = {"definition": leaf.rows_fingerprint, "rows_until": _rows_until(own)}
    if earlier is None:
        return record
    if not earlier:  # A release that kept no record wrote the day, so only the source's start can tell.
        marks = [[span.first_ms if span.first_ms > -FOREVER_MS else span.last_ms, 1]]
    elif earlier.get("definition") == leaf.rows_fingerprint:
        marks = earlier["rows_until"]
    else:  # A new `where` may rightly leave few rows, and a new zone may move them by up to a day.
        ends_ms = [time_ms + DAY_MS for time_ms, _ in earlier.get("rows_until", ())[:1]]
        is_truncated = any(not len(minutes_in(Span(last_ms=end_ms)).rows) for end_ms in ends_ms)
        return record | {TRUNCATED: is_truncated}
    # Rows that are missing in the middle of a source are a correction. Late rows are too few to show that.
    of_a_day = np.bincount(np.unique(own.first_ms // DAY_MS, return_inverse=True)[1], own.rows).max(initial=0)
    is_truncated = any(
        _count(own, time_ms) < _MOST_LEFT * rows
        and _count(minutes_in(Span(last_ms=time_ms)), time_ms) < _MOST_LEFT * max(rows, of_a_day)
        for time_ms, rows in marks
    )
    return record | {TRUNCATED: is_truncated}


def _rows_until(minutes: Minutes) -> list[list[int]]:
    """Returns pairs of a time and the rows up to it: the first day's end, then the 10th row, the 100th..."""
    if not len(minutes.rows):
        return []
    totals = minutes.rows.cumsum()
    reached_ms = minutes.first_ms[totals.searchsorted(_COUNTS[totals[-1] >= _COUNTS])]
    ends_ms = [
        (minutes.times.first_ms // DAY_MS + 1) * DAY_MS - 1,
        *np.unique((reached_ms // MINUTE_MS + 1) * MINUTE_MS - 1).tolist(),
    ]
    return [[end_ms, _count(minutes, end_ms)] for end_ms in ends_ms]


def _count(minutes: Minutes, until_ms: int) -> int:
    return int(minutes.rows[minutes.first_ms <= until_ms].sum())
