"""Runs the samples job, into a table or into files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from skewless.clock import wall_clock_ms
from skewless.feature_defs.plan import Plan
from skewless.offline.engines import Compute
from skewless.offline.lookup import History, StateReader, needed_bytes
from skewless.offline.output import Destination, JobSummary, gather
from skewless.offline.samples.job import SamplesJob
from skewless.pipelines.specs import Scene, sources_read


@dataclass(frozen=True)
class Samples:
    """`summary` is ready for JSON.

    `warnings` leave out those of reading the sources, which `History` keeps.
    """

    table: pa.Table
    summary: dict[str, Any]
    warnings: list[str]


def build_samples(
    plan: Plan,
    scene: str,
    history: History,
    *,
    state: Path | str | None,
    until_ms: int | None,
    labels: Sequence[str] | None = None,
    clock: Callable[[], int] = wall_clock_ms,
) -> Samples:
    """Returns the scene's closed samples, in order of impression time, request id and key.

    With no `state`, features are backfilled for the impression log alone. `until_ms` states that the logs are
    complete up to that time; without it, each label source has to show how far it is.
    `labels` selects labels, by default all.
    """
    reader = None if state is None else StateReader(state)
    table, result = gather(history, SamplesJob(plan.scene(scene), reader, until_ms, labels, now_ms=clock()))
    return Samples(table, result.summary, result.warnings)


def write_samples(
    history: History,
    compute: Compute,
    scene: Scene,
    destination: Destination,
    *,
    state: Path | str | None,
    until_ms: int | None,
    labels: Sequence[str] | None = None,
) -> JobSummary:
    """Writes what `build_samples` gives, on the engine that `compute` picks.

    A trainer reads TFRecord without `Feed`, which would leave out unverified samples. So those are not
    written.
    """
    plan, sources = history.plan, sources_read(scene, with_labels=True)
    reader = None if state is None else StateReader(state)
    job = SamplesJob(scene, reader, until_ms, labels, only_verified=destination.format == "tfrecord")
    return destination.write(
        history,
        compute,
        job,
        about={"job": "samples", "until_ms": until_ms, "labels": labels},
        scene=scene,
        estimate=lambda enough: needed_bytes(
            plan, sources, scene, state=state, enough=enough, pins=history.pins
        ),
        inputs=job.dependencies,
    )
