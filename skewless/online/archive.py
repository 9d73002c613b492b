"""The archive: every write to the store, numbered and made durable before it is applied."""

import os
from collections.abc import Iterator
from pathlib import Path

from skewless.errors import StateError
from skewless.online.durable_files import AppendFile, make_folder
from skewless.pipelines.records import layout
from skewless.pipelines.records.commits import Commit, encode_commit, read_archive, read_segment
from skewless.pipelines.source_rows import SourceRows
from skewless.pipelines.specs import Source

SEGMENT_BYTES = 16 << 20


class Archive:
    """The caller holds the state folder's lease, and appends from one thread at a time.

    Without `sync`, a commit survives the process but not a power cut, until the archive is closed.
    """

    def __init__(
        self, folder: os.PathLike[str], *, sync: bool = True, segment_bytes: int = SEGMENT_BYTES
    ) -> None:
        self._folder = Path(folder) / layout.ARCHIVE
        self._sync, self._segment_bytes = sync, segment_bytes
        self._closed = False
        try:
            make_folder(self._folder)
            self.last_commit, self._segment = self._open_last_segment()
        except OSError as error:
            raise StateError(f"cannot open the archive {self._folder}: {error.strerror}") from error

    def append(self, leaf: Source, rows: SourceRows, time_ms: int, note: object = None) -> int:
        """The number of the new commit. If this raises, nothing was committed."""
        number = self.last_commit + 1
        frame = encode_commit(number, time_ms, leaf, rows, note)
        try:
            self._roll_if_full()
            self._segment.append(frame, sync=self._sync)
        except OSError as error:
            raise StateError(
                f"cannot write to {self._segment.path}: {error.strerror}; the batch was not applied"
            ) from error
        self.last_commit = number
        return number

    def commits(self, after: int = 0, source: str | None = None) -> Iterator[Commit]:
        """The commits past `after`, in order; with `source`, only those of the source of that name."""
        if after < self.last_commit:
            starts = layout.segment_starts(os.listdir(self._folder))
            for commit in read_archive(str(self._folder), starts, open, after):
                if source is None or commit.source == source:
                    yield commit

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        try:
            self._segment.sync()
            self._roll_if_full()  # So that the next start need not read through a bulk load.
        except OSError as error:
            raise StateError(f"cannot write to {self._segment.path}: {error.strerror}") from error
        finally:
            self._segment.close()

    def _open_last_segment(self) -> tuple[int, AppendFile]:
        first = max(layout.segment_starts(os.listdir(self._folder)), default=1)
        path = self._folder / layout.segment_name(first)
        last_commit, intact_bytes = first - 1, 0
        if path.exists():
            with path.open("rb") as stream:
                for commit, end in read_segment(stream, str(path), first, is_last=True):
                    last_commit, intact_bytes = commit.number, end
        return last_commit, AppendFile(path, intact_bytes)

    def _roll_if_full(self) -> None:
        if self._segment.size >= self._segment_bytes:
            full = self._segment
            full.sync()  # Only the last segment may ever be torn.
            self._segment = AppendFile(self._folder / layout.segment_name(self.last_commit + 1))
            full.close()
