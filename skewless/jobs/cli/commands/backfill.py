"""`backfill`: point-in-time features for given rows."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from skewless.jobs.cli import options
from skewless.jobs.cli.engines import engine_options
from skewless.jobs.cli.printing import counted, data_health, days_written, print_result

if TYPE_CHECKING:
    from skewless.offline.engines import Compute


@click.command()
@options.project
@options.scene
@click.option(
    "--rows", required=True, type=options.PATH_OR_URI, help="The scene's columns and a time per row."
)
@click.option("--out", required=True, type=options.PATH_OR_URI, help="Gets the rows with their features.")
@options.time_column
@options.out_format
@options.data_locations
@engine_options(daily=True)
@options.as_json
def backfill(
    folder: Path,
    scene: str,
    rows: Path | str,
    out: Path | str,
    time_column: str,
    out_format: str | None,
    data: Path | None,
    sources: dict[str, list[str]],
    compute: Compute,
    days: range | None,
    repeats_within_ms: int | None,
    as_json: bool,
) -> None:
    """Add features to rows, each as it stood at the row's own time."""
    from skewless.files import Place
    from skewless.jobs.cli.project import Project
    from skewless.offline.backfill import write_backfill
    from skewless.offline.io.writers import output_format
    from skewless.offline.output import Destination

    project, place = (
        Project.open(folder, data, sources, beside=out, repeats_within_ms=repeats_within_ms),
        Place.of(out),
    )
    project.check_output(out, rows)
    spec = project.plan.scene(scene)
    time, destination = (
        project.time_of(rows, time_column),
        Destination(place, output_format(place, out_format), days),
    )
    counts, warnings = write_backfill(project.history, compute, spec, rows, time, destination)
    about = {"plan": project.plan.fingerprint, "features": list(spec.features)}
    summary = {**about, **counts, "out": str(place), **project.health(warnings)}
    headline = (
        f"Wrote {counted(counts['rows'], 'row')} with {counted(len(spec.features), 'feature')} to {place}."
    )
    print_result(summary, [headline, *days_written(summary), *data_health(summary)], as_json)
