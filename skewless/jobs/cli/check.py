"""`check`: what was served against what a backfill computes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from skewless.jobs.cli import options
from skewless.jobs.cli.exits import DIFFERENCE_FOUND
from skewless.jobs.cli.printing import data_health, print_result, section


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
        project.check_output(out / name)
    report = job.check(project.plan, scene, state, project.history)
    write_report(report, out)
    summary = {**report.to_json(), "out": str(out), **project.health(report.warnings)}
    print_result(
        summary, [*_findings(summary), *data_health(summary), f"Report: {out / 'report.html'}"], as_json
    )
    if not report.passed:
        click.get_current_context().exit(DIFFERENCE_FOUND)


def _findings(summary: Mapping[str, Any]) -> list[str]:
    features = {**summary["features"], **summary["inputs"]}
    differing = {
        name: f"{found['mismatched']:,} of {found['compared']:,}"
        for name, found in features.items()
        if found["mismatched"]
    }
    suspected = {name: found["suspected"] for name, found in features.items() if found["suspected"]}
    return [
        f"{'Passed' if summary['passed'] else 'Failed'}. {summary['verdict']}.",
        *section("Values that differ", differing),
        *section("Suspects in rows that do not verify", suspected),
        *section(
            "Winners left out", {reason: count for reason, count in summary["left_out"].items() if count}
        ),
    ]
