"""Where ingest sets aside the bad rows that a source allows."""

import math
import os
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from skewless.errors import StateError
from skewless.online.durable_files import AppendFile, make_folder
from skewless.online.file_lock import FileLock
from skewless.pipelines.intake import BadRow
from skewless.pipelines.records import layout
from skewless.pipelines.records.quarantine import quarantine_lines


class Quarantine:
    def __init__(self, folder: os.PathLike[str]) -> None:
        self._path = Path(folder) / layout.QUARANTINE
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()

    def add(self, source: str, rows: Sequence[BadRow]) -> None:
        """The rows are on disk when this returns."""
        try:
            make_folder(self._path.parent)
            with (
                closing(FileLock(self._path)) as lock,
                lock.held(math.inf),
                closing(AppendFile(self._path, self._path.stat().st_size)) as file,
            ):
                file.append(quarantine_lines(source, rows).encode(), sync=True)
        except OSError as error:
            raise StateError(f"cannot write to {self._path}: {error.strerror}") from error
        with self._lock:
            self._counts[source] += len(rows)

    def stats(self) -> dict[str, int]:
        with self._lock:
            return dict(self._counts)
