"""`validate` and `plan`: commands that read the definitions and no data."""

from dataclasses import asdict
from pathlib import Path

import click

from skewless.errors import DefinitionError
from skewless.jobs.cli import options
from skewless.jobs.cli.printing import counted, print_result


@click.command()
@options.project
@options.as_json
def validate(folder: Path, as_json: bool) -> None:
    """Report every mistake in the definitions."""
    from skewless.feature_defs.compile import load

    try:
        plan = load(folder)
    except DefinitionError as error:
        if as_json:
            print_result({"valid": False, "mistakes": list(map(asdict, error.mistakes))}, [], as_json)
        raise
    counts = {
        "source": len(plan.sources),
        "group": len(plan.groups),
        "feature": len(plan.features) + sum(len(group.features) for group in plan.groups.values()),
        "scene": len(plan.scenes),
    }
    summary = {"valid": True, "mistakes": [], "fingerprint": plan.fingerprint, "warnings": plan.warnings}
    contents = ", ".join(counted(count, noun) for noun, count in counts.items())
    print_result(summary, [f"{folder} is valid: {contents}."], as_json)


@click.command()
@options.project
@click.option("--against", metavar="OLD_DIR", type=options.EXISTING_FOLDER, help="Earlier definitions.")
@options.as_json
def plan(folder: Path, against: Path | None, as_json: bool) -> None:
    """Show the compiled plan, or what a change means."""
    from skewless.feature_defs.changes import compare, render_changes
    from skewless.feature_defs.compile import load
    from skewless.feature_defs.describe import describe, render

    new = load(folder)
    if against is None:
        summary = describe(new)
        text = render(summary)
    else:
        old = load(against)
        changes = compare(old, new)
        summary = {"fingerprint": new.fingerprint, "against": old.fingerprint}
        summary["changes"] = list(map(asdict, changes))
        text = render_changes(changes)
    print_result({**summary, "warnings": new.warnings}, [text], as_json)
