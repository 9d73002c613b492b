"""`explain`: every input and event behind one served value."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click

from skewless.jobs.cli import options
from skewless.jobs.cli.printing import counted, print_result


@click.command()
@options.project
@options.scene
@click.option("--state", required=True, type=options.FOLDER, help="The state folder that served the request.")
@click.option("--request-id", required=True, metavar="ID", help="The request's id.")
@click.option(
    "--feature", required=True, metavar="NAME", help="A feature of the scene, or one that it rests on."
)
@click.option(
    "--candidate",
    multiple=True,
    metavar="COLUMN=VALUE",
    callback=options.pairs,
    help="By default, every winner.",
)
@click.option(
    "--events", type=click.IntRange(0), default=20, show_default=True, help="The most to list for one value."
)
@options.data_locations
@options.as_json
def explain(
    folder: Path,
    scene: str,
    state: Path,
    request_id: str,
    feature: str,
    candidate: dict[str, str],
    events: int,
    data: Path | None,
    sources: dict[str, list[str]],
    as_json: bool,
) -> None:
    """Show every input and event behind one value, online and offline."""
    from skewless.consistency.check import explain as explain_value
    from skewless.jobs.cli.project import Project

    project = Project.open(folder, data, sources, beside=state)
    winners = explain_value(
        project.plan,
        scene,
        state,
        project.history,
        request_id=request_id,
        feature=feature,
        candidate=candidate,
        max_events=events,
    )
    lines = ["\n".join(_winner_lines(winner)) for winner in winners]
    summary = {"plan": project.plan.fingerprint, "winners": winners, **project.health()}
    print_result(summary, ["\n\n".join(lines)], as_json)


def _winner_lines(winner: Mapping[str, Any]) -> Iterator[str]:
    candidate = f", {_pairs(winner['key'])}" if winner["key"] else ""
    yield f"Request {_text(winner['request_id'])} at {winner['request_time']}{candidate}"
    saw = "degraded" if winner["pin"] < 0 else f"saw commit {winner['pin']:,}"
    yield f"Plan {winner['plan']}, {saw}, {'verified' if winner['verified'] else 'not verified'}"
    yield from _value_lines(winner["values"], winner["feature"], "", set())


def _value_lines(values: Mapping[str, Any], name: str, indent: str, shown: set[str]) -> Iterator[str]:
    value = values[name]
    served = _text(value["served"])
    if "recomputed" not in value:
        yield f"{indent}{name}: served {served}, not recomputed"
    elif not value["causes"]:
        yield f"{indent}{name}: {served}"
    else:
        causes = (
            root["cause"] + (f" in {root['feature']}" if root["feature"] != name else "")
            for root in value["causes"]
        )
        yield f"{indent}{name}: served {served}, offline {_text(value['recomputed'])} ({', '.join(causes)})"
    if name in shown or value["definition"] is None:
        return
    shown.add(name)
    details = [f"= {value['definition']}", *value.get("changes", ()), *_event_lines(value)]
    yield from (f"{indent}  {line}" for line in details)
    for input in value["inputs"]:
        yield from _value_lines(values, input, indent + "  ", shown)


def _event_lines(value: Mapping[str, Any]) -> Iterator[str]:
    if "events" not in value:
        return
    counts = value["event_counts"]
    yield f"{counted(counts['online'], 'row')} online, {counts['offline']:,} offline"
    for event in value["events"]:
        side = "both" if event["cause"] is None else "online only" if event["online"] else "offline only"
        reached = f"committed {event['committed']}" if event["committed"] else "never committed"
        notes = ["deleted"] * event["deleted"] + ([event["cause"], reached] if event["cause"] else [])
        content = "  ".join(filter(None, [event["time"], _pairs(event["values"])]))
        yield f"  {side:<12}  {content}" + (f"  ({', '.join(notes)})" if notes else "")
    if more := counts["either"] - len(value["events"]):
        yield f"  and {more:,} more; see --events"


def _pairs(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={_text(value)}" for name, value in values.items())


def _text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
