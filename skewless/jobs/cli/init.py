"""`init`: a project to start from."""

import shlex
from pathlib import Path

import click

from skewless.errors import SkewlessError
from skewless.jobs import scaffold
from skewless.jobs.cli import options
from skewless.jobs.cli.printing import print_result

_STARTER_STEPS = (
    "skewless validate .",
    "skewless backfill . --scene feed --rows data/requests.csv --out out/features.parquet",
    "skewless replay . --scene feed --rows data/requests.csv --state state",
    "skewless samples . --scene feed --state state --out out/samples.parquet",
    "skewless check . --scene feed --state state --out out/report",
)
_DRAFT_STEPS = ("skewless plan .", "skewless samples . --scene main --out out/samples.parquet")


@click.command()
@click.argument("folder", metavar="DIR", type=options.FOLDER)
@click.option("--from", "log", metavar="FILE", type=options.ANY_PATH, help="Draft it from this log of yours.")
@click.option("--time-column", metavar="NAME", help="The log's time column. By default it is guessed.")
@options.as_json
def init(folder: Path, log: Path | None, time_column: str | None, as_json: bool) -> None:
    """Write a small working project to edit.

    No file is ever overwritten.
    """
    if log is None and time_column is not None:
        raise click.UsageError("--time-column goes with --from")
    warnings: list[str] = []
    if log is None:
        files = scaffold.create(folder, scaffold.starter_files())
    else:
        files, warnings = _draft(folder, log, time_column)
    steps = _STARTER_STEPS if log is None else _DRAFT_STEPS
    lines = [
        f"Wrote {', '.join(files)} in {folder}. {'Next' if log is None else 'Review its guesses, and then'}:",
        *(f"  {step}" for step in (f"cd {shlex.quote(str(folder))}", *steps)),
    ]
    print_result({"folder": str(folder), "files": files, "next": steps, "warnings": warnings}, lines, as_json)


def _draft(folder: Path, log: Path, time_column: str | None) -> tuple[list[str], list[str]]:
    """The files written, and whatever stands between the draft and a run."""
    from skewless.feature_defs.compile import load
    from skewless.jobs.drafting.definitions import draft
    from skewless.offline.history import History

    drafted = draft(log, folder, time_column)
    files = scaffold.create(folder, {"skewless.yaml": drafted.text.encode()})
    try:
        plan = load(folder)
        history = History(plan)
        history.read(plan.source("log"))
    except SkewlessError as error:
        return files, [*drafted.warnings, f"the draft needs an edit before it runs: {error}"]
    return files, [*drafted.warnings, *plan.warnings, *history.warnings]
