"""`check`: what was served against what a backfill computes, or our values against another system's."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from skewless.jobs.cli import options
from skewless.jobs.cli.days import day_options, repeats_within, require_days
from skewless.jobs.cli.engines import engine_options
from skewless.jobs.cli.exits import DIFFERENCE_FOUND
from skewless.jobs.cli.printing import counted, data_health, print_result, section, share

if TYPE_CHECKING:
    from skewless.consistency.differences import Report
    from skewless.offline.engines import Compute

_MAX_LISTED = 20


def _rates(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, float]:
    from skewless.errors import InputError, suggest
    from skewless.feature_defs.parsing.schema import ANY_CAUSE, CAUSES, number

    rates = {}
    for cause, text in options.pairs(ctx, param, values).items():
        if cause not in (*CAUSES, ANY_CAUSE):
            raise click.BadParameter(f"unknown cause {cause!r}{suggest(cause, (*CAUSES, ANY_CAUSE))}")
        try:
            rates[cause] = float(number(text))
        except InputError as error:
            raise click.BadParameter(str(error)) from None
        if not 0 <= rates[cause] <= 1:
            raise click.BadParameter(f"expected a share from 0 to 1, found {text}")
    return rates


@click.command()
@options.project
@options.scene
@click.option("--state", type=options.FOLDER_OR_URI, help="The state folder that served the requests.")
@click.option("--out", required=True, type=options.FOLDER_OR_URI, help="Gets report.html and report.json.")
@click.option(
    "--allow",
    multiple=True,
    metavar="CAUSE=SHARE",
    callback=_rates,
    help="Rows that may mismatch. May be repeated.",
)
@click.option("--against", metavar="FILE", help="Compare with another system's values instead.")
@options.names("--on", "With --against: the columns to join on.")
@click.option(
    "--column",
    "names",
    multiple=True,
    metavar="OURS=THEIRS",
    callback=options.pairs,
    help="With --against: their name for a column.",
)
@click.option("--rows", metavar="FILE", help="With --against: backfill these rows for our side.")
@options.time_column
@options.data_locations
@day_options("Check only the requests of the UTC days from this one.")
@repeats_within
@engine_options()
@options.as_json
def check(
    folder: Path,
    scene: str,
    state: Path | str | None,
    out: Path | str,
    allow: dict[str, float],
    against: str | None,
    on: tuple[str, ...] | None,
    names: dict[str, str],
    rows: str | None,
    time_column: str,
    data: Path | None,
    sources: dict[str, list[str]],
    days: range | None,
    repeats_within_ms: int | None,
    compute: Compute,
    as_json: bool,
) -> None:
    """Compare served features with an offline recomputation, and name the causes.

    With --against, our side is what --state served, or a backfill of --rows, or else of FILE's own rows.

    The exit status is 1 if more differs than is allowed, or if there was nothing to compare.
    """
    from skewless.consistency.check import OtherSystem, check_against, run_check
    from skewless.consistency.report import FILE_NAMES, write_report
    from skewless.files import Place
    from skewless.jobs.cli.project import Project

    if against is None and (on or names or rows):
        raise click.UsageError("--on, --column and --rows go with --against")
    if state and rows:
        raise click.UsageError("give --state or --rows, not both")
    if against is not None and compute.engine != "local":
        raise click.UsageError("--against runs only with --engine local")
    require_days(days, repeats_within=repeats_within_ms)
    project = Project.open(folder, data, sources, beside=out, repeats_within_ms=repeats_within_ms)
    place = Place.of(out)
    for name in FILE_NAMES:
        project.check_output(place / name, against, rows)
    if against is not None:
        against, rows = project.as_declared(against), rows and project.as_declared(rows)
        theirs, time = OtherSystem(against, on or (), names), project.time_of(rows, time_column)
        report = check_against(
            project.history, compute, scene, theirs, state=state, rows=rows, time=time, allow=allow, days=days
        )
    elif state is not None:
        report = run_check(project.history, compute, scene, state, allow, days)
    else:
        raise click.UsageError("Missing option '--state'.")
    write_report(report, place)
    summary = {**report.to_json(), "out": str(place), **project.health(report.warnings)}
    print_result(
        summary, [*_lines(report), *data_health(summary), f"Report: {place / 'report.html'}"], as_json
    )
    if not report.passed:
        click.get_current_context().exit(DIFFERENCE_FOUND)


def _root_causes(report: Report) -> list[str]:
    lines = ["Root causes:"] if report.findings else []
    for found in list(report.findings.values())[:_MAX_LISTED]:
        size = f"{counted(found.rows, 'row')} ({share(found.rows, report.rows)})"
        lines.append(f"  {found.title}: {size}{', allowed' if found.allowed else ''}")
        lines += [f"    {line}" for line in (*found.changes, found.advice)]
    return lines


def _lines(report: Report) -> list[str]:
    features = sorted(report.all_features.items(), key=lambda item: -item[1].mismatched)
    differing = [
        (name, f"{found.mismatched:,} of {found.compared:,}: {', '.join(found.causes)}")
        for name, found in features
        if found.mismatched
    ]
    suspected = [(name, found.suspected) for name, found in features if found.suspected]
    scores = report.scores
    return [
        f"{'Passed' if report.passed else 'Failed'}. {report.verdict}.",
        *([f"Scores that differ: {scores.mismatched:,} of {scores.compared:,}"] if scores else []),
        *_root_causes(report),
        *section("Values that differ", dict(differing[:_MAX_LISTED])),
        *([f"  and {len(differing) - _MAX_LISTED:,} more"] if len(differing) > _MAX_LISTED else []),
        *section("Suspects in rows that do not verify", dict(suspected[:_MAX_LISTED])),
        *section("Rows left out", report.left_out),
    ]
