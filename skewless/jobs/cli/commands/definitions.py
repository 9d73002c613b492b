"""`validate`, `plan` and `schema`: commands that read the definitions and no data."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from skewless.errors import DefinitionError
from skewless.jobs.cli import options
from skewless.jobs.cli.exits import DIFFERENCE_FOUND
from skewless.jobs.cli.printing import counted, print_json, print_result

if TYPE_CHECKING:
    from skewless.feature_defs.plan import Plan


@click.command()
@options.project
@options.as_json
def validate(folder: Path, as_json: bool) -> None:
    """Report every mistake in the definitions."""
    from skewless.feature_defs.compiler import load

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
    summary = {"valid": True, "mistakes": [], "plan": plan.fingerprint, "warnings": plan.warnings}
    contents = ", ".join(counted(count, noun) for noun, count in counts.items())
    print_result(summary, [f"{folder} is valid: {contents}."], as_json)


@click.command()
@options.project
@click.option(
    "--against",
    "--state",
    metavar="OLD_DIR|STATE",
    type=options.EXISTING_FOLDER,
    help="Earlier definitions, or a state folder for the plan that it serves.",
)
@click.option(
    "--fail-on",
    type=click.Choice(["any", "breaking", "never"]),
    default="any",
    show_default=True,
    help="Which changes give exit status 1. `breaking` ones remove a scene, or change its samples.",
)
@options.as_json
def plan(folder: Path, against: Path | None, fail_on: str, as_json: bool) -> None:
    """Show the compiled plan, or what a change means."""
    from skewless.feature_defs.compiler import load
    from skewless.feature_defs.plan import (
        describe,
        diff_plans,
        render_changes,
        render_description,
        summarize_changes,
    )

    new = load(folder)
    if against is None:
        description = describe(new)
        print_result(description, [render_description(description)], as_json)
        return
    old = _plan_in(against)
    changes = diff_plans(old, new)
    summary = {"plan": new.fingerprint, "against": old.fingerprint, **summarize_changes(changes)}
    print_result({**summary, "warnings": new.warnings}, [render_changes(changes)], as_json)
    if {"any": summary["changed"], "breaking": summary["breaking"], "never": False}[fail_on]:
        raise click.exceptions.Exit(DIFFERENCE_FOUND)


@click.command()
def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    from skewless.feature_defs.parsing.schema import json_schema

    print_json(json_schema())


def _plan_in(folder: Path) -> "Plan":
    from skewless.feature_defs.compiler import load
    from skewless.pipelines.formats.state_folder import MARKER

    if not (folder / MARKER).exists():
        return load(folder)
    from skewless.jobs.admin.live_state import live_plan

    return live_plan(folder)
