"""`check`: what was served against what a backfill computes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from skewless.jobs.cli import options
from skewless.jobs.cli.exits import DIFFERENCE_FOUND
from skewless.jobs.cli.printing import counted, data_health, print_result, section


@click.command()
@options.project
@options.scene
@click.option(
    "--state", required=True, type=options.FOLDER, help="The state folder that served the requests."
)
@click.option("--out", required=True, type=options.FOLDER, help="Gets report.html and report.json.")
@options.data_locations
@options.as_json
def check(
    folder: Path,
    scene: str,
    state: Path,
    out: Path,
    data: Path | None,
    sources: dict[str, list[str]],
    as_json: bool,
) -> None:
    """Compare served features with an offline recomputation.

    The exit status is 1 if they differ, or if there was nothing to compare.
    """
    from skewless.consistency import check as job
    from skewless.consistency.report import write_report
    from skewless.jobs.cli.project import Project

    project = Project.open(folder, data, sources, beside=out)
    for name in ("report.html", "report.json"):
        project.protect_inputs(out / name)
    report = job.check(project.plan, scene, state, project.history)
    write_report(report, out)
    found = report.to_json()
    summary = {**found, "passed": report.passed, "out": str(out), **project.health(found.get("warnings", ()))}
    print_result(
        summary, [*_findings(summary), *data_health(summary), f"Report: {out / 'report.html'}"], as_json
    )
    if not report.passed:
        click.get_current_context().exit(DIFFERENCE_FOUND)


def _findings(summary: Mapping[str, Any]) -> list[str]:
    if not summary["rows"]:
        return ["Failed: there was nothing to compare. No winner of this scene is in the logs."]
    differing = {
        name: f"{counts['mismatched']:,} of {counts['compared']:,}"
        for name, counts in summary["features"].items()
        if counts["mismatched"]
    }
    verdict = "Passed" if summary["passed"] else "Failed"
    return [
        f"{verdict}: {summary['mismatched_rows']:,} of {counted(summary['rows'], 'row')} differ, "
        f"over {counted(len(summary['features']), 'feature')}.",
        *section("Values that differ", differing),
    ]
