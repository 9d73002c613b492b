"""Estimates whether a job's inputs fit in memory."""

import contextlib
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from skewless.errors import SkewlessError
from skewless.feature_defs.plan import Location, Plan
from skewless.files import Place
from skewless.offline.engines import ScanSpec, Span
from skewless.offline.inputs import TablePins, estimated_work_bytes
from skewless.offline.lookup.archive import commit_work_bytes
from skewless.offline.lookup.history import scan_spec
from skewless.offline.lookup.stage_logs import measured_work_bytes, scene_row_bytes
from skewless.offline.lookup.state_reader import StateReader
from skewless.pipelines.intake import paths_read
from skewless.pipelines.specs import Scene, Source


def needed_bytes(
    plan: Plan,
    sources: Iterable[Source],
    scene: Scene | None = None,
    rows: object = None,
    state: Place | Path | str | None = None,
    *,
    enough: float = math.inf,
    pins: TablePins | None = None,
) -> float:
    """Estimates the bytes that a job in memory needs for its inputs, and for results of a typical size.

    Measuring stops once the total is more than `enough`. What cannot be read counts as nothing here; the job
    itself says what is wrong with it. With the job's `pins`, each table is opened only once.
    """
    leaves = {leaf.name: leaf for source in sources for leaf in source.leaves}
    files = [(plan.locations[name], scan_spec(leaf, Span())) for name, leaf in leaves.items()]
    if scene and rows is not None:
        files.append(
            (
                Location().at(rows if isinstance(rows, str) else str(rows)),
                ScanSpec((), scene_row_bytes(scene), everything=True),
            )
        )
    elif scene and scene.impressions and not state:
        shown = [leaf for leaf in scene.impressions.source.leaves if leaf.name in leaves]
        files += [
            (plan.locations[leaf.name], ScanSpec(paths_read(leaf), scene_row_bytes(scene))) for leaf in shown
        ]
    total = 0.0
    for location, spec in files:
        with contextlib.suppress(SkewlessError):
            total += estimated_work_bytes(location, spec, pins) if total <= enough else 0
    with contextlib.suppress(SkewlessError):
        for size in (
            _state_work_bytes(StateReader(state), scene) if scene and state and total <= enough else ()
        ):
            if (total := total + size) > enough:
                break
    return total


def _state_work_bytes(reader: StateReader, scene: Scene) -> Iterator[float]:
    """Yields the memory for the scene's logs, and for the archived rows that winners are rebuilt from."""
    yield from measured_work_bytes(reader, scene)
    yield sum(reader.archive_segments().values())
    for leaf in {leaf.name: leaf for read in scene.reads for leaf in read.group.source.leaves}.values():
        yield sum(map(commit_work_bytes, reader.commits_of(leaf)))
