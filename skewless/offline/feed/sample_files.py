"""Opens the Parquet files of a sample set, and reads them one row group at a time."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skewless.errors import InputError
from skewless.offline.feed.batch import WEIGHT, Batcher
from skewless.offline.feed.blocks import Block, gather
from skewless.offline.feed.table_files import TableFile, table_files
from skewless.offline.io.lake import FileColumns, open_snapshot
from skewless.offline.io.listing import DataFile, distinct_files
from skewless.offline.io.writers import VERIFIED, SampleColumns, SampleMetadata, by_sample, read_metadata
from skewless.pipelines.columns import (
    INT64_MAX,
    INT64_MIN,
    TIMESTAMP,
    Column,
    arrow_type,
    declared_type,
    offsets_of,
)
from skewless.pipelines.jit import Bytes, Ints
from skewless.pipelines.joins import REQUEST_ID
from skewless.pipelines.specs import REQUEST_TIME

UNVERIFIED, SUPERSEDED = "unverified", "superseded"
"""The reasons for which a feed leaves a sample out."""

_TRAILER_BYTES = 8
_UNITS_PER_MS = {"milliseconds": 1, "microseconds": 1000}


class TimeRange(NamedTuple):
    """Request times from `start_ms` up to, but not including, `end_ms`."""

    start_ms: int = INT64_MIN
    end_ms: int = INT64_MAX

    def within(self, other: "TimeRange") -> "TimeRange":
        return TimeRange(max(self.start_ms, other.start_ms), min(self.end_ms, other.end_ms))


class _RowGroup(NamedTuple):
    samples: int
    first_ms: int
    last_ms: int
    may_be_unverified: bool


@dataclass(frozen=True)
class SampleFile:
    """A file of samples, as its footer describes it.

    `stamp` identifies the file in cursors. It is a hash of the footer, so a copy has the same stamp.
    `origin` is the same, except in a table, where it stands for the whole day and outlasts compaction.
    `superseded` has, by row group, the samples that a later revision replaces or withdraws. `in_table` and
    `deleted` have the columns of the file's table, and by row group the rows that the table has deleted.
    """

    data: DataFile
    footer: pq.FileMetaData
    metadata: SampleMetadata
    types: dict[str, pa.DataType]
    row_groups: tuple[_RowGroup, ...]
    stamp: str
    origin: str
    in_table: FileColumns | None
    deleted: Mapping[int, Ints]
    superseded: Mapping[int, Ints] = field(default_factory=dict)

    @property
    def last_ms(self) -> int:
        return max((group.last_ms for group in self.row_groups), default=INT64_MIN)

    def pieces(self, period: TimeRange, *, keep_unverified: bool) -> list["RowGroupSamples"]:
        """Selects the samples in the period. A row group is read only if its statistics are not enough."""
        pieces = []
        for number, group in enumerate(self.row_groups):
            if max(period.start_ms, group.first_ms) >= min(period.end_ms, group.last_ms + 1):
                continue
            is_inside = period.start_ms <= group.first_ms and group.last_ms < period.end_ms
            needed = [] if is_inside else [REQUEST_TIME]
            needed += [VERIFIED] if group.may_be_unverified and not keep_unverified else []
            if needed or number in self.superseded or number in self.deleted:
                pieces.append(self._filtered(number, period, needed))
            else:
                pieces.append(RowGroupSamples(self, number, group.samples))
        return pieces

    def _filtered(self, row_group: int, period: TimeRange, names: Sequence[str]) -> "RowGroupSamples":
        """Filters by the request time and by `verified`, as far as they are among `names`."""
        samples, kept = self.read(row_group, names), np.ones(self.row_groups[row_group].samples, np.bool_)
        if REQUEST_TIME in names:
            times = samples.column(REQUEST_TIME).values
            kept &= (period.start_ms <= times) & (times < period.end_ms)
        if row_group in self.deleted:
            kept[self.deleted[row_group]] = False
        in_period = int(kept.sum())
        if row_group in self.superseded:
            kept[self.superseded[row_group]] = False
        current = int(kept.sum())
        if VERIFIED in names:
            kept &= samples.column(VERIFIED).is_true
        count = int(kept.sum())
        left_out = {SUPERSEDED: in_period - current, UNVERIFIED: current - count}
        return RowGroupSamples(self, row_group, count, np.packbits(kept), left_out)

    def read(self, row_group: int, names: Sequence[str]) -> SampleColumns:
        data, names = self.data, list(dict.fromkeys((*names, WEIGHT)))
        with failing_to_read_samples(data), data.filesystem.open_input_file(data.path) as source:
            parquet = pq.ParquetFile(
                source, metadata=self.footer, pre_buffer=_is_remote(data), page_checksum_verification=True
            )
            if self.in_table is None:
                table = parquet.read_row_group(row_group, names, use_threads=False)
            else:
                found = self.in_table.only(names)
                stored = parquet.read_row_group(row_group, found.read, use_threads=False)
                table = pa.Table.from_batches(map(found.conformed, stored.to_batches()))
                table = table.cast(pa.schema((name, self.types[name]) for name in names))
            samples = by_sample(table, self.metadata.nested)
            if len(samples.own[WEIGHT]) != self.row_groups[row_group].samples:
                raise InputError("it does not hold the samples that its footer counts")
        return samples

    def no_samples(self, names: Sequence[str]) -> SampleColumns:
        return SampleColumns({name: Column.nulls(declared_type(self.types[name]), 0) for name in names})


class RowGroupSamples(NamedTuple):
    """A piece: the samples of one row group that a feed reads. `kept`, if set, has a bit for each row."""

    file: SampleFile
    row_group: int
    samples: int
    kept: Bytes | None = None
    left_out: Mapping[str, int] = {}

    def block(self, batcher: Batcher) -> Block:
        block = batcher.block(self.file.read(self.row_group, batcher.names))
        return block if self.kept is None else gather([block], np.flatnonzero(np.unpackbits(self.kept)))


def sample_files(locations: Sequence[str]) -> list[SampleFile]:
    """Opens the files of each path, folder, glob or table, each file once."""
    tables = {location: open_snapshot(location) for location in locations}
    files = [_opened(data) for data in distinct_files(path for path, table in tables.items() if not table)]
    for table in {table.name: table for table in tables.values() if table}.values():
        files += [_opened(member.file.data, member) for member in table_files(table)]
    if not files:
        raise InputError(f"there are no samples in {', '.join(locations)}")
    return files


@contextlib.contextmanager
def failing_to_read_samples(data: DataFile) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException, InputError, UnicodeDecodeError) as error:
        raise InputError(f"cannot read samples from {data.label}: {error}") from None


def _is_remote(data: DataFile) -> bool:
    return bool(data.place.root)


def _opened(data: DataFile, member: TableFile | None = None) -> SampleFile:
    with failing_to_read_samples(data), data.filesystem.open_input_file(data.path) as source:
        parquet = pq.ParquetFile(source)
        footer, schema = parquet.metadata, parquet.schema_arrow
        in_table, schema = (member.columns_in(schema), member.schema(schema)) if member else (None, schema)
        metadata = read_metadata(schema)
        if member and metadata.nested:
            raise InputError("samples in a table must have one row each, and not `--layout request`")
        types = {column.name: _sample_type(column, metadata) for column in schema}
        leaves = [footer.schema.column(number).path for number in range(footer.num_columns)]
        if in_table:
            renamed = dict(zip(in_table.stored_names, schema.names, strict=True))
            leaves = [renamed.get(leaf, "") for leaf in leaves]
        weight = f"{WEIGHT}.list.element" if metadata.nested else WEIGHT
        has_request = [types.get(REQUEST_ID), types.get(REQUEST_TIME)] == [pa.string(), arrow_type(TIMESTAMP)]
        if not (has_request and weight in leaves and REQUEST_TIME in leaves):
            raise InputError("its request id, request time or weight is not as `skewless samples` wrote it")
        verified = f"{VERIFIED}.list.element" if metadata.nested else VERIFIED
        is_checked = metadata.logged and VERIFIED in types
        if is_checked and not (verified in leaves and types[VERIFIED] == pa.bool_()):
            raise InputError(f"column {VERIFIED!r} is not as `skewless samples` wrote it")
        places = (
            leaves.index(weight),
            leaves.index(REQUEST_TIME),
            leaves.index(verified) if is_checked else None,
        )
        groups = tuple(_row_group(footer.row_group(n), *places) for n in range(footer.num_row_groups))
        tail_bytes = footer.serialized_size + _TRAILER_BYTES
        stamp = _stamp(source.read_at(tail_bytes, source.size() - tail_bytes), footer.metadata or {})
    if member is None:
        return SampleFile(data, footer, metadata, types, groups, stamp, stamp, None, {})
    origin, deleted = member.manifest.get("digest", stamp), _by_row_group(member.deleted, groups)
    return SampleFile(data, footer, metadata, types, groups, stamp, origin, in_table, deleted)


def _by_row_group(rows: Ints, groups: Sequence[_RowGroup]) -> dict[int, Ints]:
    starts = offsets_of(np.array([group.samples for group in groups], np.int64))
    parts = np.split(rows, rows.searchsorted(starts[1:-1]))
    return {number: part - starts[number] for number, part in enumerate(parts) if len(part)}


def _stamp(footer: bytes, metadata: Mapping[bytes, bytes]) -> str:
    """Hashes the footer up to its metadata, which has counts of the whole run and not only of this file."""
    starts = (footer.rindex(key, 0, footer.rindex(value)) for key, value in metadata.items() if value)
    end = min(starts, default=len(footer))
    # The byte before a key is its length, which differs with the order of the keys.
    return hashlib.sha256(footer[: end - 1]).hexdigest()[:16]


def _sample_type(column: pa.Field, metadata: SampleMetadata) -> pa.DataType:
    if column.name not in metadata.nested:
        return column.type
    if not (pa.types.is_list(column.type) or pa.types.is_large_list(column.type)):
        raise InputError(f"column {column.name!r} should have a list for each request")
    return column.type.value_type


def _row_group(group: pq.RowGroupMetaData, weight: int, time: int, verified: int | None) -> _RowGroup:
    """Reads a row group's statistics, given the positions of three columns. `verified` may be absent."""
    times = group.column(time).statistics
    known = times is not None and times.has_min_max
    per_ms = _UNITS_PER_MS.get(json.loads(times.logical_type.to_json()).get("timeUnit")) if known else None
    first_ms, last_ms = (
        (times.min_raw // per_ms, times.max_raw // per_ms) if per_ms else (INT64_MIN, INT64_MAX - 1)
    )
    may_be_unverified = verified is not None and not _is_all_true(group.column(verified).statistics)
    return _RowGroup(group.column(weight).num_values, first_ms, last_ms, may_be_unverified)


def _is_all_true(flags: pq.Statistics | None) -> bool:
    return flags is not None and flags.has_min_max and flags.min and flags.null_count == 0
