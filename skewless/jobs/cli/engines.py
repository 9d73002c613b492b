"""The options that say where an offline command runs."""

import functools
import re
from collections.abc import Callable
from typing import Any

import click

from skewless.jobs.cli.options import pairs

_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]+)?) *(?:([kmgt])(i?)b?|b)", re.IGNORECASE)


def engine_options(*, spills: bool = True) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Adds the options, and passes them as `compute`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def with_compute(
            engine: str, master: str | None, conf: dict[str, str], memory: int | None = None, **others: Any
        ) -> None:
            from skewless.offline.engines import LEAST_MEMORY_BYTES, Compute

            if engine != "spark" and (master or conf):
                raise click.UsageError("--master and --conf go with --engine spark")
            if memory is not None and memory < LEAST_MEMORY_BYTES:
                cause = f"the process itself needs most of {LEAST_MEMORY_BYTES // 10**6}MB"
                click.echo(f"warning: {cause}, so that is taken for --memory", err=True)
                engine, memory = "spill" if engine == "local" else engine, LEAST_MEMORY_BYTES
            command(compute=Compute(engine, master, conf, memory), **others)

        options = [*_ENGINE_OPTIONS, *([_MEMORY_OPTION] if spills else [])]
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
