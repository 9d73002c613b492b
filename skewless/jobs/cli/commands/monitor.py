"""`monitor`: expectations, drift, freshness and rates of a scene's samples."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from skewless.jobs.cli import options
from skewless.jobs.cli.days import day_options
from skewless.jobs.cli.engines import engine_options
from skewless.jobs.cli.exits import DIFFERENCE_FOUND
from skewless.jobs.cli.printing import counted, data_health, print_result, section, share

if TYPE_CHECKING:
    from skewless.consistency.monitor import Results
    from skewless.offline.engines import Compute

_MOST_DRIFTED = 5


@click.command()
@options.project
@options.scene
@click.option(
    "--samples", metavar="PATH", help="What `samples` or `backfill` wrote. By default, they are built."
)
@click.option(
    "--state", type=options.FOLDER, help="The logs to build samples from, and the archive for freshness."
)
@click.option(
    "--summary",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="With --samples: what `samples --json` printed, for the join rate.",
)
@click.option("--out", type=options.FOLDER, help="Gets monitor.json and monitor.prom.")
@options.time_option("--since", "Monitor requests from this time on. Earlier ones are the reference.")
@options.until("Monitor requests before this time, and count ages up to it. By default, now.")
@click.option("--reference", metavar="PATH", help="Other samples to measure drift against.")
@options.time_option("--reference-since", "Leave earlier requests out of the reference.")
@day_options("Monitor the requests of the UTC days from this one. Earlier ones are the reference.")
@engine_options(spills=False)
@options.data_locations
@options.as_json
def monitor(
    folder: Path,
    scene: str,
    samples: str | None,
    state: Path | None,
    summary: Path | None,
    out: Path | None,
    since_ms: int | None,
    until_ms: int | None,
    reference: str | None,
    reference_since_ms: int | None,
    days: range | None,
    compute: Compute,
    data: Path | None,
    sources: dict[str, list[str]],
    as_json: bool,
) -> None:
    """Test a scene's samples against what its definitions `expect`, and measure drift.

    The exit status is 1 if a test fails, or if there are no samples.
    """
    from skewless.consistency.monitor import FILE_NAMES, Monitor, MonitoredSamples, write_results
    from skewless.jobs.cli.project import Project
    from skewless.pipelines.specs import DAY_MS

    if samples is None and (summary or compute.engine == "spark"):
        raise click.UsageError("--summary and --engine spark go with --samples")
    if days and since_ms is not None:
        raise click.UsageError("give --from or --since, not both")
    before_ms = None
    if days:
        since_ms, before_ms = days.start * DAY_MS, days.stop * DAY_MS
    if reference_since_ms is not None and reference is None and since_ms is None:
        raise click.UsageError("--reference-since goes with --from, --since or --reference")
    project = Project.open(folder, data, sources, beside=out or folder / "monitor")
    for path in (out / name for name in FILE_NAMES if out):
        project.check_output(path, samples, reference)
    given = MonitoredSamples(
        samples, state, summary, since_ms, until_ms, reference, reference_since_ms, before_ms
    )
    results = Monitor(project.plan, scene).run(project.history, compute, given)
    if out is not None:
        write_results(results, out)
    printed = {"plan": project.plan.fingerprint, **results.to_json(), **project.health(results.warnings)}
    print_result(printed, [*_lines(results), *data_health(printed)], as_json)
    if not results.passed:
        click.get_current_context().exit(DIFFERENCE_FOUND)


def _lines(results: Results) -> list[str]:
    failed = {
        f"{one.subject}: {one.test}": f"{one.expected}; found {json.dumps(one.observed, ensure_ascii=False)}"
        for one in results.outcomes
        if not one.passed
    }
    rates = {
        "join": results.join_rate,
        **{f"label {name}": rate for name, rate in results.label_rates.items()},
    }
    drifted = sorted(
        ((found["psi"], found["js"], name) for name, found in results.features.items() if "psi" in found),
        reverse=True,
    )
    tests = counted(len(results.outcomes), "test")
    verdict = f"Failed {len(failed):,} of {tests}" if failed else f"Passed {tests}"
    return [
        f"{verdict}, on {counted(results.samples, 'sample')}.",
        *section("Failed", failed),
        *section("Rates", {name: share(rate) for name, rate in rates.items() if rate is not None}),
        *section(
            "Most drift", {name: f"PSI {psi:.3f}, JS {js:.3f}" for psi, js, name in drifted[:_MOST_DRIFTED]}
        ),
    ]
