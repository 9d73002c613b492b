"""What commands print: results on standard output, warnings on standard error."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import click

_ECHOED = ("scene", "state", "out")


def print_result(summary: Mapping[str, Any], lines: Iterable[str], as_json: bool) -> None:
    """Prints the summary as JSON, or else the lines. Either way its `warnings` go to standard error.

    The JSON also repeats the options that say what the command worked on.
    """
    for warning in summary.get("warnings", ()):
        print_warning(warning)
    if as_json:
        given = click.get_current_context().params
        echoed = {name: given[name] and str(given[name]) for name in _ECHOED if name in given}
        print_json({**echoed, **summary, "warnings": summary.get("warnings", ())})
    else:
        click.echo("\n".join(lines))


def print_json(document: Mapping[str, Any]) -> None:
    click.echo(json.dumps(document, indent=2))


def print_warning(message: str) -> None:
    click.echo(f"warning: {message}", err=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def share(part: float, whole: float = 1) -> str:
    """A percentage that reads 0% or 100% only when it is exactly that."""
    if part in (0, whole):
        return "100%" if part else "0%"
    return f"{min(max(part / whole, 0.001), 0.999):.1%}"


def section(title: str, entries: Mapping[str, object]) -> list[str]:
    """Names and values in two columns under a title, or nothing if there are none."""
    width = max(map(len, entries), default=0)
    values = {name: f"{value:,}" if isinstance(value, int) else value for name, value in entries.items()}
    return (
        [f"{title}:", *(f"  {name:<{width}}  {value}" for name, value in values.items())] if entries else []
    )


def written(summary: Mapping[str, Any], rows: str) -> str:
    """The start of a headline. After `--fill`, the rows include those of the days that were kept."""
    if "filled_days" not in summary:
        return f"Wrote {rows} to {summary['out']}"
    days = f"{len(summary['filled_days']):,} of {counted(len(summary['days']), 'day')}"
    return f"Wrote {days} to {summary['out']}. In all they have {rows}"


def days_written(summary: Mapping[str, Any]) -> list[str]:
    days = {day: counts.get("rows", counts.get("samples")) for day, counts in summary.get("days", {}).items()}
    resumed = summary.get("resumed_days")
    note = [f"Kept {counted(resumed, 'day')} from an interrupted run."] if resumed else []
    return [*section("Rows by day", days), *section("Days written", summary.get("filled_days", {})), *note]


def data_health(summary: Mapping[str, Any]) -> list[str]:
    """The lines of a summary that would show a wrong join or a damaged file."""
    hit_rates = {group: share(rate) for group, rate in summary.get("hit_rates", {}).items()}
    versions = {table["table"]: f"version {table['version']}" for table in summary.get("tables", ())}
    return [
        *section("Tables read", versions),
        *section("Hit rates (rows that found data)", hit_rates),
        *section("Null because a key passed its cap", _nonzero(summary.get("capped", {}))),
        *section("Bad rows set aside", _nonzero(summary.get("bad_rows", {}))),
    ]


def _nonzero(counts: Mapping[str, int]) -> dict[str, int]:
    return {name: count for name, count in counts.items() if count}
