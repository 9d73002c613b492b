"""The Parquet files of a sample set, read one row group at a time."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skewless.errors import InputError
from skewless.offline.feed.batch import WEIGHT, Batcher
from skewless.offline.feed.blocks import Block, gather
from skewless.offline.files.listing import DataFile, distinct_files
from skewless.offline.files.request_layout import SampleColumns, by_sample
from skewless.offline.files.sample_metadata import SampleMetadata, read_metadata
from skewless.pipelines.arrow import arrow_type, declared_type
from skewless.pipelines.column import Column
from skewless.pipelines.datatypes import INT64_MAX, INT64_MIN, TIMESTAMP
from skewless.pipelines.expressions import REQUEST_TIME
from skewless.pipelines.joins.labels import REQUEST_ID
from skewless.pipelines.kernel import Ints

_TRAILER_BYTES = 8


class Period(NamedTuple):
    """Request times from `start_ms` up to, but not including, `end_ms`."""

    start_ms: int = INT64_MIN
    end_ms: int = INT64_MAX

    def within(self, other: "Period") -> "Period":
        return Period(max(self.start_ms, other.start_ms), min(self.end_ms, other.end_ms))


class _RowGroup(NamedTuple):
    samples: int
    first_ms: int
    last_ms: int


@dataclass(frozen=True)
class SampleFile:
    """`stamp` is a hash of the footer, which has each column's sizes and extremes. A copy has the same."""

    data: DataFile
    footer: pq.FileMetaData
    metadata: SampleMetadata
    types: dict[str, pa.DataType]
    row_groups: tuple[_RowGroup, ...]
    stamp: str

    @property
    def last_ms(self) -> int:
        return max((group.last_ms for group in self.row_groups), default=INT64_MIN)

    def pieces(self, period: Period) -> Iterator["Piece"]:
        """The row groups that have samples of the period. Only one that crosses an end of it is read."""
        for number, group in enumerate(self.row_groups):
            if period.start_ms <= group.first_ms and group.last_ms < period.end_ms:
                samples, within = group.samples, None
            elif max(period.start_ms, group.first_ms) < min(period.end_ms, group.last_ms + 1):
                samples, within = len(self.rows_within(number, period)), period
            else:
                continue
            if samples:
                yield Piece(self, number, samples, within)

    def read(self, row_group: int, names: Sequence[str]) -> SampleColumns:
        data, names = self.data, list(dict.fromkeys((*names, WEIGHT)))
        with naming(data), data.filesystem.open_input_file(data.path) as source:
            parquet = pq.ParquetFile(
                source, metadata=self.footer, pre_buffer=_is_remote(data), page_checksum_verification=True
            )
            table = parquet.read_row_group(row_group, names, use_threads=False)
            samples = by_sample(table, self.metadata.nested)
            if len(samples.own[WEIGHT]) != self.row_groups[row_group].samples:
                raise InputError("it does not hold the samples that its footer counts")
        return samples

    def rows_within(self, row_group: int, period: Period) -> Ints:
        times = self.read(row_group, [REQUEST_TIME]).column(REQUEST_TIME).values
        return np.flatnonzero((period.start_ms <= times) & (times < period.end_ms))

    def nothing(self, names: Sequence[str]) -> SampleColumns:
        return SampleColumns({name: Column.nulls(declared_type(self.types[name]), 0) for name in names})


class Piece(NamedTuple):
    """The samples of one row group, or those of them within `period`."""

    file: SampleFile
    row_group: int
    samples: int
    period: Period | None

    def block(self, batcher: Batcher) -> Block:
        block = batcher.block(self.file.read(self.row_group, batcher.names))
        if self.period is None:
            return block
        return gather([block], self.file.rows_within(self.row_group, self.period))


def sample_files(locations: Sequence[str]) -> list[SampleFile]:
    if not (files := distinct_files(locations)):
        raise InputError(f"there are no samples in {', '.join(locations)}")
    return [_opened(data) for data in files]


@contextlib.contextmanager
def naming(data: DataFile) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException, InputError, UnicodeDecodeError) as error:
        raise InputError(f"cannot read samples from {data.label}: {error}") from None


def _is_remote(data: DataFile) -> bool:
    return data.filesystem.type_name != "local"


def _opened(data: DataFile) -> SampleFile:
    with naming(data), data.filesystem.open_input_file(data.path) as source:
        parquet = pq.ParquetFile(source)
        footer, schema = parquet.metadata, parquet.schema_arrow
        metadata = read_metadata(schema)
        types = {field.name: _sample_type(field, metadata) for field in schema}
        leaves = [footer.schema.column(number).path for number in range(footer.num_columns)]
        weight = f"{WEIGHT}.list.element" if metadata.nested else WEIGHT
        has_request = [types.get(REQUEST_ID), types.get(REQUEST_TIME)] == [pa.string(), arrow_type(TIMESTAMP)]
        if not (has_request and weight in leaves and REQUEST_TIME in leaves):
            raise InputError("its request id, request time or weight is not as `skewless samples` wrote it")
        groups = tuple(
            _row_group(footer.row_group(number), leaves.index(weight), leaves.index(REQUEST_TIME))
            for number in range(footer.num_row_groups)
        )
        tail_bytes = footer.serialized_size + _TRAILER_BYTES
        stamp = _stamp(source.read_at(tail_bytes, source.size() - tail_bytes), footer.metadata)
    return SampleFile(data, footer, metadata, types, groups, stamp)


def _stamp(footer: bytes, metadata: Mapping[bytes, bytes]) -> str:
    """Stops at the metadata, which follows the row groups and has counts of the whole run that wrote them."""
    end = min(footer.rindex(key, 0, footer.rindex(value)) for key, value in metadata.items() if value)
    # The byte before a key is its length, which differs with the order of the keys.
    return hashlib.sha256(footer[: end - 1]).hexdigest()[:16]


def _sample_type(field: pa.Field, metadata: SampleMetadata) -> pa.DataType:
    if field.name not in metadata.nested:
        return field.type
    if not (pa.types.is_list(field.type) or pa.types.is_large_list(field.type)):
        raise InputError(f"column {field.name!r} should have a list for each request")
    return field.type.value_type


def _row_group(group: pq.RowGroupMetaData, weight: int, time: int) -> _RowGroup:
    times = group.column(time).statistics
    known = times is not None and times.has_min_max
    first_ms, last_ms = (times.min_raw, times.max_raw) if known else (INT64_MIN, INT64_MAX - 1)
    return _RowGroup(group.column(weight).num_values, first_ms, last_ms)
