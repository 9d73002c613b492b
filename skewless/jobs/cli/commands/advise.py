"""`advise`: the cheapest stage at which each stored feature stays exact."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from skewless.jobs.cli import options
from skewless.jobs.cli.days import day_options
from skewless.jobs.cli.printing import counted, print_result, share

if TYPE_CHECKING:
    from skewless.consistency.check import Advice
    from skewless.pipelines.specs import Stage

_STAGES: tuple[Stage, ...] = ("request", "rank_win", "impression")


@click.command()
@options.project
@options.scene
@click.option(
    "--state", required=True, type=options.FOLDER, help="The state folder that served the requests."
)
@click.option(
    "--replay-fast", is_flag=True, help="Also move fast aggregates to `impression`, where a replay is exact."
)
@options.data_locations
@day_options("Measure only the requests of the UTC days from this one.")
@options.as_json
def advise(
    folder: Path,
    scene: str,
    state: Path,
    replay_fast: bool,
    data: Path | None,
    sources: dict[str, list[str]],
    days: range | None,
    as_json: bool,
) -> None:
    """Find the cheapest stage at which each stored feature stays exact."""
    from skewless.consistency.check import advise as advise_stages
    from skewless.jobs.cli.project import Project

    project = Project.open(folder, data, sources, beside=state)
    advice = advise_stages(project.plan, scene, state, project.history, replay_fast=replay_fast, days=days)
    summary = {**asdict(advice), "bytes_saved": advice.bytes_saved, "config": advice.config}
    summary |= {"plan": project.plan.fingerprint, **project.health()}
    print_result(summary, [*_table(advice), "", *_conclusion(advice)], as_json)


def _table(advice: Advice) -> Iterator[str]:
    yield (
        f"From {counted(advice.requests, 'request')}, {counted(advice.winners, 'winner')} and "
        f"{counted(advice.impressions, 'impression')}. Bytes logged at each stage; * marks the present one."
    )
    rows = [["feature", "changed", *(f"{stage} " for stage in _STAGES), "cheapest exact"]]
    for group in advice.groups.values():
        for name, feature in group.features.items():
            sizes = {
                stage: f"{size:,}{'*' if stage == group.stage else ' '}"
                for stage, size in feature.bytes.items()
            }
            changed = "-" if feature.changed is None else share(feature.changed)
            rows.append([name, changed, *(sizes.get(stage, "- ") for stage in _STAGES), feature.cheapest])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *numbers, cheapest in rows:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), cheapest])


def _conclusion(advice: Advice) -> Iterator[str]:
    if more := sum(group.bytes_saved_by_replay for group in advice.groups.values()):
        why = "Aggregates that change" if advice.impressions else "With no impressions to go by, aggregates"
        yield f"{why} stay logged. --replay-fast would save {more:,} bytes on them."
    if not advice.config:
        yield "No group needs to move."
        return
    for name, group in advice.groups.items():
        if group.advised != group.stage:
            move = f"{group.place}: {name}: {group.stage} to {group.advised} {_saving(group.bytes_saved)}"
            cost = f"; samples then read {counted(group.archived_rows, 'archived row')}"
            yield move + cost if group.advised == "impression" else move
    yield f"\nIn all, this {_saving(advice.bytes_saved)}; the logs hold {advice.log_bytes:,}."
    yield f"Add to these groups:\n\n{advice.config.rstrip()}"


def _saving(saved: int) -> str:
    return f"saves {saved:,} bytes" if saved >= 0 else f"costs {-saved:,} bytes, to be exact"
