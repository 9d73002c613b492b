"""Commits: numbered batches of one source's rows, as the archive keeps them.

Rows are packed, not laid out by column. A commit of one row then costs microseconds to write, and any number
of commits decode in one kernel call.

The archive names a column by its meaning too, so one whose definition has changed is another column.
"""

import functools
import json
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import IO, Literal, NamedTuple

import numpy as np

from skewless.errors import StateError
from skewless.pipelines.columns import (
    BOOL,
    BYTES,
    INT64,
    Column,
    DataType,
    Packer,
    all_true,
    offsets_of,
    stable_order,
)
from skewless.pipelines.formats.encoding import (
    Frame,
    FrameKind,
    decoding,
    encode_frame,
    encode_section,
    read_frames,
    read_sections,
    require,
    schema_from_json,
    schema_to_json,
)
from skewless.pipelines.formats.state_folder import segment_name
from skewless.pipelines.specs import TIMELESS_MS, Source, SourceRows

LOAD_MARKS_PREFIX = "loaded "
"""Starts the name of the source that marks which events were bulk loaded. No declared name has a space."""

_HEAD = struct.Struct("<qqQII")  # Number, time, rows, and the bytes of the schema and of the note.
_ROW_SIZE = np.dtype("<u4")
_BUILT_IN = (INT64, INT64, BOOL)  # Event time, declared arrival, deleted.
_COMPRESS_FROM_BYTES = 1024


Partition = tuple[str, int]
"""A stream's topic, and the number of a partition of it."""


class CommitMetadata(NamedTuple):
    """What a commit says of itself. With `more`, it counts only together with the next commit.

    `plan` is the fingerprint of the plan that read its rows, and `newest_ms` their latest event time.
    `offsets` are the topic, partition and offset to which it moves a stream. `is_history` marks a bulk load.
    A rewrite notes how many commits it `skipped` just before this one, and the columns that it `filled`.
    """

    plan: str = ""
    newest_ms: int = TIMELESS_MS
    offsets: Sequence[tuple[str, int, int]] = ()
    more: bool = False
    is_history: bool = False
    skipped: int = 0
    filled: Sequence[str] = ()


class PendingCommit(NamedTuple):
    """A commit that has no number yet."""

    leaf: Source
    rows: SourceRows
    note: CommitMetadata = CommitMetadata()


class _Schema:
    """What the commits of one source under one definition share."""

    def __init__(self, source: str, rows_fingerprint: str, types: Mapping[str, DataType]) -> None:
        self.source, self.rows_fingerprint, self.types = source, rows_fingerprint, types
        self.text = json.dumps(
            [source, rows_fingerprint, schema_to_json(types)], separators=(",", ":")
        ).encode()
        self.packer = Packer([*_BUILT_IN, *types.values()])


class Commit(NamedTuple):
    """One write to the store. Its rows stay encoded until they are asked for."""

    number: int
    time_ms: int
    row_count: int
    note: CommitMetadata
    schema: _Schema
    section: memoryview

    @property
    def source(self) -> str:
        return self.schema.source

    def rows(self, leaf: Source) -> SourceRows:
        return rows_of_commits(leaf, [self])

    def is_of(self, leaf: Source) -> bool:
        """Whether its rows are rows of `leaf`, whichever columns either has."""
        return self.schema.rows_fingerprint == leaf.rows_fingerprint

    def with_rows(self, rows: SourceRows) -> "Commit":
        """`rows` have the archive's names for their columns."""
        return _commit(self.number, self.time_ms, self.note, self.source, self.schema.rows_fingerprint, rows)

    def frame(self) -> bytes:
        note = json.dumps(self.note, separators=(",", ":")).encode()
        head = _HEAD.pack(self.number, self.time_ms, self.row_count, len(self.schema.text), len(note))
        return encode_frame(FrameKind.COMMIT, b"".join((head, self.schema.text, note, self.section)))


class CommitRun(NamedTuple):
    """Commits that have the same columns, and their rows end to end, under the archive's names."""

    commits: list[Commit]
    rows: SourceRows

    @property
    def filled(self) -> Sequence[str]:
        return self.commits[0].note.filled


def archived_names(leaf: Source) -> dict[str, str]:
    return {name: f"{name}@{meaning[:8]}" for name, meaning in leaf.column_fingerprints.items()}


def declared_name(archived: str) -> str:
    return archived.rpartition("@")[0]


def as_archived(leaf: Source, rows: SourceRows) -> SourceRows:
    return replace(rows, columns={named: rows.columns[name] for name, named in archived_names(leaf).items()})


def as_declared(leaf: Source, parts: Iterable[SourceRows]) -> SourceRows:
    """Archived rows, end to end, with the columns of `leaf`. One that they were read without is null."""

    def column(rows: SourceRows, name: str, named: str) -> Column:
        return rows.columns[named] if named in rows.columns else Column.nulls(leaf.types[name], len(rows))

    names = archived_names(leaf).items()
    return SourceRows.concat(
        leaf, [replace(rows, columns={name: column(rows, name, n) for name, n in names}) for rows in parts]
    )


def encode_commits(first: int, time_ms: int, parts: Iterable[PendingCommit]) -> Iterator[Commit]:
    """Commits that stand or fall together, numbered from `first`. The last comes once `parts` has ended."""
    held: Commit | None = None
    for number, (leaf, rows, note) in enumerate(parts, first):
        if held is not None:
            yield held._replace(note=held.note._replace(more=True))
        held = _commit(number, time_ms, note, leaf.name, leaf.rows_fingerprint, as_archived(leaf, rows))
    if held is not None:
        yield held


def _commit(
    number: int, time_ms: int, note: CommitMetadata, source: str, rows_fingerprint: str, rows: SourceRows
) -> Commit:
    schema = _schema_of(
        source, rows_fingerprint, tuple((name, column.type) for name, column in rows.columns.items())
    )
    valid = all_true(len(rows))
    deleted = Column.nulls(BOOL, 1) if rows.deleted is None else Column.bools(rows.deleted, valid)
    columns = [Column.ints(rows.time_ms, valid), Column.ints(rows.arrival_ms, valid), deleted]
    packed = schema.packer.pack([*columns, *rows.columns.values()], np.arange(len(rows)))
    body = b"".join((packed.lengths.astype(_ROW_SIZE).data, packed.values.data))
    section = encode_section(body, compress=len(body) >= _COMPRESS_FROM_BYTES)
    return Commit(number, time_ms, len(rows), note, schema, memoryview(section))


def read_segment(
    stream: IO[bytes], name: str, first: int, *, is_last: bool, start: int = 0
) -> Iterator[tuple[Commit, int]]:
    """A segment's commits from commit `first`, which is at offset `start`, each with the offset past it."""
    number = first
    for frame in read_frames(stream, name, may_be_torn=is_last, start=start):
        commit = _decode(frame, name) if frame.kind == FrameKind.COMMIT else None
        if commit is None or commit.number != number + commit.note.skipped:
            raise StateError(f"{name} is damaged: the frame at byte {start} should be commit {number}")
        number, start = commit.number + 1, frame.end
        yield commit, start


def read_commits(stream: IO[bytes], name: str) -> Iterator[Commit]:
    """Commits that need not follow each other."""
    return (_decode(frame, name) for frame in read_frames(stream, name, may_be_torn=False))


def read_archive(
    folder: str, starts: Sequence[int], open_file: Callable[[str, Literal["rb"]], IO[bytes]], after: int = 0
) -> Iterator[Commit]:
    """The commits past `after`, in order, from the segments that begin at `starts`. A gap is an error."""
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


def rows_of_commits(leaf: Source, commits: Iterable[Commit]) -> SourceRows:
    """The rows that the commits hold of `leaf`, in the order of the commits."""
    return rows_of_runs(leaf, decode_runs(commit for commit in commits if commit.is_of(leaf)))


def rows_of_runs(source: Source, runs: Sequence[CommitRun]) -> SourceRows:
    """As `rows_of_commits`, for commits that are decoded already. `source` may be a union."""
    owned = [[run.rows for run in runs if run.commits[0].is_of(leaf)] for leaf in source.leaves]
    rows = SourceRows.concat(source, list(map(as_declared, source.leaves, owned)))
    return (
        rows.take(stable_order(rows.commit)) if sum(map(len, owned)) > 1 and rows.commit is not None else rows
    )


def decode_runs(commits: Iterable[Commit]) -> list[CommitRun]:
    alike = defaultdict(list)
    for commit in commits:
        alike[commit.schema.text, *commit.note.filled].append(commit)
    return [CommitRun(run, _rows_of_run(run[0].schema, run)) for run in alike.values()]


def _rows_of_run(schema: _Schema, commits: list[Commit]) -> SourceRows:
    with decoding(f"one of the archive's commits {commits[0].number} to {commits[-1].number}"):
        packed = _packed_rows(commits)
    time, arrival, deleted, *columns = schema.packer.unpack(packed)
    numbers = np.array([commit.number for commit in commits]).repeat([commit.row_count for commit in commits])
    return SourceRows(
        dict(zip(schema.types, columns, strict=True)),
        time.values,
        arrival.values,
        deleted.is_true if deleted.valid.any() else None,
        numbers,
        lambda row: f"commit {numbers[row]} of the archive",
    )


def _packed_rows(commits: list[Commit]) -> Column:
    sizes, data = [], []
    for commit in commits:
        body, split = next(read_sections(commit.section)), commit.row_count * _ROW_SIZE.itemsize
        require(split <= len(body), "it has too few rows")
        sizes.append(body[:split])
        data.append(body[split:])
    offsets = offsets_of(np.frombuffer(b"".join(sizes), _ROW_SIZE).astype(np.int64))
    values = np.frombuffer(b"".join(data), np.uint8)
    require(offsets[-1] == len(values), "the sizes of its rows do not add up")
    return Column(BYTES, all_true(len(offsets) - 1), values, offsets)


def _decode(frame: Frame, name: str) -> Commit:
    with decoding(f"{name}: the frame that ends at byte {frame.end}"):
        number, time_ms, row_count, schema_size, note_size = _HEAD.unpack_from(frame.payload)
        note_at = _HEAD.size + schema_size
        schema = _schema_in(bytes(frame.payload[_HEAD.size : note_at]))
        note = (
            _note_in(bytes(frame.payload[note_at : note_at + note_size])) if note_size else CommitMetadata()
        )
    return Commit(number, time_ms, row_count, note, schema, frame.payload[note_at + note_size :])


def _note_in(text: bytes) -> CommitMetadata:
    note = CommitMetadata(*json.loads(text))
    require(
        (type(note.plan), type(note.newest_ms), type(note.skipped)) == (str, int, int)
        and all(tuple(map(type, offset)) == (str, int, int) for offset in note.offsets)
        and all(type(column) is str for column in note.filled),
        "its note has a wrong value",
    )
    return note


@functools.lru_cache(maxsize=1024)
def _schema_of(source: str, rows_fingerprint: str, types: tuple[tuple[str, DataType], ...]) -> _Schema:
    return _Schema(source, rows_fingerprint, dict(types))


@functools.lru_cache(maxsize=1024)
def _schema_in(text: bytes) -> _Schema:
    source, rows_fingerprint, schema = json.loads(text)
    require(type(source) is type(rows_fingerprint) is str, "it names no source")
    return _Schema(source, rows_fingerprint, schema_from_json(schema))
