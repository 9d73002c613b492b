"""Samples for a format that a trainer reads without `Feed`, and which so must not hold unverified ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from skewless.offline.engines import Emitted, Span, added, split, taken
from skewless.offline.io.writers import is_trainable, label_names
from skewless.offline.output import Done, Job, Result, Sink
from skewless.pipelines.columns import from_arrow
from skewless.pipelines.joins import is_positive
from skewless.pipelines.specs import DAY_MS


class _LeftOut(NamedTuple):
    """What leaving out some samples of a day adds to its counts."""

    day: int
    change: dict[str, Any]


def trainable_samples(samples: pa.Table, summary: Mapping[str, Any]) -> tuple[pa.Table, dict[str, Any]]:
    """The samples less the unverified ones, and a summary that counts those as left out."""
    if (kept := is_trainable(samples)).all():
        return samples, dict(summary)
    change = _change(taken(samples, np.flatnonzero(~kept)))
    return taken(samples, np.flatnonzero(kept)), _changed(summary, [change])


def trainable_job(job: Job) -> Job:
    """As `trainable_samples`, for a job in parts."""

    def run(sink: Sink, span: Span) -> Done:
        def filtering(result: Result) -> Emitted:
            kept, days = is_trainable(result.table), result.time_ms // DAY_MS
            first, rows = int(days.min()) if len(days) else 0, np.flatnonzero(kept)
            for day, samples in split(result.table, np.where(kept, -1, days - first)):
                yield _LeftOut(first + day, _change(samples))
            table = taken(result.table, rows)
            yield from sink(
                result._replace(table=table, time_ms=result.time_ms[rows], order=result.order[rows])
            )

        done = job(filtering, span)
        notes = done.finished.notes(_LeftOut)
        days = {
            day: _changed(counts, [note.change for note in notes if note.day == day])
            for day, counts in done.days.items()
        }
        return replace(done, summary=_changed(done.summary, [note.change for note in notes]), days=days)

    return run


def _change(left_out: pa.Table) -> dict[str, Any]:
    positives = {
        name: {"positives": -int(np.count_nonzero(is_positive(from_arrow(left_out[name]))))}
        for name in label_names(left_out.schema)
    }
    return {"samples": -len(left_out), "left_out": {"unverified": len(left_out)}, "labels": positives}


def _changed(counts: Mapping[str, Any], changes: list[dict[str, Any]]) -> dict[str, Any]:
    before = {name: counts[name] for name in ("samples", "left_out", "labels")}
    return {**counts, **added([before, *changes])}
