"""The options that say where an offline command runs, and which days it writes."""

import functools
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from skewless.jobs.cli.options import duration, pairs

_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]+)?) *(?:([kmgt])(i?)b?|b)", re.IGNORECASE)
_DATE = click.DateTime(["%Y-%m-%d"])
_EPOCH = datetime(1970, 1, 1)
_END = datetime(2200, 1, 1)


def engine_options(
    *, daily: bool = False, spills: bool = True
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Adds the options, and passes them as `compute` and, if `daily`, as `days` and `repeats_within_ms`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def with_compute(
            engine: str,
            master: str | None,
            conf: dict[str, str],
            memory: int | None = None,
            first: datetime | None = None,
            last: datetime | None = None,
            repeats_within_ms: int | None = None,
            **others: Any,
        ) -> None:
            from skewless.offline.engines import LEAST_MEMORY_BYTES, Compute

            if engine != "spark" and (master or conf):
                raise click.UsageError("--master and --conf go with --engine spark")
            if first is None and (last or repeats_within_ms is not None):
                raise click.UsageError("--to and --repeats-within go with --from")
            if first and last and last < first:
                raise click.UsageError("--to is before --from")
            if first and (first < _EPOCH or (last or first) >= _END):
                raise click.UsageError(f"--from and --to take days from {_EPOCH.year} to {_END.year - 1}")
            days = range((first - _EPOCH).days, ((last or first) - _EPOCH).days + 1) if first else None
            if memory is not None and memory < LEAST_MEMORY_BYTES:
                cause = f"the process itself needs most of {LEAST_MEMORY_BYTES // 10**6}MB"
                click.echo(f"warning: {cause}, so that is taken for --memory", err=True)
                engine, memory = "spill" if engine == "local" else engine, LEAST_MEMORY_BYTES
            others |= {"days": days, "repeats_within_ms": repeats_within_ms} if daily else {}
            command(compute=Compute(engine, master, conf, memory), **others)

        options = [
            *_ENGINE_OPTIONS,
            *([_MEMORY_OPTION] if spills else []),
            *(_DAILY_OPTIONS if daily else []),
        ]
        return functools.reduce(lambda inner, option: option(inner), reversed(options), with_compute)

    return decorate


def _bytes(ctx: click.Context, param: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    size = _SIZE.fullmatch(text.strip())
    if size is None or not float(size[1]):
        raise click.BadParameter(f"{text!r} is not a size such as 2GiB, 2g or 500MB")
    is_decimal = not size[3] and text.strip().lower().endswith("b")
    power = "kmgt".index(size[2].lower()) + 1 if size[2] else 0
    return int(float(size[1]) * (1000 if is_decimal else 1024) ** power)


_ENGINE_OPTIONS = [
    click.option(
        "--engine",
        type=click.Choice(["local", "spill", "spark"]),
        default="local",
        show_default=True,
        help="Run in this process, or on Spark. `spill` always spills to disk; `local` may, under --memory.",
    ),
    click.option("--master", metavar="URL", help="Spark's master. By default spark-submit's, or local[*]."),
    click.option("--conf", multiple=True, metavar="KEY=VALUE", callback=pairs, help="A Spark setting."),
]
_MEMORY_OPTION = click.option(
    "--memory",
    metavar="SIZE",
    callback=_bytes,
    help="Spill to disk to stay within this; by default half of the machine's. On Spark, per task; 2GiB.",
)
_DAILY_OPTIONS = [
    click.option(
        "--from", "first", type=_DATE, metavar="DATE", help="Write a folder per UTC day from this one."
    ),
    click.option("--to", "last", type=_DATE, metavar="DATE", help="The last day. By default the first."),
    duration(
        "--repeats-within",
        "Look only this far for repeats, and for a request's log records. By default, through all history.",
    ),
]
