"""Converts columns to and from Arrow, sharing buffers where the layouts agree."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from skewless.pipelines.columns.column import NO_BYTES, NO_INTS, Column, all_true, offsets_of, owner_rows
from skewless.pipelines.columns.datatypes import DataType
from skewless.pipelines.jit import Bools, Ints

_SCALARS = {
    "bool": pa.bool_(),
    "int64": pa.int64(),
    "float64": pa.float64(),
    "timestamp": pa.timestamp("ms", "UTC"),
    "string": pa.string(),
    "bytes": pa.binary(),
}
_LARGE = {"string": pa.large_string(), "bytes": pa.large_binary()}
_MAX_SMALL_OFFSET = 2**31 - 1
_MOST_COMBINED_BYTES = 1 << 28  # Below this size, joining chunks cannot overflow a 32-bit offset.


def arrow_type(type: DataType) -> pa.DataType:
    if type.kind == "list":
        return pa.list_(arrow_type(type.element))
    if type.kind == "map":
        return pa.map_(*map(arrow_type, type.children))
    return _SCALARS[type.kind]


@functools.lru_cache(maxsize=256)
def declared_type(type: pa.DataType) -> DataType:
    """Returns the engine's type for an Arrow type that the engine wrote. The inverse of `arrow_type`."""
    if pa.types.is_map(type):
        return DataType("map", (declared_type(type.key_type), declared_type(type.item_type)))
    if pa.types.is_list(type) or pa.types.is_large_list(type):
        return DataType("list", (declared_type(type.value_type),))
    return next(DataType(kind) for kind, known in [*_SCALARS.items(), *_LARGE.items()] if known == type)  # type: ignore[arg-type]


def is_declared(type: pa.DataType) -> bool:
    """Returns whether `declared_type` and `from_arrow` accept this Arrow type."""
    if pa.types.is_map(type):
        return is_declared(type.key_type) and is_declared(type.item_type)
    if pa.types.is_list(type) or pa.types.is_large_list(type):
        return is_declared(type.value_type)
    return type in (*_SCALARS.values(), *_LARGE.values())


def to_arrow(column: Column) -> pa.Array:
    """Converts a column to Arrow. Text and lists of over 2 GiB get Arrow's large types."""
    type, length = column.type, len(column)
    validity = None if column.valid.all() else _bitmap(column.valid)
    if type.is_fixed:
        values = _bitmap(column.values != 0) if type.kind == "bool" else pa.py_buffer(column.values)
        return pa.Array.from_buffers(_SCALARS[type.kind], length, [validity, values])
    large = column.offsets[-1] > _MAX_SMALL_OFFSET
    offsets = pa.py_buffer(column.offsets if large else column.offsets.astype(np.int32))
    if type.is_text:
        buffers = [validity, offsets, pa.py_buffer(column.values)]
        return pa.Array.from_buffers((_LARGE if large else _SCALARS)[type.kind], length, buffers)
    children = [to_arrow(child) for child in column.children]
    if type.kind == "map":
        nested = pa.map_(children[0].type, children[1].type)
        children = [pa.StructArray.from_arrays(children, fields=[nested.key_field, nested.item_field])]
    else:
        nested = (pa.large_list if large else pa.list_)(children[0].type)
    return pa.Array.from_buffers(nested, length, [validity, offsets], children=children)


def to_table(columns: Mapping[str, Column]) -> pa.Table:
    return pa.Table.from_arrays([to_arrow(column) for column in columns.values()], names=list(columns))


def from_table(table: pa.Table | pa.RecordBatch) -> dict[str, Column]:
    """The inverse of `to_table`."""
    return {name: from_arrow(array) for name, array in zip(table.schema.names, table.columns, strict=True)}


def from_arrow(array: pa.Array | pa.ChunkedArray) -> Column:
    """Converts an Arrow array to a column. NaN and infinite floats become null.

    The array's type must be one that `arrow_type` returns, or its large form. Users' data of any other type
    goes through `intake` first.
    """
    if isinstance(array, pa.ChunkedArray) and array.num_chunks == 1:
        array = array.chunk(0)
    type = declared_type(array.type)
    if not len(array):
        return Column.nulls(type, 0)
    if isinstance(array, pa.ChunkedArray):
        if type.is_fixed or array.nbytes < _MOST_COMBINED_BYTES:
            return from_arrow(pa.concat_arrays(array.chunks))
        return Column.concat([from_arrow(chunk) for chunk in array.chunks])
    buffers, start, length = array.buffers(), array.offset, len(array)
    valid = _flags(buffers[0], start, length) if array.null_count else all_true(length)
    if type.kind == "bool":
        return Column.bools(_flags(buffers[1], start, length), valid)
    if type.kind == "float64":
        return Column.floats(_view(buffers[1], np.float64, start, length), valid)
    if type.is_fixed:
        return Column(type, valid, _view(buffers[1], np.int64, start, length))
    large = array.type in _LARGE.values() or pa.types.is_large_list(array.type)
    offsets = _view(buffers[1], np.int64 if large else np.int32, start, length + 1).astype(np.int64)
    low, size = int(offsets[0]), int(offsets[-1] - offsets[0])
    offsets -= low
    if type.is_text:
        column = Column(type, valid, _view(buffers[2], np.uint8, low, size) if size else NO_BYTES, offsets)
    else:
        elements = array.values.slice(low, size)
        parts = elements.flatten() if type.kind == "map" else [elements]
        column = Column(type, valid, NO_INTS, offsets, tuple(map(from_arrow, parts)))
    return _with_empty_nulls(column) if array.null_count else column


def _with_empty_nulls(column: Column) -> Column:
    """Drops the bytes or elements under null rows, which Arrow allows and the engine does not."""
    lengths = column.lengths
    if not lengths[~column.valid].any():
        return column
    kept: Ints = np.flatnonzero(column.valid[owner_rows(column.offsets)])
    values = NO_INTS if column.children else column.values[kept]
    children = tuple(child.take(kept) for child in column.children)
    return Column(column.type, column.valid, values, offsets_of(lengths * column.valid), children)


def _view(buffer: pa.Buffer, dtype: type, start: int, length: int) -> NDArray[Any]:
    values: NDArray[Any] = np.frombuffer(buffer, dtype, length, start * np.dtype(dtype).itemsize)
    return values if values.flags.aligned else values.copy()


def _bitmap(flags: Bools) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _flags(bitmap: pa.Buffer, start: int, length: int) -> Bools:
    packed = np.frombuffer(bitmap, np.uint8)[start // 8 : (start + length + 7) // 8]
    return np.unpackbits(packed, bitorder="little")[start % 8 : start % 8 + length].view(np.bool_)
