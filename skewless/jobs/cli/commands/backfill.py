"""`backfill`: point-in-time features for given rows."""

from pathlib import Path

import click

from skewless.jobs.cli import options
from skewless.jobs.cli.engines import Compute, engine_options
from skewless.jobs.cli.printing import counted, data_health, days_written, print_result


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
    as_json: bool,
) -> None:
    """Add features to rows, each as it stood at the row's own time."""
    from skewless.files import Place
    from skewless.jobs.cli.project import Project
    from skewless.jobs.cli.tables import write_backfill

    project, place = Project.open(folder, data, sources, beside=out), Place.of(out)
    project.check_output(out, rows)
    spec = project.plan.scene(scene)
    counts, warnings = write_backfill(project, compute, spec, rows, time_column, place, out_format)
    about = {"plan": project.plan.fingerprint, "features": list(spec.features)}
    summary = {**about, **counts, "out": str(place), **project.health(warnings)}
    headline = (
        f"Wrote {counted(counts['rows'], 'row')} with {counted(len(spec.features), 'feature')} to {place}."
    )
    print_result(summary, [headline, *days_written(summary), *data_health(summary)], as_json)
