"""Feast repositories, and the processes that run `worker` in them."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from benchmarks.environments import python_of
from benchmarks.harness import Timed

NO_REPORTING = {"FEAST_USAGE": "False"}
SQLITE = {"type": "sqlite", "path": "online.db"}


@cache
def feast_name() -> str:
    code = "import importlib.metadata as m; print('Feast', m.version('feast'), end='')"
    return subprocess.check_output([python_of("Feast"), "-c", code], text=True)


def write_repo(repo: Path, items: pa.Table, **stores: dict[str, str]) -> None:
    """`items` has the columns `item` and `time`, and floats."""
    repo.mkdir()
    pq.write_table(items, repo / "items.parquet")
    settings = {
        "project": "bench",
        "provider": "local",
        "registry": {"path": "registry.db", "cache_ttl_seconds": 3600},
        "online_store": SQLITE,
        "entity_key_serialization_version": 3,
    }
    (repo / "feature_store.yaml").write_text(yaml.safe_dump(settings | stores))


def fill_repo(repo: Path, items: pa.Table, online_store: dict[str, str]) -> None:
    times = pa.array(np.full(len(items), int(time.time()) - 60), pa.timestamp("s", "UTC"))
    write_repo(repo, items.append_column("time", times), online_store=online_store)
    with _worker(repo, "fill") as process:
        if process.wait():
            raise _failure(repo)


@contextmanager
def turns(repo: Path, task: str) -> Iterator[Callable[[], Timed]]:
    """A call has Feast do the task once. Its answer is the path of an Arrow file."""

    def turn() -> Timed:
        process.stdin.write(b"\n")
        if not (seconds := process.stdout.readline()):
            raise _failure(repo)
        return Timed(repo / "answer.arrow", float(seconds))

    with _worker(repo, task) as process:
        yield turn


def _worker(repo: Path, task: str) -> subprocess.Popen:
    """It ends when its input is closed."""
    with (repo / "worker.log").open("ab") as log:
        return subprocess.Popen(
            [python_of("Feast"), "-P", Path(__file__).with_name("worker.py"), task],
            bufsize=0,
            cwd=repo,
            env=os.environ | NO_REPORTING,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
        )


def _failure(repo: Path) -> RuntimeError:
    return RuntimeError(f"Feast failed:\n{(repo / 'worker.log').read_text()[-3000:]}")
