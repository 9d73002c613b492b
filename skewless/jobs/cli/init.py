"""`init`: a project to start from."""

import shlex
from pathlib import Path

import click

from skewless.jobs.cli import options
from skewless.jobs.cli.printing import print_result


@click.command()
@click.argument("folder", metavar="DIR", type=options.FOLDER)
@options.as_json
def init(folder: Path, as_json: bool) -> None:
    """Write a small working project to edit. No file is ever overwritten."""
    from skewless.jobs import scaffold

    files = scaffold.starter_files()
    scaffold.create(folder, files)
    steps = scaffold.STARTER_STEPS
    summary = {"folder": str(folder), "files": list(files), "next": steps}
    lines = [f"Wrote {', '.join(files)} in {folder}. Next:", "", f"  cd {shlex.quote(str(folder))}"]
    print_result(summary, [*lines, *(f"  {step}" for step in steps)], as_json)
