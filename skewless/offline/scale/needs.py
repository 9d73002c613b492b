"""How much memory a job would need in one piece, and how much there is."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from skewless.errors import SkewlessError
from skewless.feature_defs.plan import Location, Plan
from skewless.offline.files.listing import CATALOG, distinct_files
from skewless.offline.files.places import Place
from skewless.offline.scale.inputs import estimated_rows
from skewless.offline.scale.log_spans import logs_of
from skewless.offline.scale.logs import log_work_bytes, row_bytes
from skewless.offline.scale.routing import work_bytes
from skewless.offline.state_reader import StateReader
from skewless.pipelines.fingerprints import fingerprint
from skewless.pipelines.lineage import sources_read
from skewless.pipelines.specs import Scene, Source

_MIB = 1 << 20
_OVERHEAD_BYTES = 512 * _MIB
"""Python, Arrow and the compiled kernels."""
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

_LEAST_TASK_BYTES = 64 * _MIB
"""The pieces of a shuffle go with the square of its parts, and smaller tasks would save next to nothing."""
DEFAULT_TASK_BYTES = 384 * _MIB


def default_memory_bytes() -> int:
    """Half of the machine's, or of the container's."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits) // 2


def usable_bytes(memory_bytes: int) -> int:
    return max(memory_bytes - _OVERHEAD_BYTES, memory_bytes // 8)


def task_bytes_within(memory_bytes: int | None) -> int:
    """A part may be half as large again as the average, and its size is only a guess."""
    allowed = max(usable_bytes(memory_bytes or default_memory_bytes()) // 4, _LEAST_TASK_BYTES)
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
) -> float:
    """What cannot be read counts as nothing here; the job itself says what is wrong with it."""
    leaves = {leaf.name: leaf for source in sources for leaf in source.leaves}
    costs = [(plan.locations[name], work_bytes(leaf.types.values())) for name, leaf in leaves.items()]
    if scene and rows is not None:
        costs.append((Location((str(rows),)), row_bytes(scene)))
    elif scene and scene.impressions:
        shown = [leaf.name for leaf in scene.impressions.source.leaves if leaf.name in leaves]
        costs += [(plan.locations[name], row_bytes(scene)) for name in shown]
    total = 0.0
    for location, cost in costs:
        with contextlib.suppress(SkewlessError):
            total += estimated_rows(location) * cost
    with contextlib.suppress(SkewlessError):
        total += log_work_bytes(logs_of(StateReader(state), scene.name), scene) if scene and state else 0
    return total


def inputs_fingerprint(
    plan: Plan, scene: Scene, rows: object = None, state: Place | Path | str | None = None
) -> str:
    """Changes when any file that a job on the scene may read does."""
    leaves = [leaf.name for source in sources_read(scene, with_labels=rows is None) for leaf in source.leaves]
    paths = [
        *(path for name in leaves for path in plan.locations[name].paths),
        *([str(rows)] if rows else []),
    ]
    found: list[object] = [paths]
    for path in paths:
        with contextlib.suppress(SkewlessError):
            infos = (file.filesystem.get_file_info(file.path) for file in distinct_files([path]))
            found += [(info.path, info.size, info.mtime_ns) for info in infos]
    logs = StateReader(state).log_files(scene.name) if state else {}
    return fingerprint(found, [(str(file), size) for file, size in logs.items()])
