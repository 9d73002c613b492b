"""`samples`: logs, impressions and labels into a training set."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from skewless.jobs.cli import options
from skewless.jobs.cli.days import day_options, fill, repeats_within, require_days
from skewless.jobs.cli.engines import engine_options
from skewless.jobs.cli.exits import UNFINISHED
from skewless.jobs.cli.printing import (
    counted,
    data_health,
    days_written,
    print_result,
    section,
    share,
    written,
)

if TYPE_CHECKING:
    from skewless.offline.engines import Compute


@click.command()
@options.project
@options.scene
@click.option(
    "--state", type=options.FOLDER_OR_URI, help="The logs to join. Without it, features are backfilled."
)
@click.option("--out", required=True, type=options.PATH_OR_URI, help="Gets the samples.")
@options.until(
    "State that the logs are complete up to this time. By default, each source must show how far it is."
)
@options.labels
@options.file_or_table_format
@click.option(
    "--layout",
    type=click.Choice(["sample", "request"]),
    default="sample",
    help="What a Parquet row holds: one sample, or all of a request's, with the request's values once.",
)
@options.data_locations
@day_options("Write a folder for each UTC day of impressions, from this one.")
@fill
@repeats_within
@engine_options()
@options.as_json
def samples(
    folder: Path,
    scene: str,
    state: Path | str | None,
    out: Path | str,
    until_ms: int | None,
    labels: tuple[str, ...] | None,
    out_format: str | None,
    layout: str,
    data: Path | None,
    sources: dict[str, list[str]],
    compute: Compute,
    days: range | None,
    fill: bool,
    repeats_within_ms: int | None,
    as_json: bool,
) -> None:
    """Join stage logs, impressions and labels into samples.

    TIME is ISO 8601 text, in UTC unless it has an offset, or an integer of milliseconds.
    With --from, the exit status is 75 if a day could not be finished yet.
    """
    from skewless.files import Place
    from skewless.jobs.cli.project import Project
    from skewless.offline.io.writers import BY_REQUEST
    from skewless.offline.output import Destination, destination_format
    from skewless.offline.samples import write_samples

    require_days(days, fill=fill, repeats_within=repeats_within_ms)
    project, place = (
        Project.open(folder, data, sources, beside=out, repeats_within_ms=repeats_within_ms),
        Place.of(out),
    )
    project.check_output(out, state)
    if layout == "request":
        if destination_format(place, out_format) != "parquet":
            raise click.UsageError("--layout request is only for Parquet")
        out_format = BY_REQUEST
    spec = project.plan.scene(scene)
    destination = Destination(place, destination_format(place, out_format), days, fill)
    counts, warnings = write_samples(
        project.history, compute, spec, destination, state=state, until_ms=until_ms, labels=labels
    )
    summary = {**counts, "out": str(place), **project.health(warnings)}
    print_result(summary, _lines(summary, state is not None), as_json)
    if summary.get("unfinished_days"):
        click.get_current_context().exit(UNFINISHED)


def label_lines(summary: Mapping[str, Any]) -> list[str]:
    labels = {
        name: ", ".join(f"{count:,} {what}" for what, count in counts.items())
        for name, counts in summary["labels"].items()
    }
    return section("Labels", labels)


def _lines(summary: Mapping[str, Any], from_logs: bool) -> list[str]:
    verified = f"{summary['verified']:,} ({share(summary['verified'], summary['samples'])})"
    unfinished = {day: "; ".join(reasons) for day, reasons in summary.get("unfinished_days", {}).items()}
    return [
        f"{written(summary, counted(summary['samples'], 'sample'))}, "
        f"from {counted(summary['impressions'], 'impression')}.",
        f"Verified against what was served: {verified}"
        if from_logs
        else "Features were backfilled. Only the logs of a --state can verify them.",
        *section("Impressions left out", summary["left_out"]),
        *label_lines(summary),
        *days_written(summary),
        *section("Unfinished days, to run again", unfinished),
        *data_health(summary),
    ]
