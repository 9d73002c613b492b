"""Writing a backfill or samples, in one piece if that fits in memory and else in parts."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from skewless.files import Place
from skewless.jobs.cli.engines import Compute
from skewless.jobs.cli.project import Project
from skewless.offline.backfill import backfill_in_parts, request_input, run_backfill
from skewless.offline.engines import Span
from skewless.offline.io.writers import output_format, write_table
from skewless.offline.lookup import StateReader, inputs_fingerprint, needed_bytes, request_rows
from skewless.offline.output import Done, Job, Output, Sink
from skewless.offline.samples import SamplesJob, build_samples, trainable_job, trainable_samples
from skewless.pipelines.specs import Scene, fingerprint, sources_read

Outcome = tuple[dict[str, Any], list[str]]
"""A summary, and warnings."""


def write_backfill(
    project: Project,
    compute: Compute,
    scene: Scene,
    rows: Path | str,
    time_column: str,
    out: Place,
    format: str | None,
) -> Outcome:
    compute.check_output(out, format)
    plan, time = project.plan, project.time_of(rows, time_column)
    needed = partial(needed_bytes, plan, sources_read(scene, with_labels=False), scene, rows)
    if whole := compute.in_memory(
        project, needed, lambda history: run_backfill(scene, request_rows(scene, rows, time), history)
    ):
        table, computed = whole
        write_table(table, out, format)
        return {
            "rows": len(table),
            "hit_rates": computed.hit_rates,
            "capped": computed.capped,
        }, computed.warnings
    output = _output(project, scene, out, format, job="backfill", time_column=time_column)
    with compute.sources(project) as sources:

        def job(sink: Sink, span: Span) -> Done:
            given = request_input(sources.engine, scene, rows, time, span)
            return backfill_in_parts(sources, scene, given, time, sink, span)

        return compute.write(sources, job, output, lambda: inputs_fingerprint(plan, scene, rows=rows))


def write_samples(
    project: Project,
    compute: Compute,
    scene: Scene,
    state: Path | str | None,
    until_ms: int | None,
    labels: Sequence[str] | None,
    out: Place,
    format: str | None,
) -> Outcome:
    compute.check_output(out, format)
    plan, goes_to_trainer = project.plan, output_format(out, format) == "tfrecord"
    needed = partial(needed_bytes, plan, sources_read(scene, with_labels=True), scene, state=state)
    build = partial(build_samples, plan, scene.name, state=state, until_ms=until_ms, labels=labels)
    if built := compute.in_memory(project, needed, build):
        table, summary = built.table, built.summary
        if goes_to_trainer:
            table, summary = trainable_samples(table, summary)
        write_table(table, out, format)
        return summary, built.warnings
    reader = None if state is None else StateReader(Place.of(state).absolute)
    output = _output(project, scene, out, format, job="samples", until_ms=until_ms, labels=labels)
    with compute.sources(project) as sources:
        job: Job = SamplesJob(sources, scene, reader, until_ms, labels)
        job = trainable_job(job) if goes_to_trainer else job
        return compute.write(sources, job, output, lambda: inputs_fingerprint(plan, scene, state=state))


def _output(project: Project, scene: Scene, out: Place, format: str | None, **arguments: object) -> Output:
    fingerprints = {"plan": project.plan.fingerprint, "scene": fingerprint(scene)}
    return Output(
        out, output_format(out, format), {**arguments, "scene": scene.name, "fingerprints": fingerprints}
    )
