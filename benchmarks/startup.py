"""Whole commands in fresh processes: against importing Numba and PyArrow, and with no kernel cached."""

import compileall
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

import skewless
from benchmarks.harness import Contest

FIRST_REQUEST = """
import skewless, tempfile
with tempfile.TemporaryDirectory() as state, skewless.Online(skewless.load("."), state) as online:
    online.ingest("items", [{"item_id": 7, "category": "books", "price": 12.5, "updated_at": "2025-03-01"}])
    served = online.request("feed", {"user_id": "u1", "device": "ios"}, {"item_id": [7, 8, 9]})
    print(served.dense.tolist(), served.sparse.tolist())
"""


def contests(folder: Path, scale: float) -> Iterator[Contest]:
    """The `skewless init` project is small at any scale. Below scale 1, only one first run is timed."""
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
    yield _first_run("The first such backfill", backfill, check_backfill)
    if scale >= 1:
        yield from _longer_first_runs(folder)


def _longer_first_runs(folder: Path) -> Iterator[Contest]:
    def check_same(cold: str, warm: str) -> None:
        assert cold == warm

    def check_demo(cold: str, warm: str) -> None:
        assert json.loads(cold)["verified"] == json.loads(warm)["verified"] > 0

    request = partial(_python, folder, "-c", FIRST_REQUEST)
    yield _first_run("The first ingest and request from Python", request, check_same)
    yield _first_run(
        "The first `skewless demo`", partial(_python, folder, "-m", "skewless", "demo", "--json"), check_demo
    )


def _first_run(task: str, run: Callable[..., str], check: Callable[[str, str], None]) -> Contest:
    def with_empty_cache() -> str:
        with TemporaryDirectory() as cache:
            return run(SKEWLESS_CACHE_DIR=cache)

    return Contest(f"{task}, with no kernel cached", with_empty_cache, {"Skewless, cached": run}, check)


def _python(folder: Path, *arguments: str, **variables: str) -> str:
    """Temporary files, such as the demo's, go to the benchmark's folder."""
    environment = os.environ | {"TMPDIR": str(folder)} | variables
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=environment,
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    ).stdout
