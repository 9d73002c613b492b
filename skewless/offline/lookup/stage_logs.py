"""A scene's stage logs, dealt out among the parts of a job."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from skewless.feature_defs.plan import Plan
from skewless.files import Place
from skewless.offline.engines import Emitted, Engine, Part, Piece, Shuffle, carrier, work_bytes
from skewless.offline.lookup.log_selection import LogSelection
from skewless.offline.lookup.state_reader import StateReader
from skewless.pipelines.columns import group_rows, join_bytes
from skewless.pipelines.formats.encoding import read_frames
from skewless.pipelines.formats.stage_logs import (
    Records,
    StageBatch,
    WinRecords,
    concat_records,
    decode_batch,
    encode_batch,
)
from skewless.pipelines.jit import Ints
from skewless.pipelines.resources import reserve
from skewless.pipelines.specs import Scene

_TAG = "logs"
_BYTES_AT_ONCE = 16 << 20
_FRAME_BYTES = 2000  # The Python objects of a decoded frame.
_RECORD_BYTES = 50
_LOGGED_BYTES_PER_WIN = 30  # A low guess, which errs toward more parts.


class _PlanServed(NamedTuple):
    fingerprint: str


class DealtLogs(NamedTuple):
    """`plans` are those that served, by fingerprint."""

    shuffle: Shuffle
    plans: dict[str, Plan]


def row_bytes(scene: Scene) -> int:
    """The working memory for one of the scene's rows, with every value behind it."""
    stored = (type for read in scene.reads for type in read.types.values())
    return work_bytes([*scene.columns.values(), *stored, *(expr.type for expr in scene.derived.values())])


def log_work_bytes(logs: LogSelection, scene: Scene) -> float:
    return sum(logs.files.values()) / _LOGGED_BYTES_PER_WIN * row_bytes(scene)


def measured_work_bytes(reader: StateReader, scene: Scene) -> Iterator[float]:
    """The memory that a job in one piece needs for each frame of the logs, which this decodes."""
    per_win = row_bytes(scene)
    for file in reader.log_files(scene.name):
        for batch in reader.log_batches(file):
            wins = len(batch.records.call) if isinstance(batch.records, WinRecords) else 0
            yield wins * per_win + 2 * _decoded_bytes(batch)


def _decoded_bytes(batch: StageBatch) -> int:
    count, columns = len(batch.records.call), batch.records.columns.values()
    return _FRAME_BYTES + count * _RECORD_BYTES + sum(9 * count + column.variable_bytes for column in columns)


def deal_logs(
    engine: Engine,
    reader: StateReader,
    logs: LogSelection,
    parts: int,
    parts_of: Callable[[Records], Ints | None],
) -> DealtLogs:
    """`parts_of` gives each record's part, or None for a kind that is not needed."""

    def task(number: int, file: Place) -> Emitted:
        for batch in _in_bulk(reader, file):
            yield _PlanServed(batch.plan)
            if (destinations := parts_of(batch.records)) is not None:
                order, offsets = group_rows(np.where(logs.has(batch.records.call), destinations, -1), parts)
                for part in np.flatnonzero(np.diff(offsets)).tolist():
                    frame = encode_batch(batch.take(order[offsets[part] : offsets[part + 1]]))
                    yield Piece(part, _TAG, carrier({}, frame=join_bytes([frame])))

    shuffle = engine.each(list(logs.files), task, parts)
    served = dict.fromkeys(note.fingerprint for note in shuffle.notes(_PlanServed))
    return DealtLogs(shuffle, {fingerprint: reader.plan(fingerprint) for fingerprint in served})


def batches_in(part: Part) -> Iterator[StageBatch]:
    for table in part.tables(_TAG):
        for frame in read_frames(io.BytesIO(table["frame"][0].as_py()), "a shuffle", may_be_torn=False):
            batch = decode_batch(frame, "a shuffle")
            reserve(_decoded_bytes(batch))  # Frames are compressed, so the size of the part says little.
            yield batch


def _in_bulk(reader: StateReader, file: Place) -> Iterator[StageBatch]:
    """The file's batches, joined by plan and kind, as each of its own has only a second's records."""
    waiting: dict[object, list[StageBatch]] = defaultdict(list)
    size = 0
    for batch in reader.log_batches(file):
        waiting[batch.plan, batch.kind].append(batch)
        size += _decoded_bytes(batch)
        if size >= _BYTES_AT_ONCE:
            yield from (_joined(reader, batches) for batches in waiting.values())
            waiting, size = defaultdict(list), 0
    yield from (_joined(reader, batches) for batches in waiting.values())


def _joined(reader: StateReader, batches: list[StageBatch]) -> StageBatch:
    first = batches[0]
    kind: Any = type(first.records)
    return first._replace(
        records=concat_records(kind, reader.plan(first.plan).scene(first.scene), first.kind, batches)
    )
