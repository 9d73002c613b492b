"""Reads, rewrites and removes stage log files. A live writer then goes on in a new one."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from skewless.files import replace_file
from skewless.pipelines.formats.encoding import read_frames
from skewless.pipelines.formats.stage_logs import StageBatch, decode_batch, encode_batch
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.jit import Bools


def log_files(state: Path) -> list[Path]:
    return sorted((state / layout.LOGS).glob(f"*/*{layout.LOG_SUFFIX}"))


def batches_in(path: Path) -> Iterator[StageBatch]:
    with path.open("rb") as stream:
        for frame in read_frames(stream, str(path), may_be_torn=True):
            yield decode_batch(frame, str(path))


def remove_unless_grown(path: Path, size: int) -> bool:
    with _held(path):
        if is_same := path.stat().st_size == size:
            path.unlink()
    return is_same


def drop_records(path: Path, chosen: Callable[[StageBatch], Bools], *, dry_run: bool) -> int:
    """Gives how many rows went. Every frame keeps its place and size, as stream jobs remember offsets."""
    frames, moved, count, start = [], [], 0, 0
    with _held(path) as stream:
        content = stream.read()
        stream.seek(0)
        for frame in read_frames(stream, str(path), may_be_torn=True):
            encoded, batch = content[start : frame.end], decode_batch(frame, str(path))
            if (dropped := chosen(batch)).any():
                count += int(np.count_nonzero(dropped))
                encoded = encode_batch(batch.take(np.flatnonzero(~dropped)), len(frame.payload))
                if len(encoded) > frame.end - start:  # Fewer rows can compress worse.
                    moved.append(encoded)
                    encoded = encode_batch(batch.take(np.arange(0)), len(frame.payload))
            frames.append(encoded)
            start = frame.end
        # A torn tail may hold anything.
        if (count or start < len(content)) and not dry_run:
            replace_file(path, b"".join([*frames, *moved]))
    return count


@contextmanager
def _held(path: Path) -> Iterator[IO[bytes]]:
    with path.open("r+b") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        yield stream
