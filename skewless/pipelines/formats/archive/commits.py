"""Encodes and decodes commits. A commit is a numbered batch of one source's rows.

Rows are packed one by one, not laid out by column. A commit of one row then takes microseconds to write, and
any number of commits decode in one kernel call.
"""

import functools
import json
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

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
from skewless.pipelines.formats.archive.column_names import as_archived, as_declared
from skewless.pipelines.formats.encoding import (
    Frame,
    FrameKind,
    decoding,
    encode_frame,
    encode_section,
    read_sections,
    require,
    schema_from_json,
    schema_to_json,
)
from skewless.pipelines.specs import TIMELESS_MS, Source, SourceRows

LOAD_MARKS_PREFIX = "loaded "
"""The prefix of the internal source that records which of a source's events were bulk loaded.

It cannot clash with a declared name, since those have no spaces.
"""

ADDED_BY = ".commit@"
"""The extra column of a retraction, which has the number of the commit that added each row."""

_HEAD = struct.Struct("<qqQII")  # Number, time, rows, and the sizes of the schema and the metadata.
_ROW_SIZE = np.dtype("<u4")
_BUILT_IN = (INT64, INT64, BOOL)  # Event time, declared arrival, deleted.
_COMPRESS_FROM_BYTES = 1024


Partition = tuple[str, int]
"""A topic, and the number of one of its partitions."""


class CommitMetadata(NamedTuple):
    """The metadata of a commit. It is stored as a JSON list, in this order.

    Attributes:
        plan: The fingerprint of the plan that read the rows.
        newest_ms: The latest event time among the rows.
        offsets: The topic, partition and offset up to which each stream has been consumed.
        more: Whether the commit counts only together with the next one.
        is_history: Whether the rows come from a bulk load.
        skipped: How many emptied commits a rewrite of the archive left out just before this one.
        filled: The columns that a rewrite added to the rows.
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


class CommitSchema:
    """Holds what all commits of one source under one definition share: their column types and packer."""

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
    schema: CommitSchema
    section: memoryview

    @property
    def source(self) -> str:
        return self.schema.source

    @property
    def is_retraction(self) -> bool:
        """Whether the commit takes rows back, as `retractions` describes. Any other commit adds rows."""
        return ADDED_BY in self.schema.types

    def rows(self, leaf: Source) -> SourceRows:
        """Decodes the commit's rows with the columns of `leaf`."""
        return rows_of_commits(leaf, [self])

    def is_of(self, leaf: Source) -> bool:
        """Returns whether the commit adds rows to `leaf`, even if it was written with other columns."""
        return self.schema.rows_fingerprint == leaf.rows_fingerprint and not self.is_retraction

    def with_rows(self, rows: SourceRows) -> "Commit":
        """Returns the commit with other rows, whose columns must have their archived names."""
        return _commit(self.number, self.time_ms, self.note, self.source, self.schema.rows_fingerprint, rows)

    def frame(self) -> bytes:
        """Returns the bytes that the archive stores for this commit."""
        note = json.dumps(self.note, separators=(",", ":")).encode()
        head = _HEAD.pack(self.number, self.time_ms, self.row_count, len(self.schema.text), len(note))
        kind = FrameKind.RETRACTION if self.is_retraction else FrameKind.COMMIT
        return encode_frame(kind, b"".join((head, self.schema.text, note, self.section)))


class CommitRun(NamedTuple):
    """Commits that have the same columns, with their rows decoded together under the archived names."""

    commits: list[Commit]
    rows: SourceRows

    @property
    def filled(self) -> Sequence[str]:
        return self.commits[0].note.filled


def encode_commits(first: int, time_ms: int, parts: Iterable[PendingCommit | Commit]) -> Iterator[Commit]:
    """Yields one commit for each part, numbered from `first`, that together form one atomic write.

    All but the last are marked with `more`. The last is yielded only once `parts` has ended. A part that is
    already encoded only gets its number and time.
    """
    held: Commit | None = None
    for number, part in enumerate(parts, first):
        if held is not None:
            yield held._replace(note=held.note._replace(more=True))
        if isinstance(part, Commit):
            held = part._replace(number=number, time_ms=time_ms)
        else:
            leaf, rows, note = part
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


def rows_of_commits(leaf: Source, commits: Iterable[Commit]) -> SourceRows:
    """Decodes the rows of `leaf` that the commits hold, in the order of the commits."""
    return rows_of_runs(leaf, decode_runs(commit for commit in commits if commit.is_of(leaf)))


def rows_of_runs(source: Source, runs: Sequence[CommitRun]) -> SourceRows:
    """Does the same as `rows_of_commits` for commits that are already decoded. `source` may be a union."""
    owned = [[run.rows for run in runs if run.commits[0].is_of(leaf)] for leaf in source.leaves]
    rows = SourceRows.concat(source, list(map(as_declared, source.leaves, owned)))
    return (
        rows.take(stable_order(rows.commit)) if sum(map(len, owned)) > 1 and rows.commit is not None else rows
    )


def decode_runs(commits: Iterable[Commit]) -> list[CommitRun]:
    """Groups the commits by their columns, and decodes the rows of each group in one call."""
    alike = defaultdict(list)
    for commit in commits:
        alike[commit.schema.text, *commit.note.filled].append(commit)
    return [CommitRun(run, _rows_of_run(run[0].schema, run)) for run in alike.values()]


def _rows_of_run(schema: CommitSchema, commits: list[Commit]) -> SourceRows:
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


def decode_commit(frame: Frame, name: str) -> Commit:
    """Decodes a frame's header and metadata, but not yet its rows. `name` is for error messages."""
    with decoding(f"{name}: the frame that ends at byte {frame.end}"):
        number, time_ms, row_count, schema_size, note_size = _HEAD.unpack_from(frame.payload)
        note_at = _HEAD.size + schema_size
        schema = _schema_in(bytes(frame.payload[_HEAD.size : note_at]))
        note = (
            _metadata_in(bytes(frame.payload[note_at : note_at + note_size]))
            if note_size
            else CommitMetadata()
        )
    return Commit(number, time_ms, row_count, note, schema, frame.payload[note_at + note_size :])


def _metadata_in(text: bytes) -> CommitMetadata:
    note = CommitMetadata(*json.loads(text))
    require(
        (type(note.plan), type(note.newest_ms), type(note.skipped)) == (str, int, int)
        and all(tuple(map(type, offset)) == (str, int, int) for offset in note.offsets)
        and all(type(column) is str for column in note.filled),
        "its metadata has a wrong value",
    )
    return note


@functools.lru_cache(maxsize=1024)
def _schema_of(source: str, rows_fingerprint: str, types: tuple[tuple[str, DataType], ...]) -> CommitSchema:
    return CommitSchema(source, rows_fingerprint, dict(types))


@functools.lru_cache(maxsize=1024)
def _schema_in(text: bytes) -> CommitSchema:
    source, rows_fingerprint, schema = json.loads(text)
    require(type(source) is type(rows_fingerprint) is str, "it names no source")
    return CommitSchema(source, rows_fingerprint, schema_from_json(schema))
