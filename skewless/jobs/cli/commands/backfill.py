"""`backfill`: point-in-time features for given rows, or for every key of a group."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from skewless.jobs.cli import options
from skewless.jobs.cli.days import day_options, fill, repeats_within, require_days
from skewless.jobs.cli.engines import engine_options
from skewless.jobs.cli.printing import counted, data_health, days_written, print_result, written

if TYPE_CHECKING:
    from skewless.offline.engines import Compute


@click.command()
@options.project
@click.option("--scene", metavar="NAME", help="The scene, as named under `scenes`.")
@click.option("--rows", type=options.PATH_OR_URI, help="The scene's columns and a time per row.")
@click.option("--group", metavar="NAME", help="In place of --rows: a row for every key of this group.")
@options.time_option("--at", "With --group: the time of the rows. With --from, it is each day's start.")
@click.option("--out", required=True, type=options.PATH_OR_URI, help="Gets the rows with their features.")
@options.time_column
@options.file_or_table_format
@options.data_locations
@day_options("Write a folder for each UTC day of requests, from this one.")
@fill
@repeats_within
@engine_options()
@options.as_json
def backfill(
    folder: Path,
    scene: str | None,
    rows: Path | str | None,
    group: str | None,
    at_ms: int | None,
    out: Path | str,
    time_column: str,
    out_format: str | None,
    data: Path | None,
    sources: dict[str, list[str]],
    compute: Compute,
    days: range | None,
    fill: bool,
    repeats_within_ms: int | None,
    as_json: bool,
) -> None:
    """Add features to rows, each as it stood at the row's own time.

    With --group, the rows are all of its keys. They get its features, or those of --scene.
    """
    from skewless.files import Place
    from skewless.jobs.cli.project import Project
    from skewless.offline.backfill import EveryKey, write_backfill, write_every_key
    from skewless.offline.output import Destination, destination_format

    require_days(days, fill=fill, repeats_within=repeats_within_ms)
    _check_rows(scene, rows, group, at_ms, days)
    project = Project.open(folder, data, sources, beside=out, repeats_within_ms=repeats_within_ms)
    project.check_output(place := Place.of(out), rows)
    destination = Destination(place, destination_format(place, out_format), days, fill)
    if group is not None:
        job = EveryKey.of(project.plan, group, at_ms, scene)
        spec, (counts, warnings) = job.scene, write_every_key(project.history, compute, job, destination)
    else:
        assert scene is not None and rows is not None
        spec, time = project.plan.scene(scene), project.time_of(rows, time_column)
        rows = project.as_declared(rows)
        counts, warnings = write_backfill(project.history, compute, spec, rows, time, destination)
    about = {"plan": project.plan.fingerprint, "features": list(spec.features)}
    summary = {**about, **counts, "out": str(place), **project.health(warnings)}
    headline = (
        written(summary, f"{counted(counts['rows'], 'row')} with {counted(len(spec.features), 'feature')}")
        + "."
    )
    print_result(summary, [headline, *days_written(summary), *data_health(summary)], as_json)


def _check_rows(
    scene: str | None, rows: object, group: str | None, at_ms: int | None, days: range | None
) -> None:
    """Raises unless the options say in exactly one way which rows to compute."""
    if group is None:
        if at_ms is not None:
            raise click.UsageError("--at goes with --group")
        for flag, value in {"--scene": scene, "--rows": rows}.items():
            if value is None:
                raise click.UsageError(f"Missing option '{flag}'.")
    elif rows is not None:
        raise click.UsageError("give --rows or --group, not both")
    elif (at_ms is None) == (days is None):
        raise click.UsageError("--group needs either --at or --from")
