"""Reads a scene's stage logs into the partitions of a job. Each task reads one file, or a part of one."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skewless.feature_defs.plan import Plan
from skewless.offline.engines import (
    Emitted,
    Engine,
    Partitioned,
    Piece,
    Shuffle,
    Span,
    TaskInput,
    add_up,
    concat_rows,
    split_rows,
    work_bytes,
)
from skewless.offline.lookup.log_selection import LogPart
from skewless.offline.lookup.state_reader import SceneLogs, StateReader
from skewless.pipelines.formats.encoding import FrameKind, read_frames
from skewless.pipelines.formats.stage_logs import (
    Records,
    StageBatch,
    WinRecords,
    decode_batch,
    encode_batch,
)
from skewless.pipelines.jit import Ints
from skewless.pipelines.resources import reserve
from skewless.pipelines.specs import Scene

_BYTES_AT_ONCE = 16 << 20
_FRAME_BYTES = 2000  # The Python objects of a decoded frame.
_RECORD_BYTES = 50
_LOGGED_BYTES_PER_WIN = 30  # A low guess, which errs toward more partitions.


@dataclass(frozen=True)
class RecordCounts:
    """Counts one plan's wins that have their served values, and its audited winners and candidates."""

    wins: int
    audits: int
    candidates: int

    @staticmethod
    def of(batch: StageBatch) -> "RecordCounts":
        records, count = batch.records, len(batch.records.call)
        wins = int(records.digest.valid.sum()) if isinstance(records, WinRecords) else 0
        return RecordCounts(
            wins, count * (batch.kind == FrameKind.AUDITS), count * (batch.kind == FrameKind.CANDIDATES)
        )


class PlanLogs(NamedTuple):
    """What one plan logged for the scene. `scene` is that plan's definition of it."""

    plan: Plan
    scene: Scene
    counts: RecordCounts
    records: Partitioned[SceneLogs]

    def within(self, span: Span) -> "PlanLogs":
        """Keeps the calls in the span. All records of a call must share a partition."""
        if span == Span():
            return self
        records = self.records.map(lambda own: own.within(span))
        counts = records.map(
            lambda own: RecordCounts(
                int(own.wins.digest.valid.sum()), len(own.audits.call), len(own.candidates.call)
            )
        )
        return self._replace(counts=counts.total(), records=records)


class _Shipped(NamedTuple):
    """A batch that goes through a shuffle as a compressed frame."""

    batch: StageBatch

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (encode_batch(self.batch),)


def _received(frame: bytes) -> _Shipped:
    (whole,) = read_frames(io.BytesIO(frame), "a shuffle", may_be_torn=False)
    batch = decode_batch(whole, "a shuffle")
    reserve(_decoded_bytes(batch))  # The size of the compressed partition says little of this.
    return _Shipped(batch)


def partition_logs(
    engine: Engine,
    reader: StateReader,
    scene: str,
    parts: Sequence[LogPart],
    partitions: int,
    route: Callable[[Records], Ints | None],
) -> list[PlanLogs]:
    """Returns the logs of each plan that served, the oldest first.

    `route` gives the partition of each record, or None for a kind of record that the job does not need.
    """

    def send(number: int, part: LogPart) -> Emitted:
        for batch in _in_bulk(reader, part):
            yield {batch.plan: RecordCounts.of(batch)}
            if (destinations := route(batch.records)) is not None:
                every = np.arange(len(destinations))
                for partition, rows in split_rows(every, np.where(part.has(batch.records), destinations, -1)):
                    yield Piece(partition, batch.plan, _Shipped(batch if rows is every else batch.take(rows)))

    shuffle = engine.each(parts, send, partitions)
    counts: Mapping[str, RecordCounts] = add_up([{}, *shuffle.notes(dict)])
    return [_plan_logs(engine, shuffle, reader.plan(plan), plan, scene, counts[plan]) for plan in counts]


def _plan_logs(
    engine: Engine, shuffle: Shuffle, plan: Plan, tag: str, scene: str, counts: RecordCounts
) -> PlanLogs:
    def read(inputs: TaskInput) -> SceneLogs:
        return SceneLogs.of(plan, scene, [shipped.batch for shipped in inputs.pieces(tag)])

    return PlanLogs(plan, plan.scene(scene), counts, Partitioned(engine, [shuffle], read))


def scene_row_bytes(scene: Scene) -> int:
    """Estimates the working memory for one of the scene's rows, with every value behind it."""
    stored = (type for read in scene.reads for type in read.types.values())
    return work_bytes([*scene.columns.values(), *stored, *(expr.type for expr in scene.derived.values())])


def log_work_bytes(parts: Sequence[LogPart], scene: Scene) -> float:
    """Estimates the working memory for the logs from the size of their files."""
    return sum(part.size for part in parts) / _LOGGED_BYTES_PER_WIN * scene_row_bytes(scene)


def measured_work_bytes(reader: StateReader, scene: Scene) -> Iterator[float]:
    """Decodes each frame of the logs, and yields the memory that a job in memory needs for it."""
    per_win = scene_row_bytes(scene)
    for file in reader.log_files(scene.name):
        for batch in reader.log_batches(file):
            wins = len(batch.records.call) if isinstance(batch.records, WinRecords) else 0
            yield wins * per_win + 2 * _decoded_bytes(batch)


def _decoded_bytes(batch: StageBatch) -> int:
    count, columns = len(batch.records.call), batch.records.columns.values()
    return _FRAME_BYTES + count * _RECORD_BYTES + sum(9 * count + column.variable_bytes for column in columns)


def _in_bulk(reader: StateReader, part: LogPart) -> Iterator[StageBatch]:
    """Yields the file's batches joined by plan and kind, as each of its own has only a second's records."""
    waiting: dict[object, list[StageBatch]] = defaultdict(list)
    size = 0
    for batch in reader.log_batches(part.file, part.extent):
        waiting[batch.plan, batch.kind].append(batch)
        size += _decoded_bytes(batch)
        if size >= _BYTES_AT_ONCE:
            yield from map(_joined, waiting.values())
            waiting, size = defaultdict(list), 0
    yield from map(_joined, waiting.values())


def _joined(batches: list[StageBatch]) -> StageBatch:
    fields = concat_rows([vars(batch.records) for batch in batches])
    return batches[0]._replace(records=type(batches[0].records)(**fields))
