"""`samples`: logs, impressions and labels into a training set."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from skewless.jobs.cli import options
from skewless.jobs.cli.printing import counted, data_health, print_result, section, share


@click.command()
@options.project
@options.scene
@click.option("--state", type=options.FOLDER, help="The logs to join. Without it, features are backfilled.")
@click.option("--out", required=True, type=options.ANY_PATH, help="Gets the samples.")
@options.until("The logs are complete up to this time. By default, now.")
@click.option("--labels", multiple=True, metavar="A,B", help="The labels to build. By default, all.")
@options.out_format
@options.data_locations
@options.as_json
def samples(
    folder: Path,
    scene: str,
    state: Path | None,
    out: Path,
    until_ms: int | None,
    labels: tuple[str, ...],
    out_format: str | None,
    data: Path | None,
    sources: dict[str, list[str]],
    as_json: bool,
) -> None:
    """Join stage logs, impressions and labels into samples.

    TIME is ISO 8601 text, in UTC unless it has an offset, or an integer of milliseconds.
    """
    from skewless.jobs.cli.project import Project
    from skewless.offline.files import write_table
    from skewless.offline.samples import build_samples

    project = Project.open(folder, data, sources, beside=out)
    project.check_output(out, state)
    selected = [name.strip() for names in labels for name in names.split(",")] or None
    built = build_samples(
        project.plan, scene, project.history, state=state, until_ms=until_ms, labels=selected
    )
    write_table(built.table, out, out_format)
    summary = {**built.summary, "out": str(out), **project.health(built.warnings)}
    print_result(summary, _lines(summary), as_json)


def _lines(summary: Mapping[str, Any]) -> list[str]:
    labels = {
        name: ", ".join(f"{count:,} {what}" for what, count in counts.items())
        for name, counts in summary["labels"].items()
    }
    return [
        f"Wrote {counted(summary['samples'], 'sample')} to {summary['out']}, "
        f"from {counted(summary['impressions'], 'impression')}.",
        f"Verified against what was served: {summary['verified']:,} "
        f"({share(summary['verified'], summary['samples'])})",
        *section("Impressions left out", summary["left_out"]),
        *section("Labels", labels),
        *data_health(summary),
    ]
