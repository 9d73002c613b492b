"""`init`: writes a project to start from."""

import os
import re
import shlex
from pathlib import Path
from typing import Any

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
# Each of these options is the source's key of that name, and is checked as that key is.
_SOURCE_OPTIONS = {
    "database": ("ADDRESS", "In place of --from: a database's file, its URI with no password, or env:NAME."),
    "driver": ("NAME", "The database's ADBC driver, if its address does not tell."),
    "catalog": ("NAME", "In place of --from: an Iceberg catalog."),
    "table": ("NAME", "The table in that database or catalog."),
    "query": ("SQL", "A query to run in the database, in place of a table."),
    "version": ("VERSION", "The version at which to read a Delta or Iceberg table."),
    "as_of": ("TIME", "The time as of which to read a Delta or Iceberg table."),
    "format": ("NAME", "The files' format, if their content and names do not tell."),
    "encoding": ("NAME", "The encoding of text files, such as gb18030."),
    "delimiter": ("TEXT", "What separates the cells, such as :: or tab."),
    "escape": ("CHARACTER", "What stands before a quote inside quotes."),
    "names": ("A,B,...", "The names of all columns, in order."),
    "decimal": ("MARK", "The decimal mark: a point or a comma."),
    "max_bad_rows": ("SHARE", "The share of rows that may be bad."),
    "time_column": ("NAME", "The log's time column. By default it is guessed, as are its unit and format."),
    "time_unit": ("UNIT", "The unit of a time that is a number: s, ms, us or ns."),
    "time_format": ("FORMAT", "The format of a time that is text, such as '%d/%m/%Y %H:%M'."),
    "time_zone": ("ZONE", "The zone of times that have no offset. By default UTC."),
}


_DATABASE = re.compile(r"^(env:|postgres[\w+]*://)|\.(db|sqlite3?|duckdb)$")


def _source_options(command: options.Command) -> options.Command:
    for key, (metavar, help) in reversed(_SOURCE_OPTIONS.items()):
        command = click.option(_flag(key), key, metavar=metavar, help=help)(command)
    return command


def _flag(key: str) -> str:
    return f"--{key.replace('_', '-')}"


@click.command()
@click.argument("folder", metavar="DIR", type=options.FOLDER)
@click.option("--from", "log", metavar="PATH", help="Draft it from this file, folder, glob or URI.")
@click.option("--header/--no-header", default=None, help="Whether the first row holds the columns' names.")
@_source_options
@options.as_json
def init(folder: Path, log: str | None, as_json: bool, **source_options: Any) -> None:
    """Write a small working project to edit, or draft one from a log of yours.

    The options that describe the log are the keys of a source. No file is ever overwritten.
    """
    given = {key: value for key, value in source_options.items() if value is not None}
    if log is not None:
        is_database = given.keys() & {"table", "query"} and not given.keys() & {"database", "catalog"}
        given = {"database" if is_database or _DATABASE.search(log) else "path": log, **given}
    elif given and not given.keys() & {"database", "driver", "catalog"}:
        raise click.UsageError(f"{_flag(next(iter(given)))} goes with --from")
    guesses: dict[str, str | None] = {}
    warnings: list[str] = []
    if given:
        files, guesses, warnings = _draft(folder, given)
    else:
        files = scaffold.create(folder, scaffold.starter_files())
    steps = _DRAFT_STEPS if given else _STARTER_STEPS
    lines = [
        f"Wrote {', '.join(files)} in {folder}.",
        *section("Guessed", {role: column or "none" for role, column in guesses.items()}),
        "Review it, and then:" if given else "Next:",
        *(f"  {step}" for step in (f"cd {shlex.quote(str(folder))}", *steps)),
    ]
    summary = {"folder": str(folder), "files": files, "guesses": guesses, "next": steps, "warnings": warnings}
    print_result(summary, lines, as_json)


def _path_from(folder: Path, log: str) -> str:
    """Returns a relative path if the log lies in or beside the project, so that the two can move together."""
    if "://" in log:
        return log
    path, folder = Path(os.path.abspath(log)), folder.resolve()
    return os.path.relpath(path, folder) if path.is_relative_to(folder.parent) else str(path)


def _draft(folder: Path, given: dict[str, Any]) -> tuple[list[str], dict[str, str | None], list[str]]:
    """Drafts a project from a log. Returns the files written, the guesses, and warnings of what to fix."""
    from skewless.feature_defs.compiler import load
    from skewless.feature_defs.parsing.schema import database_file
    from skewless.jobs.project.drafting import draft
    from skewless.offline.lookup import History

    time = {key.removeprefix("time_"): value for key, value in given.items() if key.startswith("time_")}
    settings = {key: value for key, value in given.items() if not key.startswith("time_")}
    if "path" in settings:
        settings["path"] = _path_from(folder, settings["path"])
    if (file := database_file(settings.get("database", ""), settings.get("driver"))) and os.path.exists(file):
        settings["database"] = _path_from(folder, file)
    if "names" in settings:
        settings["names"] = [name.strip() for name in settings["names"].split(",")]
    drafted = draft(folder, settings, time)
    files = scaffold.create(folder, {"skewless.yaml": drafted.text.encode()})
    try:
        plan = load(folder)
        history = History(plan)
        if drafted.saw_all_rows:
            history.read(plan.source("log"))
    except SkewlessError as error:
        lines = str(error).splitlines()
        cause = "\n".join(dict.fromkeys((lines[0], lines[-1])))  # One bad row, and the count of them.
        return files, drafted.guesses, [*drafted.warnings, f"the draft needs an edit before it runs: {cause}"]
    return files, drafted.guesses, [*drafted.warnings, *plan.warnings, *history.warnings]
