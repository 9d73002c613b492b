"""The options `--from` and `--to`, which limit a command to the rows of some UTC days."""

import functools
from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from skewless.jobs.cli.options import duration

_DATE = click.DateTime(["%Y-%m-%d"])
_EPOCH = datetime(1970, 1, 1)
_END = datetime(2200, 1, 1)

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def day_options(help: str) -> Decorator:
    """Adds `--from` and `--to`. The command gets `days`, a range that counts from 1970, or else None."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @click.option("--from", "first", type=_DATE, metavar="DATE", help=help)
        @click.option("--to", "last", type=_DATE, metavar="DATE", help="The last day. By default the first.")
        @functools.wraps(command)
        def with_days(first: datetime | None, last: datetime | None, **others: Any) -> None:
            command(days=_days(first, last), **others)

        return with_days

    return decorate


fill = click.option(
    "--fill",
    is_flag=True,
    help="Write only the days that are missing or unfinished, or whose inputs changed.",
)
repeats_within = duration(
    "--repeats-within",
    "Look only this far for repeats, and for a request's log records. By default, as far as there are any.",
)


def require_days(days: range | None, **given: object) -> None:
    """Raises if one of these options, which only a run for some days can use, is given without `--from`."""
    for name, value in given.items():
        if days is None and value is not None and value is not False:
            raise click.UsageError(f"--{name.replace('_', '-')} must go with --from")


def _days(first: datetime | None, last: datetime | None) -> range | None:
    if first is None:
        require_days(None, to=last)
        return None
    last = last or first
    if last < first:
        raise click.UsageError("--to is before --from")
    if first < _EPOCH or last >= _END:
        raise click.UsageError(f"--from and --to take days from {_EPOCH.year} to {_END.year - 1}")
    return range((first - _EPOCH).days, (last - _EPOCH).days + 1)
