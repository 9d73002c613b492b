"""The archive. An input is the payload of its first commit, which gets true checksums."""

import io
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from skewless import StateError
from skewless.online.ingest.progress import CommitProgress, horizon_after, snapshot_after
from skewless.online.stores.interface import MemoryReader
from skewless.online.stores.keyspace import StoreSnapshot
from skewless.pipelines.columns.column import Column
from skewless.pipelines.formats.archive.commits import (
    CommitMetadata,
    PendingCommit,
    decode_runs,
    encode_commits,
)
from skewless.pipelines.formats.archive.segments import read_segment
from skewless.pipelines.formats.encoding.frames import FrameKind, encode_frame, read_frames
from skewless.pipelines.specs.definitions import Source, SourceColumn
from skewless.pipelines.specs.source_rows import SourceRows
from tests.fuzz.specimens import TYPES, assert_safe, columns
from tests.fuzz.target import Target


def read(data: bytes) -> None:
    stream = io.BytesIO(encode_frame(FrameKind.COMMIT, data))
    for commit, _ in read_segment(stream, "the archive", 1, is_last=True):
        commits = [CommitProgress.of_commit(commit, 1000)]
        after = snapshot_after(
            StoreSnapshot.of(MemoryReader()), commits, commit.number, horizon_after(0, commits), 1000
        )
        StoreSnapshot.of(MemoryReader([after.head.entry(), after.progress.entry()]))
        rows = decode_runs([commit])[0].rows
        for column in (Column.ints(rows.time_ms), Column.ints(rows.commit), *rows.columns.values()):
            assert_safe(column, commit.row_count)


def _payload(length: int, names) -> bytes:
    leaf = Source("clicks", "events", {name: SourceColumn(TYPES[name]) for name in names})
    rows = SourceRows(columns(length, names), np.arange(length), np.arange(length))
    note = CommitMetadata("0" * 16, 7, [("topic", 0, 5)], filled=["a@0"])
    frame = next(encode_commits(1, 1000, [PendingCommit(leaf, rows, note)])).frame()
    return bytes(next(read_frames(io.BytesIO(frame), "", may_be_torn=False)).payload)


@contextmanager
def opened(folder: Path):
    shapes = [(0, ["text"]), (1, ["whole"]), (2, ["texts", "weights"]), (3, TYPES), (60, ["flag", "text"])]
    yield Target(read, [_payload(*shape) for shape in shapes], StateError)
