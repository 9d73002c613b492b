"""Where an offline command runs, in memory, on spill files or on Spark, and how it writes in parts."""

from __future__ import annotations

import functools
import gc
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

import click

from skewless.errors import InputError
from skewless.jobs.cli.options import duration, pairs

if TYPE_CHECKING:
    from skewless.files import Place
    from skewless.jobs.cli.project import Project
    from skewless.offline.engines import Span
    from skewless.offline.lookup import History, Sources
    from skewless.offline.output import Done, Job, Output, Sink

Outcome = TypeVar("Outcome")

_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]+)?) *(?:([kmgt])(i?)b?|b)", re.IGNORECASE)
_DATE = click.DateTime(["%Y-%m-%d"])
_EPOCH = datetime(1970, 1, 1)
_END = datetime(2200, 1, 1)


@dataclass(frozen=True)
class Compute:
    """`days` count from 1970."""

    engine: str
    master: str | None
    conf: Mapping[str, str]
    memory_bytes: int | None
    days: range | None
    repeats_within_ms: int | None

    def fits_in_memory(self, needed_bytes: Callable[[], float]) -> bool:
        """For a job whose results are no larger than its inputs. Others use `in_memory`."""
        return self.engine == "local" and not self.days and needed_bytes() <= self._usable_bytes

    def in_memory(
        self, project: Project, needed_bytes: Callable[..., float], job: Callable[[History], Outcome]
    ) -> Outcome | None:
        """What the job gives in one piece, or None if it has to run in parts.

        `needed_bytes` estimates its memory, as the function of that name does. Lists and text beyond that
        estimate are counted as they are built, and the job is given up before they outgrow the limit.
        """
        from skewless.offline.engines import release_freed_memory
        from skewless.offline.lookup import History
        from skewless.pipelines.resources import OverBudget, budget

        if self.engine != "local" or self.days:
            return None
        if (spare_bytes := self._usable_bytes - needed_bytes(enough=self._usable_bytes)) < 0:
            return None
        history = History(project.plan, quarantine=project.quarantine)
        with suppress(OverBudget), budget(spare_bytes):
            outcome = job(history)
            project.history.bad_rows |= history.bad_rows
            project.history.warnings += history.warnings
            return outcome
        del history
        gc.collect()
        release_freed_memory()
        return None

    @property
    def _usable_bytes(self) -> int:
        from skewless.offline.engines import usable_bytes
        from skewless.offline.lookup import default_memory_bytes

        return usable_bytes(self.memory_bytes or default_memory_bytes())

    @contextmanager
    def sources(self, project: Project) -> Iterator[Sources]:
        """What reading them finds goes into the project's health."""
        from skewless.files import scratch_folder
        from skewless.offline.engines import SpillEngine, task_limit_bytes
        from skewless.offline.engines.spark import SparkEngine, spark_session
        from skewless.offline.lookup import Sources, default_memory_bytes, task_bytes_within

        task_bytes = task_bytes_within(self.memory_bytes)
        on_spark = self.engine == "spark"
        memory_bytes = self.memory_bytes or default_memory_bytes()
        limit_bytes = task_bytes if on_spark else task_limit_bytes(memory_bytes)
        home: Any
        with spark_session(self.master, self.conf) if on_spark else scratch_folder("spill") as home:
            engine = (SparkEngine if on_spark else SpillEngine)(home, task_bytes, limit_bytes=limit_bytes)
            sources = Sources(engine, project.plan, None, project.quarantine, self.repeats_within_ms)
            yield sources
        project.history.bad_rows |= sources.bad_rows
        project.history.warnings += sources.warnings

    def write(
        self, sources: Sources, job: Job, output: Output, inputs: Callable[[], str]
    ) -> tuple[dict[str, Any], list[str]]:
        """Runs the job, and gives its summary and warnings. `inputs` gives a fingerprint of what it reads."""
        from skewless.offline.output import in_parts_that_fit

        def sized(sink: Sink, span: Span) -> Done:
            return in_parts_that_fit(sources.engine, lambda: job(sink, span))

        if self.days:
            return output.by_day(sized, self.days, f"{inputs()} {self.repeats_within_ms}")
        done = (
            output.as_folder(sized)
            if self._is_folder(output.format)
            else output.as_file(sources.engine, sized)
        )
        return done.summary, done.warnings

    def check_output(self, out: Place, format: str | None) -> None:
        """Refuses, before any work, one file in the place of a folder such as Spark or `--from` writes."""
        from skewless.offline.io.writers import FILE_IN_FOLDER, output_format

        writes_file = not self.days and not self._is_folder(output_format(out, format))
        if writes_file and not out.info().is_file and out.entries().keys() - {FILE_IN_FOLDER}:
            raise InputError(f"cannot write {out}: it is a folder, and this run writes one file; name a file")

    def _is_folder(self, format: str) -> bool:
        return self.engine == "spark" and format == "parquet"


def engine_options(
    *, daily: bool = False, spills: bool = True
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Adds the options, and passes them on as one `Compute`, called `compute`."""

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
            if engine != "spark" and (master or conf):
                raise click.UsageError("--master and --conf go with --engine spark")
            if first is None and (last or repeats_within_ms is not None):
                raise click.UsageError("--to and --repeats-within go with --from")
            if first and last and last < first:
                raise click.UsageError("--to is before --from")
            if first and (first < _EPOCH or (last or first) >= _END):
                raise click.UsageError(f"--from and --to take days from {_EPOCH.year} to {_END.year - 1}")
            days = range((first - _EPOCH).days, ((last or first) - _EPOCH).days + 1) if first else None
            if memory is not None and (least := _least_memory_bytes()) > memory:
                cause = f"the process itself needs most of {least // 10**6}MB"
                click.echo(f"warning: {cause}, so that is taken for --memory", err=True)
                engine, memory = "spill" if engine == "local" else engine, least
            command(compute=Compute(engine, master, conf, memory, days, repeats_within_ms), **others)

        options = [
            *_ENGINE_OPTIONS,
            *([_MEMORY_OPTION] if spills else []),
            *(_DAILY_OPTIONS if daily else []),
        ]
        return functools.reduce(lambda inner, option: option(inner), reversed(options), with_compute)

    return decorate


def _least_memory_bytes() -> int:
    from skewless.offline.engines import LEAST_MEMORY_BYTES

    return LEAST_MEMORY_BYTES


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
        help="Run in this process, spilling to disk as needed or always, or on Spark.",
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
