"""Picks the engine that a job runs on, from the user's options and the job's estimate of its memory."""

import gc
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from skewless.files import scratch_folder
from skewless.offline.engines import sizing
from skewless.offline.engines.interface import Engine
from skewless.offline.engines.memory import MemoryEngine
from skewless.offline.engines.spark import SparkEngine, spark_session
from skewless.offline.engines.spill import SpillEngine, release_freed_memory
from skewless.pipelines.resources import OverBudget, budget

Outcome = TypeVar("Outcome")

MemoryEstimate = Callable[[float], float]
"""Gives the bytes that a job needs in memory. It may stop measuring once they pass its argument."""

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
DEFAULT_TASK_BYTES = 384 << 20


def default_memory_bytes() -> int:
    """Returns half of the machine's memory, or of the container's."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return max(min(limits) // 2, sizing.LEAST_MEMORY_BYTES)


def task_bytes_within(memory_bytes: int | None) -> int:
    """Returns the work that a task is sized for. Larger tasks than the default are no faster."""
    allowed = sizing.task_limit_bytes(memory_bytes or default_memory_bytes())
    return allowed if memory_bytes else min(allowed, DEFAULT_TASK_BYTES)


@dataclass(frozen=True)
class Compute:
    """Where the user wants a job to run. `engine` is "local" (in memory if it fits), "spill" or "spark"."""

    engine: str = "local"
    master: str | None = None
    conf: Mapping[str, str] = field(default_factory=dict)
    memory_bytes: int | None = None

    def run(self, job: Callable[[Engine], Outcome], estimate: MemoryEstimate) -> Outcome:
        """Runs the job in memory if that is allowed and it fits, and else in partitions."""
        if (outcome := self.try_in_memory(job, estimate)) is not None:
            return outcome
        with self.open(in_memory=False) as engine:
            return job(engine)

    def try_in_memory(self, job: Callable[[Engine], Outcome], estimate: MemoryEstimate) -> Outcome | None:
        """Returns what the job gives in memory, or None if it has to run in partitions.

        Lists and text beyond the estimate are counted as they are built, and the job is given up before they
        outgrow the limit. So it must be safe to start again.
        """
        if (spare_bytes := self.spare_bytes(estimate)) < 0:
            return None
        with suppress(OverBudget), budget(spare_bytes):
            return job(MemoryEngine())
        gc.collect()
        release_freed_memory()
        return None

    def spare_bytes(self, estimate: MemoryEstimate) -> float:
        """Returns what the job would leave of the limit. It is negative if the job may not run in memory."""
        usable_bytes = sizing.usable_bytes(self.memory_bytes or default_memory_bytes())
        return usable_bytes - estimate(usable_bytes) if self.engine == "local" else -1

    @contextmanager
    def open(self, *, in_memory: bool) -> Iterator[Engine]:
        """Starts an engine, and cleans up after it."""
        task_bytes = task_bytes_within(self.memory_bytes)
        if in_memory:
            yield MemoryEngine()
        elif self.engine == "spark":
            with spark_session(self.master, self.conf) as session:
                yield SparkEngine(session, task_bytes)
        else:
            limit_bytes = sizing.task_limit_bytes(self.memory_bytes or default_memory_bytes())
            with scratch_folder("spill") as folder:
                yield SpillEngine(folder, task_bytes, limit_bytes=limit_bytes)
