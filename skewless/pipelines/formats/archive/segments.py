"""Reads commits from the archive's segment files, and checks that none is missing."""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import IO, Literal

from skewless.errors import StateError
from skewless.pipelines.formats.archive.commits import Commit, decode_commit
from skewless.pipelines.formats.archive.retractions import Retractions
from skewless.pipelines.formats.encoding import (
    FrameKind,
    read_frames,
    starts_with_kind,
)
from skewless.pipelines.formats.state_folder import segment_name

_KINDS = (FrameKind.COMMIT, FrameKind.RETRACTION)


def read_segment(
    stream: IO[bytes], name: str, first: int, *, is_last: bool, start: int = 0
) -> Iterator[tuple[Commit, int]]:
    """Yields a segment's commits, each with the offset just past it.

    The stream is at offset `start`, where commit `first` begins. Only the last segment may have a torn end.
    """
    number = first
    for frame in read_frames(stream, name, may_be_torn=is_last, start=start):
        commit = decode_commit(frame, name) if frame.kind in _KINDS else None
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


def read_retractions(
    folder: str,
    starts: Sequence[int],
    open_file: Callable[[str, Literal["rb"]], IO[bytes]],
    after: int,
    through: int,
) -> Retractions:
    """Reads the retractions that are numbered above `after`, up to `through`. Neither may be inside a load.

    A load's retractions always begin a segment. So most segments are ruled out by their first few bytes.
    """
    found: list[Commit] = []
    for start in [start for start in starts if after < start <= through]:
        with open_file(name := f"{folder}/{segment_name(start)}", "rb") as stream:
            if not starts_with_kind(stream, FrameKind.RETRACTION):
                continue
        with open_file(name, "rb") as stream:
            commits = (commit for commit, _ in read_segment(stream, name, start, is_last=True))
            found += takewhile(lambda commit: commit.is_retraction, commits)
    return Retractions(commit for commit in found if commit.number <= through)
