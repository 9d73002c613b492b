"""Writes rows as `tf.train.Example` records, with the spec to parse them by. TensorFlow is not needed.

An Example holds only flat lists of int64, float32 or bytes, so each column becomes a few such lists.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from skewless.errors import InputError
from skewless.pipelines.columns import (
    BYTES,
    FLOAT64,
    Column,
    DataType,
    all_true,
    declared_type,
    from_table,
    is_declared,
    offsets_of,
    owner_rows,
)
from skewless.pipelines.execution import fill_nulls
from skewless.pipelines.jit import (
    Bools,
    Bytes,
    Ints,
    OutBytes,
    copy_bytes,
    inline,
    kernel,
    load_word,
    store_u32,
    store_word,
)

SPEC_FORMAT = 1

# Protobuf's tags for the length-delimited fields 1, 2 and 3.
_FIRST, _SECOND, _THIRD = b"\x0a", b"\x12", b"\x1a"
_KIND_TAGS = {"string": _FIRST, "float32": _SECOND, "int64": _THIRD}
_FILLERS: dict[str, int | str] = {"string": "", "float32": "nan", "int64": -1}
_CRC32C_POLYNOMIAL = 0x82F63B78
_FRAME_BYTES = 16


class _Feature(NamedTuple):
    """Row i holds `values[offsets[i]:offsets[i + 1]]`, and lacks the feature unless it is `present`.

    A feature with a `default` has at most one value a row.
    """

    name: str
    values: Column
    offsets: Ints
    present: Bools
    default: int | str | None = None

    @property
    def dtype(self) -> str:
        return _dtype(self.values)


def parsing_spec(schema: pa.Schema) -> dict[str, Any]:
    """Describes each feature: a `FixedLenFeature` if it has a `default`, and else a `RaggedFeature`."""
    features = {
        one.name: {"dtype": one.dtype} | ({} if one.default is None else {"default": one.default})
        for one in _features({field.name: Column.nulls(_type(field), 0) for field in schema})
    }
    return {"format": SPEC_FORMAT, "features": features}


def records(batch: pa.RecordBatch) -> Bytes:
    """Encodes the batch as the bytes of a TFRecord file, with a record for each row."""
    entries = [_entries(feature) for feature in _features(from_table(batch))]
    row_major = np.arange(len(entries) * len(batch)).reshape(len(entries), -1).T.ravel()
    joined = Column.concat(entries).take(row_major)
    examples = _field(_FIRST, _regrouped(joined, np.arange(len(batch) + 1) * len(entries)))
    return _framed(examples.values, examples.offsets, _crc_tables())


def _type(field: pa.Field) -> DataType:
    if not is_declared(field.type):
        raise InputError(f"column {field.name!r} is {field.type}, which TFRecord cannot hold")
    return declared_type(field.type)


def _dtype(values: Column) -> str:
    return "string" if values.type.is_text else "float32" if values.type == FLOAT64 else "int64"


def _features(columns: dict[str, Column]) -> list[_Feature]:
    features = [feature for name, column in columns.items() for feature in _of_column(name, column)]
    names = [feature.name for feature in features]
    if len(set(names)) < len(names):
        clash = next(name for name in names if names.count(name) > 1)
        raise InputError(f"two columns would both give the TFRecord feature {clash!r}; rename one")
    return features


def _of_column(name: str, column: Column) -> Iterator[_Feature]:
    each_row = np.arange(len(column) + 1)
    yield _Feature(f"{name}/is_null", Column.bools(~column.valid), each_row, ~column.valid, 0)
    if column.children:
        yield from _of_children(name, column, column.offsets, column.valid)
    else:
        yield _Feature(name, column, each_row, column.valid, _FILLERS[_dtype(column)])


def _of_children(name: str, parent: Column, offsets: Ints, present: Bools) -> Iterator[_Feature]:
    if parent.type.kind == "map":
        yield _Feature(f"{name}/keys", parent.children[0], offsets, present)
        name = f"{name}/values"
    elements = parent.children[-1]
    nulls = np.flatnonzero(~elements.valid)
    places, null_offsets = nulls - offsets[owner_rows(offsets)[nulls]], np.searchsorted(nulls, offsets)
    yield _Feature(f"{name}/null_at", Column.ints(places), null_offsets, np.diff(null_offsets) > 0)
    if elements.children:
        yield _Feature(f"{name}/lengths", Column.ints(elements.lengths), offsets, present)
        yield from _of_children(f"{name}/items", elements, elements.offsets[offsets], present)
    else:
        yield _Feature(name, elements, offsets, present)


def _entries(feature: _Feature) -> Column:
    """For each row, the entry of the `Features` map."""
    lists = _regrouped(_encoded(feature.values), feature.offsets, feature.present)
    if feature.dtype != "string":
        lists = _field(_FIRST, lists)  # Numbers are packed into one field.
    name = feature.name.encode()
    key = _field(_FIRST, _bytes(np.frombuffer(name, np.uint8), np.array([0, len(name)]))).values.tobytes()
    return _field(_FIRST, _field(key + _SECOND, _field(_KIND_TAGS[feature.dtype], lists)))


def _encoded(values: Column) -> Column:
    if values.type.is_text:
        return _field(_FIRST, _bytes(values.values, values.offsets))
    if values.type != FLOAT64:
        return _bytes(*_varints(fill_nulls(values)))
    with np.errstate(over="ignore"):
        floats = fill_nulls(values).astype("<f4")
    return _bytes(floats.view(np.uint8), offsets_of(np.full(len(floats), 4)))


def _bytes(data: Bytes, offsets: Ints) -> Column:
    return Column(BYTES, all_true(len(offsets) - 1), data, offsets)


def _regrouped(parts: Column, offsets: Ints, present: Bools | None = None) -> Column:
    """Runs of rows joined into one. A row that is not `present` may keep bytes, which `_field` leaves out."""
    valid = all_true(len(offsets) - 1) if present is None else present
    return Column(BYTES, valid, parts.values, parts.offsets[offsets])


def _field(prefix: bytes, contents: Column) -> Column:
    """Each row behind the prefix and its length."""
    data, offsets = _delimited(
        np.frombuffer(prefix, np.uint8), contents.values, contents.offsets, contents.valid
    )
    return Column(BYTES, contents.valid, data, offsets)


@functools.cache
def _crc_tables() -> Ints:
    """Table i, of 256 entries, gives the CRC of a byte that i zero bytes follow."""
    table = np.arange(256)
    for _ in range(8):
        table = (table >> 1) ^ (table & 1) * _CRC32C_POLYNOMIAL
    tables = [table]
    for _ in range(7):
        tables.append((tables[-1] >> 8) ^ table[tables[-1] & 255])
    return np.concatenate(tables)


@inline
def _put_varint(data: OutBytes, at: int, value: int) -> int:
    rest = np.uint64(value)
    while rest >= np.uint64(128):
        data[at] = np.uint8(rest) | np.uint8(128)
        rest >>= np.uint64(7)
        at += 1
    data[at] = np.uint8(rest)
    return at + 1


@inline
def _masked_crc(data: Bytes, start: int, stop: int, tables: Ints) -> int:
    crc, tail = 0xFFFFFFFF, stop - (stop - start) % 8
    for at in range(start, tail, 8):
        word, crc = load_word(data, at) ^ crc, 0
        for byte in range(8):
            crc ^= tables[(7 - byte) * 256 + ((word >> 8 * byte) & 255)]
    for at in range(tail, stop):
        crc = (crc >> 8) ^ tables[(crc ^ data[at]) & 255]
    crc ^= 0xFFFFFFFF
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


@kernel
def _varints(values: Ints) -> tuple[Bytes, Ints]:
    data, offsets = np.empty(10 * len(values), np.uint8), np.empty(len(values) + 1, np.int64)
    offsets[0] = 0
    for i in range(len(values)):
        offsets[i + 1] = _put_varint(data, offsets[i], values[i])
    return data[: offsets[-1]], offsets


@kernel
def _delimited(prefix: Bytes, contents: Bytes, bounds: Ints, present: Bools) -> tuple[Bytes, Ints]:
    data = np.empty(len(contents) + len(present) * (len(prefix) + 10), np.uint8)
    offsets = np.empty(len(bounds), np.int64)
    offsets[0] = at = 0
    for row in range(len(present)):
        if present[row]:
            size = bounds[row + 1] - bounds[row]
            copy_bytes(data, at, prefix, 0, len(prefix))
            at = _put_varint(data, at + len(prefix), size)
            copy_bytes(data, at, contents, bounds[row], size)
            at += size
        offsets[row + 1] = at
    return data[:at], offsets


@kernel
def _framed(examples: Bytes, bounds: Ints, tables: Ints) -> Bytes:
    """Each record is its length, the length's checksum, its bytes and their checksum."""
    data = np.empty(len(examples) + _FRAME_BYTES * (len(bounds) - 1), np.uint8)
    for row in range(len(bounds) - 1):
        at, size = bounds[row] + _FRAME_BYTES * row, bounds[row + 1] - bounds[row]
        store_word(data, at, size)
        store_u32(data, at + 8, _masked_crc(data, at, at + 8, tables))
        copy_bytes(data, at + 12, examples, bounds[row], size)
        store_u32(data, at + 12 + size, _masked_crc(data, at + 12, at + 12 + size, tables))
    return data
