"""Runs seeds, and keeps count of the faults that they met."""

import logging
import os
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from random import Random

from pytest import MonkeyPatch

from skewless.errors import SkewlessWarning
from tests.simulation import seams
from tests.simulation.machine import Machine
from tests.simulation.oracle import Oracle
from tests.simulation.workload import Workload
from tests.support.redis_server import RedisServer

_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


class SeedFailed(AssertionError):
    """Its cause is what went wrong."""


class Simulator:
    """Even seeds run on RocksDB, and odd ones on Redis. `offered` has a seed that passes each target."""

    def __init__(self, redis: RedisServer) -> None:
        self._redis = redis
        self.counts: Counter[str] = Counter()
        self.offered: dict[str, int] = {}

    @property
    def missed(self) -> set[str]:
        """The targets that have yet to strike."""
        return self.offered.keys() - self.counts.keys()

    def run(
        self, seed: int, aim: str | None = None, trace: Callable[[str], None] = lambda line: None
    ) -> None:
        try:
            with tempfile.TemporaryDirectory(dir=_IN_MEMORY) as root, _without_warnings():
                self._run(seed, Path(root), aim, trace)
        except Exception as error:
            options = "--trace" if aim is None else f"--aim '{aim}' --trace"
            raise SeedFailed(
                f"seed {seed}: {type(error).__name__}: {error}\n"
                f"To see each step: python -m tests.simulation {seed} {options}"
            ) from error

    def _run(self, seed: int, root: Path, aim: str | None, trace: Callable[[str], None]) -> None:
        if on_redis := seed % 2:
            self._redis.command("FLUSHALL")
        with MonkeyPatch.context() as patch, closing(Machine(root, Random(seed), aim, trace)) as machine:
            workload = Workload(machine, self._redis.url if on_redis else None)
            seams.install(patch, machine, workload.meanwhile, lambda: workload.traffic.now_ms)
            workload.play()
            workload.finish()
        Oracle(machine.state, workload.traffic, workload.promises, machine.counts).judge(machine.rng)
        self.counts += machine.counts
        if aim is None:
            self.offered = dict.fromkeys(machine.offered, seed) | self.offered


@contextmanager
def simulator() -> Iterator[Simulator]:
    with tempfile.TemporaryDirectory() as folder:
        redis = RedisServer(folder)
        try:
            yield Simulator(redis)
        finally:
            redis.kill()


@contextmanager
def _without_warnings() -> Iterator[None]:
    """The product rightly complains of every fault."""
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=SkewlessWarning):
            yield
    finally:
        logging.disable(logging.NOTSET)
