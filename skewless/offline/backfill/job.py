"""The backfill job: reads the rows, computes their features, and hands the result to a sink."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from skewless.errors import InputError
from skewless.offline.backfill.requests import NumberedRequests, partition_requests, requests_spec
from skewless.offline.engines import Compute, Emitted, Partitioned, Span, add_up
from skewless.offline.index import Dependency, IndexedHistory, feature_dependencies
from skewless.offline.lookup import (
    Computed,
    FileFeatures,
    History,
    LookupCounts,
    RequestRows,
    SceneRows,
    compute_features,
    needed_bytes,
    time_spelling,
)
from skewless.offline.output import Destination, JobResult, JobSummary, OutputRows, Sink, gather
from skewless.pipelines.columns import Column, to_arrow
from skewless.pipelines.intake import find_name
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import DAY_MS, REQUEST_TIME, Scene, TimeColumn, sources_read


@dataclass(frozen=True)
class _BackfillCounts:
    rows: int
    rows_by_day: Mapping[int, int]
    lookups: LookupCounts


def backfill_job(
    scene: Scene, rows: object, time: str | TimeColumn, history: History, sink: Sink, span: Span
) -> JobResult:
    """Gives the sink the rows whose time is in `span`, each with the scene's features as of that time."""
    requests, count = partition_requests(history, scene, rows, time_spelling(time), span)
    cuts = count * np.arange(1, requests.partitions) // requests.partitions
    return add_features(scene, requests, cuts, history, sink, span)


def add_features(
    scene: Scene,
    requests: Partitioned[NumberedRequests],
    cuts: Ints,
    history: History,
    sink: Sink,
    span: Span,
) -> JobResult:
    """Gives the sink the requests with their features. `cuts` divide the requests' numbers evenly."""
    files = FileFeatures(history, span)
    computed = compute_features(scene, scene.columns, requests.map(partial(_scene_rows, scene)), files)

    def emit(number: int, both: tuple[NumberedRequests, Computed]) -> Emitted:
        (own, numbers), (features, lookups) = both
        table = with_features(scene, own, features)
        days, counts = np.unique(own.time_ms[: 0 if span == Span() else None] // DAY_MS, return_counts=True)
        yield _BackfillCounts(len(own), dict(zip(days.tolist(), counts.tolist(), strict=True)), lookups)
        yield table.schema
        yield from sink(OutputRows(number, table, own.time_ms, numbers, cuts))

    output = requests.combine(computed, lambda *both: both).run(emit, requests.partitions)
    total, schema = add_up(output.notes(_BackfillCounts)), output.notes(pa.Schema)[0]
    warnings = files.warnings(scene, computed, total.lookups)
    if scene.across and find_name("request_id", schema.names, "the rows") is None:
        warnings.append("the rows have no `request_id`, so each is a request with one candidate")
    summary = {
        "rows": total.rows,
        "hit_rates": total.lookups.hit_rates,
        "capped": dict(sorted(total.lookups.capped.items())),
    }
    return JobResult(output, schema, summary, warnings, lambda day: {"rows": total.rows_by_day.get(day, 0)})


def run_backfill(
    scene: Scene, rows: object, history: History, time: str | TimeColumn = REQUEST_TIME
) -> tuple[pa.Table, JobResult]:
    """Returns the rows with their features as one table, and the job's summary and warnings."""
    return gather(history, partial(backfill_job, scene, rows, time))


def write_backfill(
    history: History,
    compute: Compute,
    scene: Scene,
    rows: Path | str,
    time: TimeColumn,
    destination: Destination,
) -> JobSummary:
    """Writes the rows with their features, on the engine that `compute` picks."""
    plan, sources = history.plan, sources_read(scene, with_labels=False)
    return destination.write(
        history,
        compute,
        partial(backfill_job, scene, rows, time),
        about={"job": "backfill", "time_column": time.column},
        scene=scene,
        estimate=lambda enough: needed_bytes(plan, sources, scene, rows, enough=enough, pins=history.pins),
        inputs=partial(_dependencies, scene, rows, time),
    )


def _dependencies(
    scene: Scene, rows: object, time: TimeColumn, history: IndexedHistory, span: Span, _: bool
) -> dict[str, Dependency]:
    index = history.requests(scene, rows, requests_spec(scene, time))
    return {
        "rows": lambda earlier: index.record(span, [index.minutes(span)], [], earlier),
        **feature_dependencies(history, scene, span, span.last_ms),
    }


def with_features(scene: Scene, rows: RequestRows, features: Mapping[str, Column]) -> pa.Table:
    added = _added_features(scene, rows)
    arrays = [*rows.table.columns, *(to_arrow(features[name]) for name in added)]
    return pa.Table.from_arrays(arrays, names=[*rows.table.schema.names, *added])


def _scene_rows(scene: Scene, own: NumberedRequests) -> SceneRows:
    _added_features(scene, own.rows)  # Refuses a clash before any source is read.
    return own.rows.scene_rows(scene)


def _added_features(scene: Scene, rows: RequestRows) -> list[str]:
    """Returns the features that become new columns. Raises if the rows have a column of such a name."""
    added = [name for name in scene.features if name not in scene.columns and name != REQUEST_TIME]
    if clashes := [name for name in added if name in rows.table.schema.names]:
        raise InputError(
            f"the rows already have a column {clashes[0]!r}, which is a feature of scene {scene.name!r}; "
            "rename or drop it"
        )
    return added
