"""Counts the rows of the impression and label sources by the minute, for the driver to judge them by."""

from functools import partial

from skewless.offline.engines import Span
from skewless.offline.lookup import SourceScan, rows_within
from skewless.pipelines.joins.completeness import Activity
from skewless.pipelines.specs import Source, SourceRows


def activity_of(scan: SourceScan, span: Span, now_ms: int) -> Activity:
    """Returns the activity in `span` of rows that the job has read anyway, which must cover it."""
    count = partial(_activity_in, scan.leaf, span, now_ms)
    return Activity.total(scan.with_repeats.shuffle(lambda _, rows: [count(rows)], 1).notes(Activity))


def _activity_in(leaf: Source, span: Span, now_ms: int, rows: SourceRows) -> Activity:
    return Activity.of(leaf, rows_within(span, SourceRows({}, rows.time_ms, rows.arrival_ms)), now_ms)
