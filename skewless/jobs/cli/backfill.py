"""`backfill`: point-in-time features for given rows."""

from pathlib import Path

import click

from skewless.jobs.cli import options
from skewless.jobs.cli.printing import counted, data_health, print_result


@click.command()
@options.project
@options.scene
@click.option("--rows", required=True, type=options.ANY_PATH, help="The scene's columns and a time per row.")
@click.option("--out", required=True, type=options.ANY_PATH, help="Gets the rows with their features.")
@options.time_column
@options.out_format
@options.data_locations
@options.as_json
def backfill(
    folder: Path,
    scene: str,
    rows: Path,
    out: Path,
    time_column: str,
    out_format: str | None,
    data: Path | None,
    sources: dict[str, list[str]],
    as_json: bool,
) -> None:
    """Add features to rows, each as it stood at the row's own time."""
    from skewless.jobs.cli.project import Project
    from skewless.offline.backfill import run_backfill
    from skewless.offline.files import write_table
    from skewless.offline.request_rows import request_rows

    project = Project.open(folder, data, sources, beside=out)
    project.check_output(out, rows)
    spec = project.plan.scene(scene)
    table, computed = run_backfill(spec, request_rows(spec, rows, time_column), project.history)
    write_table(table, out, out_format)
    summary = {
        "rows": table.num_rows,
        "features": list(spec.features),
        "out": str(out),
        "hit_rates": computed.hit_rates,
        "capped": computed.capped,
        **project.health(computed.warnings),
    }
    headline = (
        f"Wrote {counted(table.num_rows, 'row')} with {counted(len(spec.features), 'feature')} to {out}."
    )
    print_result(summary, [headline, *data_health(summary)], as_json)
