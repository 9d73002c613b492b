"""Reads the files of a live state so that together they are a state that opens.

The change lock keeps out the jobs that rewrite or remove files, and everything else only appends. So it is
enough to copy the start of each growing file, and to read each file after those that refer to it: logs name
commits by their pins, and commits name plans. The store is left out, since the archive can rebuild it.
"""

import io
import math
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import IO

from skewless.files import FileLock
from skewless.online.commit_log import Archive
from skewless.online.lifecycle.store_reset import embedded_commit
from skewless.online.stage_logs import log_files
from skewless.online.state import StateFolder
from skewless.pipelines.formats.encoding import read_frames
from skewless.pipelines.formats.state_folder import layout, unsealed

CopiedFile = tuple[str, int, IO[bytes]]
"""A file's path in the state, the number of bytes to copy, and a stream that is open until the next file."""

_SEALED = (
    layout.RELEASES,
    layout.LAST_OPENED,
    layout.FORGOTTEN,
    layout.TRIMMED,
    layout.LOADS,
    layout.plan_file("*"),
)
_MODELS = layout.model_file("*")


class ConsistentCopy:
    """The files of a state whose change lock the caller holds."""

    def __init__(self, folder: StateFolder) -> None:
        self._state, self._archive = folder.path, Archive(folder)

    @property
    def last_commit(self) -> int:
        """The last commit in the files, once `files` has been read."""
        return self._archive.last_commit

    def files(self) -> Iterator[CopiedFile]:
        """Raises `StateError` at a damaged file, so that the damage is not passed on."""
        yield from self._logs()
        yield from self._segments()
        yield from self._quarantine()
        yield from self._small_files()

    def close(self) -> None:
        self._archive.close()

    def _logs(self) -> Iterator[CopiedFile]:
        for path in log_files(self._state):
            with path.open("rb") as stream:
                frames = read_frames(stream, str(path), may_be_torn=True)
                size = max((frame.end for frame in frames), default=0)
            yield from self._start_of(path, size)

    def _segments(self) -> Iterator[CopiedFile]:
        archive, stored = self._archive, embedded_commit(self._state)
        with archive.locked(math.inf):
            archive.require_commit(stored)
            paths = [archive.folder / layout.segment_name(start) for start in archive.segment_starts()]
            sizes = {path: path.stat().st_size for path in paths}
        archive.verify()
        for path, size in sizes.items():
            yield from self._start_of(path, size)

    def _quarantine(self) -> Iterator[CopiedFile]:
        if (path := self._state / layout.QUARANTINE).exists():
            with closing(FileLock(self._state / layout.QUARANTINE_LOCK)) as lock, lock.held(math.inf):
                size = path.stat().st_size
            yield from self._start_of(path, size)

    def _small_files(self) -> Iterator[CopiedFile]:
        for pattern in (*_SEALED, _MODELS, layout.MARKER):
            for path in sorted(self._state.glob(pattern)):
                content = path.read_bytes()
                if pattern in _SEALED:
                    unsealed(content, str(path))
                elif pattern == _MODELS:
                    layout.check_model(content, path.stem, str(path))
                yield path.relative_to(self._state).as_posix(), len(content), io.BytesIO(content)

    def _start_of(self, path: Path, size: int) -> Iterator[CopiedFile]:
        with path.open("rb") as stream:
            yield path.relative_to(self._state).as_posix(), size, stream
