"""Commits: numbered batches of one source's rows, as the archive keeps them.

Rows are packed, not laid out by column. A commit of one row then costs microseconds to write, and any number
of commits decode in one kernel call.
"""

import functools
import json
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import IO, Literal, NamedTuple

import numpy as np

from skewless.errors import StateError
from skewless.pipelines.column import Column, all_true, offsets_of
from skewless.pipelines.datatypes import BOOL, BYTES, INT64, DataType
from skewless.pipelines.packing import Packer
from skewless.pipelines.records.frames import Frame, Kind, encode_frame, read_frames
from skewless.pipelines.records.layout import segment_name
from skewless.pipelines.records.schema import schema_from_json, schema_to_json
from skewless.pipelines.records.sections import encode_section, read_sections
from skewless.pipelines.source_rows import ALWAYS, SourceRows
from skewless.pipelines.specs import Source

_HEAD = struct.Struct("<qqQII")  # Number, time, rows, and the bytes of the schema and of the note.
_ROW_SIZE = np.dtype("<u4")
_BUILT_IN = (INT64, INT64, BOOL)  # Event time, declared arrival, deleted.
_COMPRESS_FROM_BYTES = 1024


Partition = tuple[str, int]
"""A stream's topic, and the number of a partition of it."""


class Note(NamedTuple):
    """What a commit says of itself. With `more`, it counts only together with the next commit.

    `definition` is the fingerprint of its source, and `newest_ms` its latest event time. `offsets` are the
    topic, partition and offset to which it moves a stream.
    """

    definition: str = ""
    newest_ms: int = ALWAYS
    offsets: Sequence[tuple[str, int, int]] = ()
    more: bool = False


class Part(NamedTuple):
    """A commit that has no number yet."""

    leaf: Source
    rows: SourceRows
    note: Note = Note()


class _Schema:
    """What the commits of one source under one definition share."""

    def __init__(self, source: str, types: Mapping[str, DataType]) -> None:
        self.source, self.types = source, types
        self.text = json.dumps([source, schema_to_json(types)], separators=(",", ":")).encode()
        self.packer = Packer([*_BUILT_IN, *types.values()])


class Commit(NamedTuple):
    """One write to the store. Its rows stay encoded until they are asked for."""

    number: int
    time_ms: int
    row_count: int
    note: Note
    schema: _Schema
    section: memoryview

    @property
    def source(self) -> str:
        return self.schema.source

    def rows(self, leaf: Source) -> SourceRows:
        return rows_of_commits(leaf, [self])


def encode_commits(first: int, time_ms: int, parts: Sequence[Part]) -> bytes:
    """The frames of commits that stand or fall together, numbered from `first`."""
    last = first + len(parts) - 1
    return b"".join(
        _encode(number, time_ms, leaf, rows, note._replace(more=number < last))
        for number, (leaf, rows, note) in enumerate(parts, first)
    )


def _encode(number: int, time_ms: int, leaf: Source, rows: SourceRows, note: Note) -> bytes:
    schema = _schema_of(leaf.name, tuple(leaf.types.items()))
    valid = all_true(len(rows))
    deleted = Column.nulls(BOOL, 1) if rows.deleted is None else Column.bools(rows.deleted, valid)
    columns = [Column.ints(rows.time_ms, valid), Column.ints(rows.arrival_ms, valid), deleted]
    packed = schema.packer.pack(
        [*columns, *(rows.columns[name] for name in schema.types)], np.arange(len(rows))
    )
    body = b"".join((packed.lengths.astype(_ROW_SIZE).data, packed.values.data))
    note_text = json.dumps(note, separators=(",", ":")).encode()
    head = _HEAD.pack(number, time_ms, len(rows), len(schema.text), len(note_text))
    section = encode_section(body, compress=len(body) >= _COMPRESS_FROM_BYTES)
    return encode_frame(Kind.COMMIT, b"".join((head, schema.text, note_text, section)))


def read_segment(
    stream: IO[bytes], name: str, first: int, *, is_last: bool, start: int = 0
) -> Iterator[tuple[Commit, int]]:
    """A segment's commits from commit `first`, which is at offset `start`, each with the offset past it."""
    for number, frame in enumerate(read_frames(stream, name, may_be_torn=is_last, start=start), first):
        if frame.kind != Kind.COMMIT or (commit := _decode(frame)).number != number:
            raise StateError(f"{name} is damaged: the frame at byte {start} should be commit {number}")
        start = frame.end
        yield commit, start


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
                expected += 1
                if commit.number > after:
                    yield commit


def rows_of_commits(leaf: Source, commits: Iterable[Commit]) -> SourceRows:
    """The rows of the commits, end to end, with the columns that `leaf` declares."""
    runs = groupby(commits, attrgetter("schema"))
    return SourceRows.concat(leaf, [_rows_of_run(leaf, schema, list(run)) for schema, run in runs])


def _rows_of_run(leaf: Source, schema: _Schema, commits: list[Commit]) -> SourceRows:
    for name, type in leaf.types.items():
        if (found := schema.types.get(name)) != type:
            raise StateError(
                f"commit {commits[0].number} of source {leaf.name!r} was archived "
                + (f"with column {name!r} as {found}, not {type}" if found else f"without column {name!r}")
                + "; restore that definition, or start a new state folder"
            )
    sizes, data = [], []
    for commit in commits:
        body, split = next(read_sections(commit.section)), commit.row_count * _ROW_SIZE.itemsize
        sizes.append(body[:split])
        data.append(body[split:])
    offsets = offsets_of(np.frombuffer(b"".join(sizes), _ROW_SIZE).astype(np.int64))
    packed = Column(BYTES, all_true(len(offsets) - 1), np.frombuffer(b"".join(data), np.uint8), offsets)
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


def _decode(frame: Frame) -> Commit:
    number, time_ms, row_count, schema_size, note_size = _HEAD.unpack_from(frame.payload)
    note_at = _HEAD.size + schema_size
    schema = _schema_in(bytes(frame.payload[_HEAD.size : note_at]))
    note = Note(*json.loads(bytes(frame.payload[note_at : note_at + note_size])) if note_size else ())
    return Commit(number, time_ms, row_count, note, schema, frame.payload[note_at + note_size :])


@functools.lru_cache(maxsize=1024)
def _schema_of(source: str, types: tuple[tuple[str, DataType], ...]) -> _Schema:
    return _Schema(source, dict(types))


@functools.lru_cache(maxsize=1024)
def _schema_in(text: bytes) -> _Schema:
    source, schema = json.loads(text)
    return _Schema(source, schema_from_json(schema))
