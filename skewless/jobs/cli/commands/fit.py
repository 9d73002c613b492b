"""`fit`: vocabularies, boundaries and scales from history."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from skewless.jobs.cli import options
from skewless.jobs.cli.days import day_options
from skewless.jobs.cli.engines import engine_options
from skewless.jobs.cli.printing import counted, data_health, print_result, section

if TYPE_CHECKING:
    from skewless.offline.engines import Compute


@click.command()
@options.project
@click.argument("names", metavar="[NAME]...", nargs=-1)
@options.until("Learn only from what was known at this time. By default, from everything.")
@click.option("--rows", type=options.PATH_OR_URI, help="Requests for a scene. By default, its impressions.")
@options.time_column
@options.data_locations
@day_options("Learn only from the rows or requests of the UTC days from this one.")
@engine_options()
@options.as_json
def fit(
    folder: Path,
    names: tuple[str, ...],
    until_ms: int | None,
    rows: Path | str | None,
    time_column: str,
    data: Path | None,
    sources: dict[str, list[str]],
    days: range | None,
    compute: Compute,
    as_json: bool,
) -> None:
    """Learn vocabularies, boundaries and scales from history.

    Fits each NAME under `fitted`, or all of them, and writes DIR/fitted/.
    """
    from skewless.feature_defs.parsing import MANIFEST
    from skewless.jobs.cli.project import Project
    from skewless.jobs.project.fit import Fitting, run_fit

    fitting, out = Fitting(folder, names), folder / MANIFEST.parent
    project = Project.open(folder, data, sources, beside=out, plan=fitting.plan)
    project.check_output(folder / MANIFEST, rows)
    time, rows = project.time_of(rows, time_column), rows and project.as_declared(rows)
    fitted, warnings, fingerprint = run_fit(fitting, project.history, compute, rows, time, until_ms, days)
    summary = {
        "fitted": fitted,
        "until_ms": until_ms,
        "out": str(out),
        **project.health(warnings),
        "plan": fingerprint,
    }
    lines = section(f"Fitted into {out}", {name: _text(learned) for name, learned in fitted.items()})
    print_result(summary, [*lines, *data_health(summary)], as_json)


def _text(learned: dict[str, Any]) -> str:
    values = [
        f"{key} {value:,}" if key == "size" else f"{key} {value:.6g}"
        for key, value in learned.items()
        if key != "count"
    ]
    return f"{', '.join(values)}, from {counted(learned['count'], 'value')}"
