"""The file in which ingest sets aside the bad rows that a source allows."""

import math
import mmap
import os
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from skewless.errors import StateError
from skewless.files import AppendFile, FileLock, make_folder, replace_file
from skewless.pipelines.formats.state_folder import layout, quarantine_lines
from skewless.pipelines.intake.values import BadRow


class Quarantine:
    """A state's file of bad rows, one JSON line each. Threads and processes may share it."""

    def __init__(self, folder: os.PathLike[str]) -> None:
        self._path = Path(folder) / layout.QUARANTINE
        self._lock_path = Path(folder) / layout.QUARANTINE_LOCK
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()

    def add(self, source: str, rows: Sequence[BadRow]) -> None:
        """Appends the rows, which are on the disk when this returns."""
        try:
            make_folder(self._path.parent)
            self._path.touch()
            with (
                closing(FileLock(self._lock_path)) as lock,
                lock.held(math.inf),
                closing(AppendFile(self._path, _whole_lines_size(self._path))) as file,
            ):
                file.append(quarantine_lines(source, rows).encode(), sync=True)
        except OSError as error:
            raise StateError(f"cannot write to {self._path}: {error.strerror}") from error
        with self._lock:
            self._counts[source] += len(rows)

    def drop(self, is_chosen: Callable[[bytes], bool], *, dry_run: bool) -> int:
        """Removes the chosen lines, and returns how many there were."""
        with closing(FileLock(self._lock_path)) as lock, lock.held(math.inf):
            lines = self._path.read_bytes().splitlines(keepends=True) if self._path.exists() else []
            kept = [line for line in lines if not is_chosen(line)]
            if len(kept) < len(lines) and not dry_run:
                replace_file(self._path, b"".join(kept))
        return len(lines) - len(kept)

    def stats(self) -> dict[str, int]:
        """The number of rows that this process has set aside, by source."""
        with self._lock:
            return dict(self._counts)


def _whole_lines_size(path: Path) -> int:
    """The file's size without the half line that a crash can leave, which would spoil the next line."""
    if not path.stat().st_size:
        return 0
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.rfind(b"\n") + 1
