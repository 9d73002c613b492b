"""How much memory a job would need in one piece, and how much there is."""

import contextlib
import math
import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

from skewless.errors import SkewlessError
from skewless.feature_defs.plan import Location, Plan
from skewless.files import Place
from skewless.offline.engines import (
    LEAST_MEMORY_BYTES,
    Wanted,
    estimated_work_bytes,
    task_limit_bytes,
    work_bytes,
)
from skewless.offline.io.listing import CATALOG, distinct_files
from skewless.offline.lookup.archive import commit_work_bytes
from skewless.offline.lookup.stage_logs import measured_work_bytes, row_bytes
from skewless.offline.lookup.state_reader import StateReader
from skewless.pipelines.intake import paths_read
from skewless.pipelines.specs import Scene, Source, fingerprint, sources_read

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
DEFAULT_TASK_BYTES = 384 << 20


def default_memory_bytes() -> int:
    """Half of the machine's, or of the container's."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return max(min(limits) // 2, LEAST_MEMORY_BYTES)


def task_bytes_within(memory_bytes: int | None) -> int:
    """The work that a task is sized for. Larger tasks than the default are no faster."""
    allowed = task_limit_bytes(memory_bytes or default_memory_bytes())
    return allowed if memory_bytes else min(allowed, DEFAULT_TASK_BYTES)


def reads_only_files(plan: Plan, sources: Iterable[Source]) -> bool:
    paths = (path for source in sources for leaf in source.leaves for path in plan.locations[leaf.name].paths)
    return not any(path.startswith(CATALOG) for path in paths)


def needed_bytes(
    plan: Plan,
    sources: Iterable[Source],
    scene: Scene | None = None,
    rows: object = None,
    state: Place | Path | str | None = None,
    *,
    enough: float = math.inf,
) -> float:
    """The memory that a job in one piece needs for its inputs, and for results of a typical size.

    Measuring stops once the total is more than `enough`. What cannot be read counts as nothing here; the job
    itself says what is wrong with it.
    """
    leaves = {leaf.name: leaf for source in sources for leaf in source.leaves}
    files = [
        (plan.locations[name], Wanted(paths_read(leaf), work_bytes(leaf.types.values())))
        for name, leaf in leaves.items()
    ]
    if scene and rows is not None:
        files.append((Location((str(rows),)), Wanted((), row_bytes(scene), everything=True)))
    elif scene and scene.impressions and not state:
        shown = [leaf for leaf in scene.impressions.source.leaves if leaf.name in leaves]
        files += [(plan.locations[leaf.name], Wanted(paths_read(leaf), row_bytes(scene))) for leaf in shown]
    total = 0.0
    for location, wanted in files:
        with contextlib.suppress(SkewlessError):
            total += estimated_work_bytes(location, wanted) if total <= enough else 0
    with contextlib.suppress(SkewlessError):
        for size in (
            _state_work_bytes(StateReader(state), scene) if scene and state and total <= enough else ()
        ):
            if (total := total + size) > enough:
                break
    return total


def _state_work_bytes(reader: StateReader, scene: Scene) -> Iterator[float]:
    """For the scene's logs, and for the archived rows from which its samples and its check are rebuilt."""
    yield from measured_work_bytes(reader, scene)
    yield sum(reader.archive_segments().values())
    for leaf in {leaf.name: leaf for read in scene.reads for leaf in read.group.source.leaves}.values():
        yield sum(map(commit_work_bytes, reader.commits_of(leaf)))


def inputs_fingerprint(
    plan: Plan, scene: Scene, rows: object = None, state: Place | Path | str | None = None
) -> str:
    """Changes when any file that a job on the scene may read does, and always if it reads a catalog table."""
    leaves = [leaf.name for source in sources_read(scene, with_labels=rows is None) for leaf in source.leaves]
    paths = [
        *(path for name in leaves for path in plan.locations[name].paths),
        *([str(rows)] if rows else []),
    ]
    if any(path.startswith(CATALOG) for path in paths):
        return secrets.token_hex(8)
    found: list[object] = [paths]
    for path in paths:
        with contextlib.suppress(SkewlessError):
            infos = (file.filesystem.get_file_info(file.path) for file in distinct_files([path]))
            found += [(info.path, info.size, info.mtime_ns) for info in infos]
    logs = StateReader(state).log_files(scene.name) if state else {}
    return fingerprint(found, [(str(file), size) for file, size in logs.items()])
