"""`init`: writes a project to start from."""

import shlex
from pathlib import Path

import click

from skewless.errors import SkewlessError
from skewless.jobs.cli import options
from skewless.jobs.cli.printing import print_result, section
from skewless.jobs.project import scaffold

_STARTER_STEPS = (
    "skewless validate .",
    "skewless backfill . --scene feed --rows data/requests.csv --out out/features.parquet",
    "skewless replay . --scene feed --rows data/requests.csv --state state",
    "skewless samples . --scene feed --state state --out out/samples.parquet",
    "skewless check . --scene feed --state state --out out/report",
)
_DRAFT_STEPS = (
    "skewless validate .",
    "skewless samples . --scene main --out out/samples.parquet",
    "skewless replay . --scene main --state state",
    "skewless check . --scene main --state state --out out/report",
)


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
    guesses: dict[str, str | None] = {}
    warnings: list[str] = []
    if log is None:
        files = scaffold.create(folder, scaffold.starter_files())
    else:
        files, guesses, warnings = _draft(folder, log, time_column)
    steps = _STARTER_STEPS if log is None else _DRAFT_STEPS
    lines = [
        f"Wrote {', '.join(files)} in {folder}.",
        *section("Guessed", {role: column or "none" for role, column in guesses.items()}),
        "Next:" if log is None else "Review it, and then:",
        *(f"  {step}" for step in (f"cd {shlex.quote(str(folder))}", *steps)),
    ]
    summary = {"folder": str(folder), "files": files, "guesses": guesses, "next": steps, "warnings": warnings}
    print_result(summary, lines, as_json)


def _draft(
    folder: Path, log: Path, time_column: str | None
) -> tuple[list[str], dict[str, str | None], list[str]]:
    """Drafts a project from a log. Returns the files written, the guesses, and warnings of what to fix."""
    from skewless.feature_defs.compiler import load
    from skewless.jobs.project.drafting import draft
    from skewless.offline.lookup import History

    drafted = draft(log, folder, time_column)
    files = scaffold.create(folder, {"skewless.yaml": drafted.text.encode()})
    try:
        plan = load(folder)
        history = History(plan)
        history.read(plan.source("log"))
    except SkewlessError as error:
        lines = str(error).splitlines()
        cause = "\n".join(dict.fromkeys((lines[0], lines[-1])))  # One bad row, and the count of them.
        return files, drafted.guesses, [*drafted.warnings, f"the draft needs an edit before it runs: {cause}"]
    return files, drafted.guesses, [*drafted.warnings, *plan.warnings, *history.warnings]
