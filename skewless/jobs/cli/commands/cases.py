"""`test`: runs a project's own test cases."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from skewless.jobs.cli import options
from skewless.jobs.cli.exits import DIFFERENCE_FOUND
from skewless.jobs.cli.printing import counted, print_result


@click.command("test")
@options.project
@options.as_json
def run_cases(folder: Path, as_json: bool) -> None:
    """Run the cases in DIR/tests/, offline and online."""
    from skewless.feature_defs.cases import read_cases
    from skewless.feature_defs.compiler import load
    from skewless.jobs.progress import with_progress
    from skewless.jobs.project.cases import run_case

    plan = load(folder)
    cases = read_cases(folder, plan)
    results = [run_case(case, plan) for case in with_progress(cases, "Testing", "cases")]
    differences = [asdict(difference) for found, _ in results for difference in found]
    failed = sum(bool(found) for found, _ in results)
    summary = {
        "plan": plan.fingerprint,
        "passed": not failed,
        "cases": len(cases),
        "failed": failed,
        "differences": differences,
        "warnings": [*plan.warnings, *(warning for _, warnings in results for warning in warnings)],
    }
    total = counted(len(cases), "case")
    verdict = f"{failed:,} of {total} failed." if failed else f"{total} passed, by backfill and online."
    print_result(summary, [*map(_line, differences), verdict], as_json)
    if failed:
        raise click.exceptions.Exit(DIFFERENCE_FOUND)


def _line(difference: dict[str, Any]) -> str:
    values = {"expected": difference["expected"], **difference["found"]}
    expected, offline, online = (json.dumps(value, ensure_ascii=False) for value in values.values())
    found = offline if offline == online else f"{offline} by backfill and {online} online"
    subject = "{file}:{line}: {case}: row {row}: {feature}".format_map(difference)
    return f"{subject}: expected {expected}, found {found}"
