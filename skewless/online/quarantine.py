"""Where ingest sets aside the bad rows that a source allows."""

import os
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from skewless.errors import StateError
from skewless.online.durable_files import AppendFile, make_folder
from skewless.pipelines.intake import BadRow
from skewless.pipelines.records import layout
from skewless.pipelines.records.quarantine import quarantine_lines


class Quarantine:
    def __init__(self, folder: os.PathLike[str]) -> None:
        self._path = Path(folder) / layout.QUARANTINE
        self._lock = threading.Lock()
        self.counts: Counter[str] = Counter()

    def add(self, source: str, rows: Sequence[BadRow]) -> None:
        """The rows are on disk when this returns."""
        with self._lock:
            try:
                make_folder(self._path.parent)
                size = self._path.stat().st_size if self._path.exists() else 0
                with closing(AppendFile(self._path, size)) as file:
                    file.append(quarantine_lines(source, rows).encode(), sync=True)
            except OSError as error:
                raise StateError(f"cannot write to {self._path}: {error.strerror}") from error
            self.counts[source] += len(rows)
