"""`fit`: vocabularies, boundaries and scales from history."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from skewless.jobs.cli import options
from skewless.jobs.cli.engines import Compute, engine_options
from skewless.jobs.cli.printing import counted, data_health, print_result, section


@click.command()
@options.project
@click.argument("names", metavar="[NAME]...", nargs=-1)
@options.until("Learn only from what was known at this time. By default, from everything.")
@click.option("--rows", type=options.PATH_OR_URI, help="Requests for a scene. By default, its impressions.")
@options.time_column
@options.data_locations
@engine_options()
@options.as_json
def fit(
    folder: Path,
    names: tuple[str, ...],
    until_ms: int | None,
    rows: Path | str | None,
    time_column: str,
    data: Path | None,
    sources: dict[str, list[str]],
    compute: Compute,
    as_json: bool,
) -> None:
    """Learn vocabularies, boundaries and scales from history.

    Fits each NAME under `fitted`, or all of them, and writes DIR/fitted/.
    """
    from skewless.feature_defs.parsing import MANIFEST
    from skewless.jobs.cli.project import Project
    from skewless.jobs.project.fit import Fitting, LocalCounter, PartsCounter
    from skewless.offline.lookup import needed_bytes

    fitting, out = Fitting(folder, names), folder / MANIFEST.parent
    project = Project.open(folder, data, sources, beside=out, plan=fitting.plan)
    project.check_output(folder / MANIFEST, rows)
    time = project.time_of(rows, time_column)

    def needed(enough: float) -> float:
        size = partial(needed_bytes, project.plan, project.plan.sources.values(), rows=rows, enough=enough)
        return max(map(size, fitting.scenes)) if fitting.scenes else size()

    def learn(counter: LocalCounter | PartsCounter) -> tuple[dict[str, Any], list[str], str]:
        attempt = Fitting(folder, names)
        learned = attempt.run(counter.count, until_ms)
        return (
            {name: one.summary for name, one in learned.items()},
            counter.warnings,
            attempt.plan.fingerprint,
        )

    outcome = compute.in_memory(project, needed, lambda history: learn(LocalCounter(history, rows, time)))
    if outcome is None:
        with compute.sources(project) as in_parts:
            outcome = learn(PartsCounter(in_parts, rows, time))
    fitted, warnings, fingerprint = outcome
    empty = [
        f"{name!r} has no entries, so all values get one id"
        for name in fitted
        if fitted[name].get("size") == 0
    ]
    summary = {
        "fitted": fitted,
        "until_ms": until_ms,
        "out": str(out),
        **project.health([*warnings, *empty]),
        "plan": fingerprint,
    }
    lines = section(f"Fitted into {out}", {name: _text(learned) for name, learned in fitted.items()})
    print_result(summary, [*lines, *data_health(summary)], as_json)


def _text(learned: dict[str, Any]) -> str:
    facts = [
        f"{key} {value:,}" if key == "size" else f"{key} {value:.6g}"
        for key, value in learned.items()
        if key != "count"
    ]
    return f"{', '.join(facts)}, from {counted(learned['count'], 'value')}"
