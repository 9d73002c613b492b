"""`python -m benchmarks.service feast` or `soak`."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.service.against_feast import compare
from benchmarks.service.soak import soak
from benchmarks.tables import with_table

_COUNT = click.IntRange(min=1)
_write = click.option(
    "--write",
    "page",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A page whose table to replace, such as docs/performance.md.",
)


@click.group()
def main() -> None:
    """Benchmarks of the HTTP service."""


@main.command("feast")
@click.option("--venv", type=click.Path(exists=True, path_type=Path), default=".venv-feast", help="Feast's.")
@click.option("--seconds", type=_COUNT, default=10, help="The length of one run.")
@click.option("--rounds", type=_COUNT, default=3, help="Timed runs of each side.")
@_write
def feast_command(venv: Path, seconds: int, rounds: int, page: Path | None) -> None:
    """Requests a second and latency, against Feast's feature server."""
    if missing := [program for program in ("wrk", "redis-server") if not shutil.which(program)]:
        raise click.ClickException(f"install {' and '.join(missing)}: apt-get install {' '.join(missing)}")
    with TemporaryDirectory() as folder:
        _report("feast", compare(Path(folder), venv.absolute() / "bin", seconds, rounds), page)


@main.command("soak")
@click.option("--seconds", type=_COUNT, default=600)
@click.option("--rate", type=_COUNT, default=200, help="Requests a second.")
@click.option("--rows", type=click.IntRange(0, 5000), default=50, help="Rows pushed each second.")
@_write
def soak_command(seconds: int, rate: int, rows: int, page: Path | None) -> None:
    """The workers' memory under steady traffic."""
    with TemporaryDirectory() as folder:
        _report("soak" if rows else "soak without ingest", soak(Path(folder), seconds, rate, rows), page)


def _report(name: str, text: str, page: Path | None) -> None:
    click.echo(text)
    if page:
        page.write_text(with_table(page.read_text(encoding="utf-8"), name, text), encoding="utf-8")


if __name__ == "__main__":
    main()
