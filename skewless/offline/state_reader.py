"""Reads a state folder's plans, archive and stage logs. It takes no lease, so a writer may be live."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from skewless.errors import SkewlessError, StateError
from skewless.feature_defs.plan import Plan
from skewless.feature_defs.serialize import plan_from_json
from skewless.pipelines.records import layout
from skewless.pipelines.records.commits import Commit, read_archive, rows_of_commits
from skewless.pipelines.records.frames import Kind, read_frames
from skewless.pipelines.records.stages import (
    AuditRecords,
    Batch,
    RequestRecords,
    WinRecords,
    decode_batch,
    joined,
)
from skewless.pipelines.source_rows import SourceRows
from skewless.pipelines.specs import Scene, Source


@dataclass(frozen=True)
class SceneLogs:
    """All that one plan logged for one scene. `scene` is that plan's definition of it.

    `audits` hold the features of audited calls' winners. Where the scene has `across` features,
    `candidates` hold the candidate columns and those features' inputs for every candidate of these calls.
    """

    plan: Plan
    scene: Scene
    requests: RequestRecords
    wins: WinRecords
    audits: AuditRecords
    candidates: AuditRecords


class StateReader:
    """Each call reads the folder as it is then. Read logs before the archive, and it has all their pins."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        marker = self.path / layout.MARKER
        with self._reading():
            if not marker.is_file():
                cause = f"it has no {layout.MARKER}" if self.path.exists() else "it does not exist"
                raise StateError(f"{self.path} is not a state folder: {cause}")
            layout.check_marker(marker.read_bytes(), str(marker))

    def plan(self, fingerprint: str) -> Plan:
        path = self.path / layout.plan_file(fingerprint)
        with self._reading():
            content = path.read_bytes()
        try:
            return plan_from_json(content.decode())
        except (SkewlessError, UnicodeDecodeError) as error:
            raise StateError(f"{path}: {error}") from error

    def archived(self, source: Source, through: int | None = None) -> SourceRows:
        """The rows that were committed for the source, or a union's members, up to commit `through`."""
        folder = self.path / layout.ARCHIVE
        found: dict[str, list[Commit]] = {leaf.name: [] for leaf in source.leaves}
        with self._reading():
            starts = layout.segment_starts(os.listdir(folder)) if folder.exists() else []
            commits = read_archive(str(folder), starts, open)
            for commit in takewhile(lambda commit: through is None or commit.number <= through, commits):
                if commit.source in found:
                    found[commit.source].append(commit)
        return SourceRows.concat(source, [rows_of_commits(leaf, found[leaf.name]) for leaf in source.leaves])

    def logs(self, scene_name: str) -> list[SceneLogs]:
        """One for each plan that served the scene, the oldest first."""
        by_plan: dict[str, list[Batch]] = defaultdict(list)
        with self._reading():
            for path in self._log_files(scene_name):
                with path.open("rb") as stream:
                    for frame in read_frames(stream, str(path), may_be_torn=True):
                        batch = decode_batch(frame, str(path))
                        by_plan[batch.plan].append(batch)
        return [_scene_logs(self.plan(plan), scene_name, batches) for plan, batches in by_plan.items()]

    def log_bytes(self, scene_name: str) -> int:
        with self._reading():
            return sum(path.stat().st_size for path in self._log_files(scene_name))

    def _log_files(self, scene_name: str) -> list[Path]:
        folder = self.path / layout.scene_folder(scene_name)
        paths = folder.iterdir() if folder.exists() else ()
        return sorted(path for path in paths if path.suffix == layout.LOG_SUFFIX)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StateError(f"cannot read {error.filename or self.path}: {error.strerror}") from error


def _scene_logs(plan: Plan, scene_name: str, batches: list[Batch]) -> SceneLogs:
    scene = plan.scene(scene_name)
    return SceneLogs(
        plan,
        scene,
        joined(RequestRecords, scene, Kind.REQUESTS, batches),
        joined(WinRecords, scene, Kind.WINS, batches),
        joined(AuditRecords, scene, Kind.AUDITS, batches),
        joined(AuditRecords, scene, Kind.CANDIDATES, batches),
    )
