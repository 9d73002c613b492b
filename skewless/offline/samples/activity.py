"""The activity of sources, summed up by tasks for the driver to judge."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from skewless.offline.engines import Emitted, Span
from skewless.offline.lookup import Held, Sources
from skewless.pipelines.intake import RawBatch, type_batch
from skewless.pipelines.joins.completeness import Activity
from skewless.pipelines.specs import Source, SourceRows


def held_activity(sources: Sources, held: Held, span: Span, now_ms: int) -> Activity:
    """The activity in `span` of rows that the job holds anyway, which must cover it."""
    count = partial(_activity_in, held.leaf, span, now_ms)
    counted = held.routed(sources.engine, lambda rows: [count(rows)], 1, repeats=True)
    return Activity.total(counted.notes(Activity))


def scanned_activity(sources: Sources, leaf: Source, span: Span, now_ms: int) -> Activity:
    """Reads the source over `span`, and keeps nothing else of it. Bad rows are no evidence, and no error."""

    def task(split: int, batches: Iterator[RawBatch]) -> Emitted:
        yield Activity.total(
            _activity_in(leaf, span, now_ms, type_batch(leaf, batch).rows) for batch in batches
        )

    return Activity.total(sources.input_of(leaf, span).scan(task, 1).notes(Activity))


def _activity_in(leaf: Source, span: Span, now_ms: int, rows: SourceRows) -> Activity:
    inside = np.flatnonzero(span.holds(rows.time_ms))
    return Activity.of(leaf, SourceRows({}, rows.time_ms[inside], rows.arrival_ms[inside]), now_ms)
