"""`materialize` and `replay`: commands that fill a state folder from history."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from skewless.jobs.cli import options
from skewless.jobs.cli.days import day_options
from skewless.jobs.cli.engines import engine_options
from skewless.jobs.cli.printing import counted, data_health, print_result, section

if TYPE_CHECKING:
    from skewless.offline.engines import Compute

_LOADED = "{applied:,} applied of {read:,} read: {added:,} added, {changed:,} changed, {removed:,} removed"


@click.command()
@options.project
@click.option("--state", required=True, type=options.FOLDER, help="The state folder; made if it is missing.")
@options.store
@options.data_locations
@day_options("Load and correct only the rows from this UTC day on.")
@click.option(
    "--remove-missing", is_flag=True, help="Also remove the rows of files that are missing or empty."
)
@engine_options()
@options.as_json
def materialize(
    folder: Path,
    state: Path,
    store: str | None,
    data: Path | None,
    sources: dict[str, list[str]],
    days: range | None,
    remove_missing: bool,
    compute: Compute,
    as_json: bool,
) -> None:
    """Load the sources' history into the online store.

    Run it again whenever the files change. It adds the rows that the store lacks, and corrects those that
    were changed or removed.
    """
    from skewless.jobs.admin import materialize as job
    from skewless.jobs.cli.project import Project
    from skewless.offline.engines import Span

    project = Project.open(folder, data, sources, beside=state)
    span = Span.of_days(days)
    loaded, warnings = job.materialize(
        project.history, compute, state, store, span=span, remove_missing=remove_missing
    )
    summary = {
        "plan": project.plan.fingerprint,
        "state": str(state),
        "sources": loaded,
        **project.health(warnings),
    }
    counts = {name: _LOADED.format(**rows) for name, rows in loaded.items()}
    lines = [f"Loaded {counted(len(loaded), 'source')} into {state}.", *section("Rows", counts)]
    print_result(summary, [*lines, *data_health(summary)], as_json)


@click.command()
@options.project
@options.scene
@click.option("--rows", type=options.ANY_PATH, help="The requests. By default, the scene's impressions.")
@click.option("--state", required=True, type=options.FOLDER, help="A new or empty state folder.")
@click.option("--out", type=options.ANY_PATH, help="Gets what was served, losers included.")
@options.time_column
@options.out_format
@options.data_locations
@day_options("Serve only the requests of the UTC days from this one.")
@options.as_json
def replay(
    folder: Path,
    scene: str,
    rows: Path | None,
    state: Path,
    out: Path | None,
    time_column: str,
    out_format: str | None,
    data: Path | None,
    sources: dict[str, list[str]],
    days: range | None,
    as_json: bool,
) -> None:
    """Play history through the online path, on a simulated clock.

    Rows with one request_id are one request. An optional boolean column, won, marks the winners.
    """
    from skewless.jobs.admin import replay as job
    from skewless.jobs.cli.project import Project
    from skewless.offline.io.writers import write_table
    from skewless.offline.lookup import request_rows

    project = Project.open(folder, data, sources, beside=out or state)
    if out is not None:
        project.check_output(out, rows, state)
    time = project.time_of(rows, time_column)
    given = None if rows is None else request_rows(project.plan.scene(scene), project.as_declared(rows), time)
    save = None if out is None else partial(write_table, path=out, format=out_format)
    replayed = job.replay(
        project.plan,
        scene,
        given,
        state,
        project.history,
        keep_served=out is not None,
        save_served=save,
        days=days,
    )
    counts = replayed.summary
    unknown = [
        f"{rows} has no column {name!r}, so that `win` value is null"
        for name, type in project.plan.scene(scene).win.items()
        if given is not None and given.extra(name, type) is None
    ]
    about = {"plan": project.plan.fingerprint, "scene": scene, "state": str(state), "out": out and str(out)}
    summary = {**about, **counts, **project.health(unknown)}
    lines = [
        f"Replayed {counted(counts['requests'], 'request')} into {state}: "
        f"{counted(counts['rows'], 'row')} served, {counts['winners']:,} won.",
        *([f"Wrote what was served to {out}."] if out else []),
        *section("Rows ingested", counts["ingested"]),
    ]
    print_result(summary, [*lines, *data_health(summary)], as_json)
