"""Counts the rows of the impression and label sources by the minute, for the driver to judge them by."""

from collections.abc import Iterator
from functools import partial

from skewless.offline.engines import Emitted, Span
from skewless.offline.lookup import History, SourceScan, rows_within
from skewless.pipelines.intake import RawBatch, type_batch
from skewless.pipelines.joins.completeness import Activity
from skewless.pipelines.specs import Source, SourceRows


def activity_of(scan: SourceScan, span: Span, now_ms: int) -> Activity:
    """Returns the activity in `span` of rows that the job has read anyway, which must cover it."""
    count = partial(_activity_in, scan.leaf, span, now_ms)
    return Activity.total(scan.with_repeats.shuffle(lambda _, rows: [count(rows)], 1).notes(Activity))


def read_activity(history: History, leaf: Source, span: Span, now_ms: int) -> Activity:
    """Reads the source over `span` only for its activity. Bad rows are no evidence, and no error."""

    def count(split: int, batches: Iterator[RawBatch]) -> Emitted:
        yield Activity.total(
            _activity_in(leaf, span, now_ms, type_batch(leaf, batch).rows) for batch in batches
        )

    return Activity.total(history.open(leaf, span).scan(count, 1).notes(Activity))


def _activity_in(leaf: Source, span: Span, now_ms: int, rows: SourceRows) -> Activity:
    return Activity.of(leaf, rows_within(span, SourceRows({}, rows.time_ms, rows.arrival_ms)), now_ms)
