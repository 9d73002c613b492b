"""Follows the stage logs, in files or in a topic's messages."""

import io
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from skewless.errors import StateError
from skewless.jobs.streaming.topics.reader import ReaderShare
from skewless.pipelines.formats.encoding import FrameKind, read_frames
from skewless.pipelines.formats.stage_logs import RequestRecords, StageBatch, decode_batch
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.intake.values import BadRow
from skewless.pipelines.joins.live.dataflow import NEVER_MS, present_times

_READ_BYTES = 1 << 20


class Tail(NamedTuple):
    """The new records of a log file. A last frame that is half written does not count as `unread_bytes`."""

    batches: list[StageBatch]
    offset: int
    unread_bytes: int


def tail_files(
    state: Path, scene: str, offsets: Mapping[str, int], share: ReaderShare, held: Collection[str]
) -> Iterator[tuple[str, Tail]]:
    """Reads on in each of the scene's log files that is in this reader's `share`, except those `held`."""
    folder = state / layout.scene_folder(scene)
    try:
        for name in sorted(os.listdir(folder)) if folder.exists() else ():
            if name.endswith(layout.LOG_SUFFIX) and share.has(name):
                with suppress(FileNotFoundError):  # `gc` may have just removed it.
                    yield name, _tail(os.path.join(folder, name), offsets.get(name, 0), name in held)
    except OSError as error:
        raise StateError(f"cannot read {error.filename}: {error.strerror}") from error


def _tail(path: str, start: int, is_held: bool) -> Tail:
    if (size := os.path.getsize(path)) <= start or is_held:
        return Tail([], start, size - start)
    batches: list[StageBatch] = []
    offset = start
    with open(path, "rb") as stream:
        stream.seek(start)
        for frame in read_frames(stream, path, may_be_torn=True, start=start):
            if offset - start >= _READ_BYTES:
                return Tail(batches, offset, max(size - offset, 1))
            batches.append(decode_batch(frame, path))
            offset = frame.end
    return Tail(batches, offset, 0)


def read_messages(label: str, scene: str, records: Sequence[Any]) -> tuple[list[StageBatch], list[BadRow]]:
    """Decodes the scene's stage records from a log topic's messages. Also returns the bad messages."""
    batches, bad, key = [], [], scene.encode()
    for record in records:
        if record.key == key:
            place = f"{label}:{record.offset}"
            try:
                frames = read_frames(io.BytesIO(record.value or b""), "the message", may_be_torn=False)
                batches += [decode_batch(frame, "the message") for frame in frames]
            except StateError as error:
                bad.append(BadRow(place, None, str(error)))
    return batches, bad


class LogTime:
    """Tracks the event time that one log file or partition has reached.

    A server writes a run of requests and then their wins, which have no time. So a run's times count only
    once the next run begins, or there is nothing more to read.
    """

    def __init__(self) -> None:
        self.latest_ms = self._settled_ms = NEVER_MS
        self._last_kind = FrameKind.REQUESTS

    def reached_ms(self, batches: Sequence[StageBatch], now_ms: int, *, is_at_end: bool) -> int:
        for batch in batches:
            if batch.kind == FrameKind.REQUESTS and isinstance(batch.records, RequestRecords):
                if self._last_kind != FrameKind.REQUESTS:
                    self._settled_ms = self.latest_ms
                self.latest_ms = int(present_times(batch.records.time_ms, now_ms).max(initial=self.latest_ms))
            self._last_kind = batch.kind
        return self.latest_ms if is_at_end else self._settled_ms
