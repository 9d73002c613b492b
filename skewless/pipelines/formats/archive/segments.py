"""Reads commits from the archive's segment files, and checks that none is missing."""

from collections.abc import Callable, Iterator, Sequence
from typing import IO, Literal

from skewless.errors import StateError
from skewless.pipelines.formats.archive.commits import Commit, decode_commit
from skewless.pipelines.formats.encoding import (
    FrameKind,
    read_frames,
)
from skewless.pipelines.formats.state_folder import segment_name


def read_segment(
    stream: IO[bytes], name: str, first: int, *, is_last: bool, start: int = 0
) -> Iterator[tuple[Commit, int]]:
    """Yields a segment's commits, each with the offset just past it.

    The stream is at offset `start`, where commit `first` begins. Only the last segment may have a torn end.
    """
    number = first
    for frame in read_frames(stream, name, may_be_torn=is_last, start=start):
        commit = decode_commit(frame, name) if frame.kind == FrameKind.COMMIT else None
        if commit is None or commit.number != number + commit.note.skipped:
            raise StateError(f"{name} is damaged: the frame at byte {start} should be commit {number}")
        number, start = commit.number + 1, frame.end
        yield commit, start


def read_commits(stream: IO[bytes], name: str) -> Iterator[Commit]:
    """Yields the commits in a file whose commit numbers may have gaps."""
    return (decode_commit(frame, name) for frame in read_frames(stream, name, may_be_torn=False))


def read_archive(
    folder: str, starts: Sequence[int], open_file: Callable[[str, Literal["rb"]], IO[bytes]], after: int = 0
) -> Iterator[Commit]:
    """Yields the commits numbered above `after`, in order. Raises `StateError` if one is missing.

    `starts` has the first commit number of each segment in `folder`.
    """
    expected = max((start for start in starts if start <= after + 1), default=1)
    for start in [start for start in starts if start >= expected]:
        name = f"{folder}/{segment_name(start)}"
        if start != expected:
            raise StateError(f"{folder} is damaged: commit {expected} should come next, but {name} does")
        with open_file(name, "rb") as stream:
            for commit, _ in read_segment(stream, name, start, is_last=start == starts[-1]):
                expected = commit.number + 1
                if commit.number > after:
                    yield commit
