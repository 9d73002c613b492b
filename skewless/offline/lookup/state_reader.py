"""Reads a state folder's plans, archive and stage logs. It takes no lease, so a writer may be live."""

import contextlib
import functools
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, takewhile
from typing import IO, Any

import numpy as np
import pyarrow as pa

from skewless.errors import InputError, SkewlessError, StateError
from skewless.feature_defs.plan import Plan, plan_from_json
from skewless.files import Place
from skewless.offline.engines import Span, take_rows
from skewless.offline.lookup.point_in_time import Stored
from skewless.pipelines.formats.archive import (
    Commit,
    FreedRows,
    Retractions,
    freed_by_source,
    read_archive,
    read_retractions,
    read_segment,
)
from skewless.pipelines.formats.encoding import FrameKind, read_frames
from skewless.pipelines.formats.stage_logs import (
    AuditRecords,
    RequestRecords,
    StageBatch,
    WinRecords,
    concat_records,
    decode_batch,
)
from skewless.pipelines.formats.state_folder import decode_notes, layout, unsealed
from skewless.pipelines.specs import Scene, Source, SourceRows


@dataclass(frozen=True)
class SceneLogs:
    """Holds all that one plan logged for one scene. `scene` is that plan's definition of it.

    `audits` hold the features of audited calls' winners. Where the scene has `across` features,
    `candidates` hold the candidate columns and those features' inputs for every candidate of these calls.
    """

    plan: Plan
    scene: Scene
    requests: RequestRecords
    wins: WinRecords
    audits: AuditRecords
    candidates: AuditRecords

    @staticmethod
    def of(plan: Plan, scene_name: str, batches: list[StageBatch]) -> "SceneLogs":
        scene = plan.scene(scene_name)
        return SceneLogs(
            plan,
            scene,
            concat_records(RequestRecords, scene, FrameKind.REQUESTS, batches),
            concat_records(WinRecords, scene, FrameKind.WINS, batches),
            concat_records(AuditRecords, scene, FrameKind.AUDITS, batches),
            concat_records(AuditRecords, scene, FrameKind.CANDIDATES, batches),
        )

    def within(self, span: Span) -> "SceneLogs":
        """Returns the records of the calls in the span. A call whose request's record is lost is in none."""
        if span == Span():
            return self
        calls = self.requests.call[span.holds(self.requests.time_ms)]
        kinds = self.requests, self.wins, self.audits, self.candidates
        kept: list[Any] = [
            type(own)(**take_rows(vars(own), np.flatnonzero(np.isin(own.call, calls)))) for own in kinds
        ]
        return SceneLogs(self.plan, self.scene, *kept)


class StateReader:
    """Reads the folder as it is at each call. If the logs are read first, the archive has all their pins."""

    def __init__(self, path: Place | str | os.PathLike[str]) -> None:
        self.place = Place.of(path)
        marker = self.place / layout.MARKER
        with self._reading():
            if not marker.info().is_file:
                cause = f"it has no {layout.MARKER}" if self.place.exists() else "it does not exist"
                raise StateError(f"{self.place} is not a state folder: {cause}")
            layout.check_marker(marker.read_bytes(), str(marker))
        self.place = self.place.absolute  # A Spark task may run in another working directory.

    def plan(self, fingerprint: str) -> Plan:
        path = self.place / layout.plan_file(fingerprint)
        with self._reading():
            content = path.read_bytes()
        try:
            return plan_from_json(unsealed(content, "it"))
        except SkewlessError as error:
            raise StateError(f"cannot read {path}: {error}") from error

    def plans(self) -> list[Plan]:
        """Returns every plan that has opened the state."""
        with self._reading():
            names = (self.place / layout.PLANS).entries()
        return [self.plan(name.removesuffix(".json")) for name in names if name.endswith(".json")]

    def freed_rows(self) -> dict[str, FreedRows]:
        """Returns what `gc` has freed from the archive, by the fingerprint of a source's rows."""
        path = self.place / layout.TRIMMED
        with self._reading():
            return freed_by_source(decode_notes(path.read_bytes(), str(path)) if path.exists() else {})

    def stored(self, through: int) -> Stored:
        """Returns where to read stored features as the archive has them, for pins up to commit `through`."""
        return functools.partial(self.archived, through=through)

    def archived(self, source: Source, through: int | None = None) -> SourceRows:
        """Returns the committed rows of the source, or a union's members, up to commit `through`."""
        starts = list(self.archive_segments())
        through = self.last_commit(starts) if through is None else through
        return self.archived_in(starts, source, 0, through, self.retractions(0, through))

    def retractions(self, after: int, through: int) -> Retractions:
        """Returns what corrections took back in the commits past `after`, up to `through`."""
        with self._reading():
            folder, starts = str(self.place / layout.ARCHIVE), list(self.archive_segments())
            return read_retractions(folder, starts, self._open_segment, after, through)

    def archive_segments(self) -> dict[int, int]:
        """Returns the size of each segment, by its first commit."""
        with self._reading():
            entries = (self.place / layout.ARCHIVE).entries()
        return {start: entries[layout.segment_name(start)].size for start in layout.segment_starts(entries)}

    def segment(self, start: int) -> Place:
        return self.place / layout.ARCHIVE / layout.segment_name(start)

    def segment_commits(
        self, start: int, extent: range | None, first: int, *, is_last: bool = False
    ) -> Iterator[tuple[Commit, int]]:
        """As `log_frames`, for a segment of the archive. The bytes begin with commit `first`."""
        file, offset = self.segment(start), extent.start if extent else 0
        with self._reading(), _opened(file, extent) as stream:
            yield from read_segment(stream, str(file), first, is_last=is_last, start=offset)

    def narrowed(self, source: Source, first_ms: int) -> "StateReader":
        """Returns a reader that may lack the commits which have no row of the source from this time on."""
        return self

    def archived_in(
        self, starts: list[int], source: Source, after: int, through: int, retractions: Retractions
    ) -> SourceRows:
        """As `archived`, from the segments that begin at `starts`, and past commit `after`."""
        commits = self.commits_in(starts, source, after, through)
        found = [
            retractions.rows(leaf, (c for c in commits if c.source == leaf.name)) for leaf in source.leaves
        ]
        return SourceRows.concat(source, found)

    def commits_in(self, starts: list[int], source: Source, after: int, through: int | None) -> list[Commit]:
        """Returns the source's commits. `through` must be a pin or the `last_commit`, never inside a load."""
        names = {leaf.name for leaf in source.leaves}
        with self._reading():
            return [commit for commit in self._commits(starts, after, through) if commit.source in names]

    def last_commit(self, starts: list[int]) -> int:
        """Returns the last visible commit. Commits made together are visible once all of them are there."""
        with self._reading():
            for place in reversed(range(len(starts))):
                commits = self._read(starts[place : place + 2], starts[place] - 1)
                if finished := [commit.number for commit in commits if not commit.note.more]:
                    return finished[-1]
        return 0

    def commits_of(self, leaf: Source) -> list[Commit]:
        with self._reading():
            return [commit for commit in self._commits(list(self.archive_segments())) if commit.is_of(leaf)]

    def commit_times(self) -> dict[int, int]:
        """Returns when each commit was made, in ms, by its number."""
        with self._reading():
            return {commit.number: commit.time_ms for commit in self._commits(list(self.archive_segments()))}

    def logs(self, scene_name: str) -> list[SceneLogs]:
        """Returns the logs of each plan that served the scene, the oldest first."""
        by_plan: dict[str, list[StageBatch]] = defaultdict(list)
        for batch in chain.from_iterable(map(self.log_batches, self.log_files(scene_name))):
            by_plan[batch.plan].append(batch)
        return [SceneLogs.of(self.plan(plan), scene_name, batches) for plan, batches in by_plan.items()]

    def log_files(self, scene_name: str) -> dict[Place, int]:
        """Returns the size of each of the scene's log files, the oldest first."""
        folder = self.place / layout.scene_folder(scene_name)
        with self._reading():
            entries = folder.entries()
        return {
            folder / name: info.size for name, info in entries.items() if name.endswith(layout.LOG_SUFFIX)
        }

    def log_batches(self, file: Place, extent: range | None = None) -> Iterator[StageBatch]:
        return (batch for batch, _ in self.log_frames(file, extent))

    def log_frames(self, file: Place, extent: range | None) -> Iterator[tuple[StageBatch, int]]:
        """Yields the batches in a range of the file's bytes, or in all, each with the offset just past it."""
        with self._reading(), _opened(file, extent) as stream:
            for frame in read_frames(
                stream, str(file), may_be_torn=True, start=extent.start if extent else 0
            ):
                yield decode_batch(frame, str(file)), frame.end

    def log_bytes(self, scene_name: str) -> int:
        return sum(self.log_files(scene_name).values())

    def _commits(self, starts: list[int], after: int = 0, through: int | None = None) -> Iterator[Commit]:
        last = self.last_commit(starts) if through is None else through
        return takewhile(lambda commit: commit.number <= last, self._read(starts, after))

    def _read(self, starts: list[int], after: int) -> Iterator[Commit]:
        return read_archive(str(self.place / layout.ARCHIVE), starts, self._open_segment, after)

    def _open_segment(self, name: str, _: str) -> IO[bytes]:
        return (self.place / layout.ARCHIVE / name.rpartition("/")[2]).open()

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with self.place.failing_to("read"):
                yield
        except InputError as error:
            raise StateError(str(error)) from None


@contextlib.contextmanager
def _opened(file: Place, extent: range | None) -> Iterator[IO[bytes]]:
    if extent is None:
        with file.open() as stream:
            yield stream
    else:
        filesystem, path = file.resolved()
        with filesystem.open_input_file(path) as whole:
            yield pa.input_stream(whole.get_stream(extent.start, len(extent)), buffer_size=1 << 20)
