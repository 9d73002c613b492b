"""`backup`, `restore` and `rebuild`: commands that recover a state."""

from pathlib import Path

import click

from skewless.jobs.cli import options
from skewless.jobs.cli.commands.changes import optional_project, state_folder
from skewless.jobs.cli.printing import counted, print_result


@click.command()
@state_folder
@click.option("--out", required=True, type=options.PATH_OR_URI, help="Gets a tar file, gzipped if named .gz.")
@options.as_json
def backup(state: Path, out: Path | str, as_json: bool) -> None:
    """Copy a state into one file, while serving and ingest go on.

    It covers a Redis store too, and needs no access to it.
    """
    from skewless.files import Place
    from skewless.jobs.admin.backups import backup

    packed, commits = backup(state, place := Place.of(out))
    summary = {"state": str(state), "out": str(place), "commits": commits, **packed._asdict()}
    amounts = ", ".join(map(counted, (commits, packed.files, packed.bytes), ("commit", "file", "byte")))
    print_result(summary, [f"Backed up {state} to {place}: {amounts}."], as_json)


@click.command()
@optional_project
@click.option(
    "--from", "source", required=True, metavar="FILE", type=options.PATH_OR_URI, help="What `backup` wrote."
)
@click.option("--state", required=True, type=options.FOLDER, help="A new or empty state folder.")
@click.option(
    "--forgotten-from",
    "forgotten",
    metavar="STATE|FILE",
    type=click.Path(exists=True, path_type=Path),
    help="The state that was backed up, if it has moved, or a current copy of its forgotten.json.",
)
@click.option("--nothing-forgotten", is_flag=True, help="State that no key was forgotten after the backup.")
@options.store
@options.as_json
def restore(
    source: Path | str,
    state: Path,
    forgotten: Path | None,
    nothing_forgotten: bool,
    store: str | None,
    as_json: bool,
) -> None:
    """Make a new state from a backup, and build its store.

    No state is ever overwritten, and keys that were forgotten after the backup stay erased. DIR is needed
    only if the plans use operators of the project's own.
    """
    from datetime import UTC, datetime

    from skewless.files import Place
    from skewless.jobs.admin.backups import restore

    packed, rebuilt, warnings = restore(
        Place.of(source), state, store, forgotten=forgotten, nothing_forgotten=nothing_forgotten
    )
    taken = f"{datetime.fromtimestamp(packed.taken_ms // 1000, UTC):%Y-%m-%dT%H:%M:%SZ}"
    summary = {"state": str(state), **rebuilt._asdict(), **packed._asdict(), "warnings": warnings}
    line = f"Restored {state} as of {taken}: {counted(rebuilt.commits, 'commit')}, plan {rebuilt.plan}."
    print_result(summary, [line], as_json)


@click.command()
@optional_project
@state_folder
@options.store
@click.option(
    "--move", is_flag=True, help="Move to the store that --store names, or else to the embedded one."
)
@options.as_json
def rebuild(state: Path, store: str | None, move: bool, as_json: bool) -> None:
    """Discard the store, and build it again from the archive.

    Stop the state's servers and ingest first. DIR is needed only if the plans use operators of the project's
    own.
    """
    from skewless.jobs.admin.backups import rebuild

    rebuilt, warnings = rebuild(state, store, move=move)
    line = f"Rebuilt the store of {state} from {counted(rebuilt.commits, 'commit')}, for plan {rebuilt.plan}."
    summary = {"state": str(state), **rebuilt._asdict(), "warnings": warnings}
    print_result(summary, [line], as_json)
