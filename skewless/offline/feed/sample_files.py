"""The Parquet files of a sample set, read one row group at a time."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skewless.errors import InputError
from skewless.offline.feed.batch import WEIGHT
from skewless.offline.files.listing import DataFile, distinct_files
from skewless.offline.files.request_layout import by_sample
from skewless.offline.files.sample_metadata import SampleMetadata, read_metadata
from skewless.pipelines.arrow import arrow_type, declared_type, from_table
from skewless.pipelines.column import Column
from skewless.pipelines.datatypes import INT64_MAX, INT64_MIN, TIMESTAMP
from skewless.pipelines.expressions import REQUEST_TIME
from skewless.pipelines.fingerprints import fingerprint


class Period(NamedTuple):
    """Request times from `start_ms` up to, but not including, `end_ms`."""

    start_ms: int = INT64_MIN
    end_ms: int = INT64_MAX

    def within(self, other: "Period") -> "Period":
        return Period(max(self.start_ms, other.start_ms), min(self.end_ms, other.end_ms))


class _RowGroup(NamedTuple):
    samples: int
    size: int
    first_ms: int
    last_ms: int


@dataclass(frozen=True)
class SampleFile:
    """`stamp` tells the file by its contents, so that it is the same in a copy or under another name."""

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
                piece = Piece(self, number, group.samples, None)
            elif max(period.start_ms, group.first_ms) < min(period.end_ms, group.last_ms + 1):
                piece = Piece(self, number, 0, period)
                piece = piece._replace(samples=len(piece.read(())[WEIGHT]))
            else:
                continue
            if piece.samples:
                yield piece

    def nothing(self, names: Sequence[str]) -> dict[str, Column]:
        return {name: Column.nulls(declared_type(self.types[name]), 0) for name in names}


class Piece(NamedTuple):
    """The samples of one row group, or those of them within `period`."""

    file: SampleFile
    row_group: int
    samples: int
    period: Period | None

    def read(self, names: Sequence[str]) -> dict[str, Column]:
        data, nested = self.file.data, self.file.metadata.nested
        names = list(dict.fromkeys((*names, WEIGHT, *([REQUEST_TIME] if self.period else []))))
        with naming(data), data.filesystem.open_input_file(data.path) as source:
            parquet = pq.ParquetFile(source, metadata=self.file.footer, pre_buffer=_is_remote(data))
            columns = from_table(parquet.read_row_group(self.row_group, names, use_threads=False))
            columns = by_sample(columns, nested) if nested else columns
            if len(columns[WEIGHT]) != self.file.row_groups[self.row_group].samples:
                raise InputError("it does not hold the samples that its footer counts")
        if self.period is None:
            return columns
        times = columns[REQUEST_TIME].values
        rows = np.flatnonzero((self.period.start_ms <= times) & (times < self.period.end_ms))
        return {name: column.take(rows) for name, column in columns.items()}


def sample_files(locations: Sequence[str]) -> list[SampleFile]:
    if not (files := distinct_files(locations)):
        raise InputError(f"there are no samples in {', '.join(locations)}")
    return [_opened(data) for data in files]


@contextlib.contextmanager
def naming(data: DataFile) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException, InputError) as error:
        raise InputError(f"cannot read samples from {data.label}: {error}") from None


def _is_remote(data: DataFile) -> bool:
    return data.filesystem.type_name != "local"


def _opened(data: DataFile) -> SampleFile:
    with naming(data), data.filesystem.open_input_file(data.path) as source:
        parquet = pq.ParquetFile(source)
        footer, schema = parquet.metadata, parquet.schema_arrow
        metadata = read_metadata(schema)
        types = {
            field.name: field.type.value_type
            if field.name in metadata.nested and pa.types.is_list(field.type)
            else field.type
            for field in schema
        }
        leaves = [footer.schema.column(number).path for number in range(footer.num_columns)]
        weight = f"{WEIGHT}.list.element" if metadata.nested else WEIGHT
        if weight not in leaves or types.get(REQUEST_TIME) != arrow_type(TIMESTAMP):
            raise InputError(f"its {WEIGHT!r} or {REQUEST_TIME!r} is not as `skewless samples` wrote it")
    groups = tuple(
        _row_group(footer.row_group(number), leaves.index(weight), leaves.index(REQUEST_TIME))
        for number in range(footer.num_row_groups)
    )
    return SampleFile(data, footer, metadata, types, groups, fingerprint(groups))


def _row_group(group: pq.RowGroupMetaData, weight: int, time: int) -> _RowGroup:
    times = group.column(time).statistics
    known = times is not None and times.has_min_max
    first_ms, last_ms = (times.min_raw, times.max_raw) if known else (INT64_MIN, INT64_MAX - 1)
    return _RowGroup(group.column(weight).num_values, group.total_byte_size, first_ms, last_ms)
