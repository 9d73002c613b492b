"""`demo`: runs the whole loop on simulated traffic."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from skewless.jobs.cli import options
from skewless.jobs.cli.exits import DIFFERENCE_FOUND
from skewless.jobs.cli.printing import print_result, section, share


@click.command()
@click.option(
    "--out", type=options.FOLDER, help="Gets the project and results. By default, a temporary folder."
)
@click.option(
    "--requests",
    type=click.IntRange(1, 50_000),
    default=2_000,
    show_default=True,
    help="How many to simulate.",
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="The random seed.")
@click.option("--faults", is_flag=True, help="Plant five faults, for the check to find and explain.")
@options.as_json
def demo(out: Path | None, requests: int, seed: int, faults: bool, as_json: bool) -> None:
    """Run the whole loop on simulated traffic.

    It needs no server and no JVM. The first run compiles the engine's kernels, and later runs reuse them.
    """
    from skewless.jobs.project.demo import run_demo

    if not as_json:
        click.echo("Simulating a feed, serving it, joining its samples and checking them...", err=True)
    folder = out or Path(tempfile.mkdtemp(prefix="skewless-demo-"))
    summary = run_demo(folder, requests, seed, with_faults=faults)
    print_result(summary, _lines(summary), as_json)
    if not (summary["passed"] or faults) or summary["verified"] != summary["samples"]:
        click.get_current_context().exit(DIFFERENCE_FOUND)


def _lines(summary: Mapping[str, Any]) -> list[str]:
    naive, out = summary["naive_join"], Path(summary["out"])
    logged, everything = summary["bytes_logged"], summary["bytes_logging_everything"]
    traffic = {
        name: summary[name] for name in ("requests", "candidates", "winners", "impressions", "features")
    }
    results = {
        "samples": summary["samples"],
        "verified": f"{share(summary['verified'], summary['samples'])} have the digest of what was served",
        "mismatches": f"{summary['mismatched_rows']:,} of {summary['checked_rows']:,} winners",
        "bytes logged": f"{logged:,}, against {everything:,} for every candidate's every feature "
        f"({logged / everything:.1%})",
        "naive join": f"at impression time, {naive['wrong_values']:,} of {naive['values']:,} values would be "
        f"wrong, in {share(naive['wrong_samples'], summary['samples'])} of samples",
    }
    files = {"definitions": "skewless.yaml", "samples": "samples.parquet", "report": "report/report.html"}
    return [
        *section("Traffic", traffic),
        *section("Results", results),
        *section("Faults planted", summary["planted"]),
        *section("Root causes found (rows)", summary["findings"]),
        *section("Files", {what: out / name for what, name in files.items()}),
    ]
