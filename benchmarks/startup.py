"""Whole commands in fresh processes with the kernels cached, against importing Numba and PyArrow."""

import compileall
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

import skewless
from benchmarks.harness import Contest


def contests(folder: Path, scale: float) -> Iterator[Contest]:
    """The `skewless init` project is small at any scale."""
    command = partial(_python, folder, "-m", "skewless")
    peers = {"`import numba, pyarrow`": partial(_python, folder, "-c", "import numba, pyarrow")}
    rows, out = folder / "data" / "requests.csv", folder / "features.parquet"
    compileall.compile_dir(Path(skewless.__file__).parent, quiet=1)  # As installing a wheel does.
    command("init", ".")

    def check_backfill(_output: str, _nothing: str) -> None:
        assert pq.read_table(out).equals(skewless.backfill(skewless.load(folder), "feed", rows))

    def check_mentions(word: str, output: str, _nothing: str) -> None:
        assert word in output

    yield Contest("`skewless --help`", partial(command, "--help"), peers, partial(check_mentions, "backfill"))
    yield Contest(
        "`skewless validate`", partial(command, "validate", "."), peers, partial(check_mentions, "scene")
    )
    backfill = partial(command, "backfill", ".", "--scene", "feed", "--rows", str(rows), "--out", str(out))
    yield Contest("`skewless backfill` of the starter project", backfill, peers, check_backfill)


def _python(folder: Path, *arguments: str) -> str:
    return subprocess.run(
        [sys.executable, *arguments], cwd=folder, check=True, stdout=subprocess.PIPE, text=True
    ).stdout
