"""`apply`, `rollback`, `gc` and `forget`: commands that change a state, beside whatever is running on it."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from skewless.jobs.cli import options
from skewless.jobs.cli.printing import counted, data_health, print_result, section

if TYPE_CHECKING:
    from skewless.jobs.admin.changes import Switch

state_folder = click.option("--state", required=True, type=options.FOLDER, help="The state folder.")
_dry_run = click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
_wait = options.duration("--wait", "How long running servers and jobs get to open the plan.", "5m")
_accept_missing = click.option(
    "--accept-missing-history",
    "accept_missing",
    is_flag=True,
    help="Switch although neither the archive nor the files have all the rows that the features cover.",
)


def _load_operators(ctx: click.Context, param: click.Parameter, folder: Path | None) -> None:
    from skewless.feature_defs.compiler import load

    if folder is not None:
        load(folder)


# The state's plans name a project's own operators, but only the project can supply them.
optional_project = click.argument(
    "folder",
    metavar="[DIR]",
    required=False,
    type=options.EXISTING_FOLDER,
    callback=_load_operators,
    expose_value=False,
)


@click.command()
@options.project
@state_folder
@click.option("--beside", is_flag=True, help="Serve it next to the present plan, to requests that name it.")
@_accept_missing
@_wait
@options.store
@options.data_locations
@options.as_json
def apply(
    folder: Path,
    state: Path,
    beside: bool,
    accept_missing: bool,
    wait_ms: int,
    store: str | None,
    data: Path | None,
    sources: dict[str, list[str]],
    as_json: bool,
) -> None:
    """Build what is new in the definitions, and switch to them.

    Running servers and stream jobs move over with no failed request. If this is stopped, none does.
    """
    from skewless.jobs.admin.changes import apply
    from skewless.jobs.cli.project import Project

    project = Project.open(folder, data, sources, beside=state)
    switch = apply(
        project.plan,
        state,
        project.history,
        store=store,
        beside=beside,
        wait_s=wait_ms / 1000,
        accept_missing=accept_missing,
    )
    summary = {**_switch_summary(state, switch), **project.health(switch.built.warnings)}
    print_result(summary, [*_switch_lines(summary), *data_health(summary)], as_json)


@click.command()
@optional_project
@state_folder
@_accept_missing
@_wait
@options.store
@options.as_json
def rollback(state: Path, accept_missing: bool, wait_ms: int, store: str | None, as_json: bool) -> None:
    """Go back to what was served before the last apply.

    DIR is needed only if the plans use operators of the project's own.
    """
    from skewless.jobs.admin.changes import rollback

    switch = rollback(state, store=store, wait_s=wait_ms / 1000, accept_missing=accept_missing)
    summary = {**_switch_summary(state, switch), "warnings": switch.built.warnings}
    print_result(summary, _switch_lines(summary), as_json)


@click.command()
@optional_project
@state_folder
@options.duration("--retain", "Keep what the samples of this long ago need.", "30d")
@click.option(
    "--keep",
    type=click.IntRange(min=0),
    default=1,
    show_default=True,
    metavar="N",
    help="How many rollbacks stay possible.",
)
@options.time_option("--now", "Count the retention back from this time.")
@_dry_run
@options.store
@options.as_json
def gc(state: Path, now_ms: int | None, dry_run: bool, as_json: bool, **given: Any) -> None:
    """Free old plans' state, and logs and archive past their retention.

    What a kept plan or an open join needs is never freed. DIR is needed only if the plans use operators of
    the project's own.
    """
    from skewless.jobs.admin.changes import collect_garbage

    freed = collect_garbage(state, now_ms=now_ms, dry_run=dry_run, **given)
    rows = counted(sum(freed.archive_rows.values()), "row")
    amounts = {
        "plans": ", ".join(freed.plans) or "none",
        "store": counted(freed.states, "state"),
        "logs": f"{counted(freed.log_files, 'file')}, {counted(freed.log_bytes, 'byte')}",
        "archive": f"{rows}, {counted(freed.archive_bytes, 'byte')}",
    }
    lines = section("Would free" if dry_run else "Freed", amounts)
    print_result({"state": str(state), "dry_run": dry_run, **asdict(freed)}, lines, as_json)


@click.command()
@optional_project
@state_folder
@click.option(
    "--key", required=True, metavar="COLUMN=VALUE", help="What to erase, such as user_id=u1 or users.id=u1."
)
@_dry_run
@options.store
@options.as_json
def forget(state: Path, key: str, dry_run: bool, store: str | None, as_json: bool) -> None:
    """Erase one key from the store, the archive and the logs.

    It ends with the places that it could not reach. DIR is needed only if the plans use operators of the
    project's own.
    """
    from skewless.jobs.admin.changes import forget

    column, _, value = key.partition("=")
    if not column or not value:
        raise click.BadParameter(f"{key!r} is not of the form COLUMN=VALUE", param_hint="--key")
    forgotten = forget(state, column, value, store=store, dry_run=dry_run)
    amounts = {f"source {name}": counted(count, "row") for name, count in forgotten.archive_rows.items()}
    amounts["stage logs"] = counted(forgotten.log_records, "record")
    amounts["quarantine"] = counted(forgotten.quarantine_rows, "row")
    lines = [
        *section(f"{'Would erase' if dry_run else 'Erased'}, by {' or '.join(forgotten.columns)}", amounts),
        "Not reached:",
        *(f"  {place}" for place in forgotten.not_reached),
    ]
    print_result({"state": str(state), "dry_run": dry_run, **asdict(forgotten)}, lines, as_json)


def _switch_summary(state: Path, switch: "Switch") -> dict[str, Any]:
    built = switch.built
    return {
        "state": str(state),
        "plan": switch.after[0],
        "beside": list(switch.after[1:]),
        "previous": next(iter(switch.before), None),
        "changed": switch.before != switch.after,
        "built": built.groups,
        "reused": built.reused,
        "loaded": built.loaded,
        "filled": built.filled,
        "switched": switch.switched,
    }


def _switch_lines(summary: dict[str, Any]) -> list[str]:
    plan, previous = summary["plan"], summary["previous"]
    return [
        f"Serving plan {plan}" + ("." if previous in (plan, None) else f" in place of {previous}."),
        *(f"Serving plan {other} beside it, to requests that name it." for other in summary["beside"]),
        f"Built: {', '.join(summary['built']) or 'nothing'}. Kept as they were: "
        f"{counted(len(summary['reused']), 'group')}.",
        *section("Rows loaded from history", {name: n for name, n in summary["loaded"].items() if n}),
        *section("Archived rows that gained a column", summary["filled"]),
        *([f"Now on it: {', '.join(summary['switched'])}."] if summary["switched"] else []),
    ]
