"""The archive: a commit log in segment files, where every write is made durable before it is applied.

All processes of a state share it. Only the one that holds the commit lock may append, so commits have one
order. The commits of one `append` count only together. If a crash cuts it short, the next process to take the
lock removes what it wrote.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from skewless.errors import StateError
from skewless.files import AppendFile, FileLock, LockBusy, make_file, make_folder, sync_folder
from skewless.pipelines.formats.archive import (
    LOAD_MARKS_PREFIX,
    Commit,
    PendingCommit,
    Retractions,
    encode_commits,
    read_archive,
    read_retractions,
    read_segment,
)
from skewless.pipelines.formats.state_folder import layout

SEGMENT_BYTES = 16 << 20
LOCK_WAIT_S = 60.0

_CHUNK_ROWS = 1_000_000


class _SegmentPosition(NamedTuple):
    """The offset in a segment at which the commits after number `after` start."""

    path: Path
    offset: int
    after: int


class Archive:
    """Appends and reads commits. `last_commit` is as of the last time that this process held the lock.

    Without `sync`, a commit survives a killed process, but survives a power cut only once the archive is
    closed.
    """

    def __init__(
        self, folder: os.PathLike[str], *, sync: bool = True, segment_bytes: int = SEGMENT_BYTES
    ) -> None:
        self.folder = Path(folder) / layout.ARCHIVE
        self._sync, self._segment_bytes = sync, segment_bytes
        self._segment: AppendFile | None = None
        self._new_commits: _SegmentPosition | None = None  # Where other processes' latest commits start.
        self._is_unfinished = False  # Whether the segments may end in commits of a failed append.
        # This file exists while one append's commits may be spread over several segments.
        self._spanning = Path(folder) / layout.SPANNING
        self.last_commit = 0
        self.lock = FileLock(Path(folder) / layout.COMMIT_LOCK)

    @contextmanager
    def locked(self, wait_s: float = LOCK_WAIT_S) -> Iterator[None]:
        """Holds the commit lock. It first finds other writers' commits, and cuts off any unfinished ones."""
        with self.lock.held(wait_s):
            try:
                if not self._is_at_end():
                    self._find_end()
            except OSError as error:
                raise StateError(f"cannot open the archive {self.folder}: {error.strerror}") from error
            yield

    def last_commit_hint(self) -> int:
        """The last commit of any process, read without the lock. It may lag behind the truth."""
        try:
            with open(self.lock.path, "rb", buffering=0) as file:
                return int.from_bytes(file.read(8), "little")
        except OSError:
            return self.last_commit

    def require_commit(self, stored: int) -> None:
        """Raises `StateError` if the archive lacks a commit that the store has. The caller holds the lock."""
        if stored > self.last_commit:
            raise StateError(
                f"{self.folder} is damaged: it ends at commit {self.last_commit}, but the store holds commit "
                f"{stored}; restore a backup, or delete the store to go on without the commits that are lost"
            )

    def append(self, parts: Iterable[PendingCommit | Commit], time_ms: int) -> int:
        """Writes one commit for each part, and returns the last one's number. The caller holds the lock.

        The parts may fill several segments, and count only once the last is written. If this raises, none
        counts. Retractions begin a new segment, which lets readers find them quickly.
        """
        last, first_path, is_retracting = self.last_commit, self._segment and self._segment.path, False
        try:
            for commit in encode_commits(last + 1, time_ms, parts):
                full_bytes = 1 if commit.is_retraction and not is_retracting else self._segment_bytes
                if last > self.last_commit and self._is_full(full_bytes):
                    make_file(self._spanning, bytes)
                self._is_unfinished, is_retracting, last = True, commit.is_retraction, commit.number
                segment = self._roll_if_full(last, full_bytes)
                segment.append(commit.frame(), sync=self._sync and not commit.note.more)
        except BaseException as error:
            with suppress(OSError):  # If this fails, the next process to take the lock cuts it off.
                self._find_end()
            if not isinstance(error, OSError):
                raise
            raise StateError(
                f"cannot write to the archive {self.folder}: {error.strerror}; the batch was not applied"
            ) from error
        self._is_unfinished = False
        if self._segment is not None and self._segment.path != first_path:
            with suppress(OSError):
                self._spanning.unlink()
        self._note_last_commit(last)
        return last

    def commits(self, after: int = 0, through: int | None = None) -> Iterator[Commit]:
        """Yields the commits past `after` in order, by default up to `last_commit`.

        This needs no lock, because a segment only ever grows or is replaced whole.
        """
        last = self.last_commit if through is None else through
        if after >= last:
            return
        try:
            for commit in self._read(after):
                if commit.number <= last:  # A rewrite may have left that very commit out.
                    yield commit
                if commit.number >= last:
                    return
        except OSError as error:
            raise StateError(f"cannot read the archive {self.folder}: {error.strerror}") from error
        raise StateError(f"{self.folder} is damaged: it ends before commit {last}")

    def retractions(self, after: int = 0, through: int | None = None) -> Retractions:
        """Reads the retractions among the commits that `commits` would yield."""
        known, segment = self.last_commit, self._segment
        last = known if through is None else through
        if last <= known and segment is not None and segment.path.name <= layout.segment_name(after):
            return Retractions()  # No segment has begun since.
        try:
            return read_retractions(str(self.folder), self.segment_starts(), open, after, last)
        except OSError as error:
            raise StateError(f"cannot read the archive {self.folder}: {error.strerror}") from error

    def verify(self) -> None:
        """Raises `StateError` unless every commit up to `last_commit` is there and passes its checksum."""
        for _ in self.commits():
            pass

    def segment_starts(self) -> list[int]:
        """The number of the first commit of each segment, in order."""
        return layout.segment_starts(os.listdir(self.folder))

    def seal(self) -> list[int]:
        """Starts a new segment, and returns the starts of all the earlier ones. The caller holds the lock."""
        try:
            self._roll_if_full(self.last_commit + 1, full_bytes=1)
            return self.segment_starts()[:-1]
        except OSError as error:
            raise StateError(f"cannot write to the archive {self.folder}: {error.strerror}") from error

    def close(self) -> None:
        try:
            if self._segment is not None and not self.lock.file.closed:
                with suppress(LockBusy), self.locked(0 if self._sync else LOCK_WAIT_S):
                    # So that the next start need not read through a bulk load.
                    self._roll_if_full(self.last_commit + 1).sync()
        except OSError as error:
            raise StateError(f"cannot write to the archive {self.folder}: {error.strerror}") from error
        finally:
            self.lock.close()
            if self._segment is not None:
                self._segment.close()

    def _read(self, after: int) -> Iterator[Commit]:
        if (new := self._new_commits) is not None and new.after == after and self._is_growing(new.path):
            for commit, _ in _commits_from(new):
                yield commit
                after = commit.number
        yield from read_archive(str(self.folder), self.segment_starts(), open, after)

    def _is_at_end(self) -> bool:
        """Whether nothing has changed in the archive since this process last held the lock."""
        if self._segment is None or self._is_unfinished or self._segment.size >= self._segment_bytes:
            return False
        # Opening it, unlike `stat`, makes a network file system look again.
        with open(self._segment.path, "rb", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
        return size == self._segment.size and self._is_growing(self._segment.path)

    def _is_growing(self, path: Path) -> bool:
        """Whether `path` is the segment that this process has open, and is neither sealed nor replaced."""
        if self._segment is None or self._segment.path != path or self._segment.is_replaced():
            return False
        following = self.folder / layout.segment_name(self.last_commit + 1)
        return following == path or not following.exists()

    def _find_end(self) -> None:
        """Opens the last segment for appending, after cutting off any commits of an unfinished append."""
        if self._segment is None:
            make_folder(self.folder)
        *earlier, first = self.segment_starts() or [1]
        start, end = self._whole_commits_in(first)
        while end.offset == 0 and earlier and self._ends_unfinished(earlier[-1], first):
            end.path.unlink()
            sync_folder(self.folder)
            start, end = self._whole_commits_in(first := earlier.pop())
        known = self._segment
        self._segment, self._new_commits, self._is_unfinished = AppendFile(end.path, end.offset), start, False
        if known is not None:
            known.close()
        self._note_last_commit(end.after)

    def _whole_commits_in(self, first: int) -> tuple[_SegmentPosition, _SegmentPosition]:
        """Where the segment's commits that are new to this process start, and where the finished ones end."""
        known, path = self._segment, self.folder / layout.segment_name(first)
        is_same = known is not None and known.path == path and not self._is_unfinished
        end = start = (
            _SegmentPosition(path, known.size, self.last_commit)
            if known and is_same
            else _SegmentPosition(path, 0, first - 1)
        )
        for commit, offset in _commits_from(start) if path.exists() else ():
            if not commit.note.more:
                end = _SegmentPosition(path, offset, commit.number)
        return start, end

    def _ends_unfinished(self, first: int, following: int) -> bool:
        """Whether the segment's last commit counts only together with commit `following`."""
        if not self._spanning.exists() or (self._segment is not None and self.last_commit >= following - 1):
            return False
        commits = _commits_from(_SegmentPosition(self.folder / layout.segment_name(first), 0, first - 1))
        return any(commit.note.more for commit, _ in commits if commit.number == following - 1)

    def _note_last_commit(self, last_commit: int) -> None:
        self.last_commit = last_commit
        with suppress(OSError):  # It is only a hint: whoever takes the lock finds the commit without it.
            os.pwrite(self.lock.file.fileno(), last_commit.to_bytes(8, "little"), 0)

    def _is_full(self, full_bytes: int) -> bool:
        return self._segment is not None and self._segment.size >= full_bytes

    def _roll_if_full(self, next_commit: int, full_bytes: int | None = None) -> AppendFile:
        assert self._segment is not None, "taking the lock opens it"
        if self._is_full(full_bytes or self._segment_bytes):
            full = self._segment
            full.sync()  # Only the last segment may ever be torn.
            self._segment = AppendFile(self.folder / layout.segment_name(next_commit))
            full.close()
        return self._segment


def _commits_from(place: _SegmentPosition) -> Iterator[tuple[Commit, int]]:
    with place.path.open("rb") as stream:
        stream.seek(place.offset)
        yield from read_segment(stream, str(place.path), place.after + 1, is_last=True, start=place.offset)


def in_chunks(commits: Iterable[Commit], chunk_rows: int | None = None) -> Iterator[list[Commit]]:
    """Groups the commits into lists of about `chunk_rows` rows, by default a million."""
    chunk: list[Commit] = []
    rows = 0
    for commit in commits:
        chunk.append(commit)
        rows += 0 if commit.is_retraction or commit.source.startswith(LOAD_MARKS_PREFIX) else commit.row_count
        if rows >= (chunk_rows or _CHUNK_ROWS):
            yield chunk
            chunk, rows = [], 0
    if chunk:
        yield chunk
