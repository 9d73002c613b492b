"""The one command that runs the benchmarks. A new one joins `BENCHMARKS` and gets a place in the manual."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks import (
    backfill,
    change,
    derived,
    feed,
    hot_key,
    log_size,
    request,
    scaling,
    serving,
    spark,
    startup,
    stream,
    table_join,
)
from benchmarks.harness import measure
from benchmarks.tables import table, with_table

BENCHMARKS = {
    "backfill": backfill.contests,
    "table_join": table_join.contests,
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
    "change": change.contests,
    "stream": stream.contests,
    "startup": startup.contests,
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option(
    "--scale", type=click.FloatRange(min=0, min_open=True), default=1.0, help="Multiplies every size."
)
@click.option("--rounds", type=click.IntRange(min=1), default=7, help="Timed runs of each side.")
@click.option(
    "--write",
    "page",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A page whose tables to replace, such as docs/performance.md.",
)
def main(names: tuple[str, ...], scale: float, rounds: int, page: Path | None) -> None:
    """Run the named benchmarks, or all. A ratio below 1 means that Skewless is faster than its peer."""
    for name in names or BENCHMARKS:
        with TemporaryDirectory() as folder:
            text = table([measure(contest, rounds) for contest in BENCHMARKS[name](Path(folder), scale)])
        click.echo(f"{text}\n")
        if page:
            page.write_text(with_table(page.read_text(encoding="utf-8"), name, text), encoding="utf-8")


if __name__ == "__main__":
    main()
