"""The one command that runs the benchmarks. A new one joins `BENCHMARKS` and gets a place in the manual."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks import (
    backfill,
    change,
    corrections,
    daily,
    derived,
    feed,
    hot_key,
    lake,
    log_size,
    memory,
    request,
    scaling,
    serving,
    snapshots,
    spark,
    startup,
    stream,
    table_join,
)
from benchmarks.chart import draw_beside
from benchmarks.environments import python_of
from benchmarks.feast import join, lookup, server
from benchmarks.harness import measure
from benchmarks.tables import table, with_table

BENCHMARKS = {
    "backfill": backfill.contests,
    "table_join": table_join.contests,
    "snapshots": snapshots.contests,
    "lake": lake.contests,
    "derived": derived.contests,
    "request": request.contests,
    "serving": serving.contests,
    "hot_key": hot_key.contests,
    "log_size": log_size.contests,
    "scaling": scaling.contests,
    "feed": feed.contests,
    "spark": spark.against_sql,
    "spark_growth": spark.growth,
    "spill": spark.within_memory,
    "memory": memory.contests,
    "daily": daily.contests,
    "change": change.contests,
    "corrections": corrections.contests,
    "stream": stream.contests,
    "startup": startup.contests,
}
AGAINST_FEAST = {
    "feast_join": join.contests,
    "feast_lookup": lookup.contests,
    "feast_server": server.contests,
}
NAMES = [*BENCHMARKS, *AGAINST_FEAST]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option(
    "--scale", type=click.FloatRange(min=0, min_open=True), default=1.0, help="Multiplies every size."
)
@click.option("--rounds", type=click.IntRange(min=1), default=7, help="Timed runs of each side.")
@click.option(
    "--write",
    "page",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A page whose tables and chart to replace, such as docs/reference/performance.md.",
)
def main(names: tuple[str, ...], scale: float, rounds: int, page: Path | None) -> None:
    """Run the named benchmarks, or all. A ratio below 1 means that Skewless is faster than its peer."""
    if len(names) == 1 and _python_for(names[0]) == Path(sys.executable):
        _run(names[0], scale, rounds, page)
        return
    # Each gets a fresh process, so that it meets no other's memory, and one that fails stops no other.
    options = ["--scale", str(scale), "--rounds", str(rounds), *(["--write", page] if page else [])]
    failed = [
        name
        for name in names or NAMES
        if subprocess.call([_python_for(name), "-m", "benchmarks", name, *options])
    ]
    if failed:
        raise click.ClickException(f"these failed, and have no new table: {', '.join(failed)}")


def _python_for(name: str) -> Path:
    """Only in Flink's environment does `stream` have its rows for Flink."""
    flink = python_of("Flink")
    return flink if name == "stream" and flink.exists() else Path(sys.executable)


def _run(name: str, scale: float, rounds: int, page: Path | None) -> None:
    if name in AGAINST_FEAST and not python_of("Feast").exists():
        raise click.ClickException(f"{name} needs {python_of('Feast')}, which `make bench` sets up")
    with TemporaryDirectory() as folder:
        contests = (BENCHMARKS | AGAINST_FEAST)[name](Path(folder), scale)
        text = table([measure(contest, rounds) for contest in contests])
    click.echo(f"{text}\n")
    if page:
        page.write_text(with_table(page.read_text(encoding="utf-8"), name, text), encoding="utf-8")
        draw_beside(page)


if __name__ == "__main__":
    main()
