"""Helpers for raw values, which have no declared type yet: an Arrow array, or a list of any Python objects.

Handing Arrow a Python or NumPy value makes it import pandas, so arrays and scalars are built from buffers.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skewless.pipelines.columns import STRING, Column, all_true, from_arrow, offsets_of, to_arrow
from skewless.pipelines.intake.values.binary import decoded_array
from skewless.pipelines.intake.values.extensions import without_extension
from skewless.pipelines.jit import Bools, Ints

Raw: TypeAlias = pa.Array | list[Any]

_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())


def plain(values: Raw | pa.ChunkedArray) -> Raw:
    """Returns the values as one array with no dictionary, view or extension type.

    A map becomes a list of pairs. Bytes become text if they all are text, and otherwise `large_binary`.
    """
    if isinstance(values, list):
        return values
    array = _in_one_piece(values) if isinstance(values, pa.ChunkedArray) else values
    type = array.type
    if isinstance(type, pa.BaseExtensionType):
        return plain(without_extension(array))
    try:
        if pa.types.is_dictionary(type):
            codes = from_arrow(array.indices.cast(pa.int64()))
            return take(plain(array.dictionary), np.where(codes.valid, codes.values, -1))
        if type in _BINARY or pa.types.is_fixed_size_binary(type):
            return decoded_array(array)
        if type == pa.string_view():
            return array.cast(pa.large_string())
    except pa.ArrowNotImplementedError:  # Views in older Arrow.
        return array.to_pylist()
    if pa.types.is_map(type):
        pairs = pa.StructArray.from_arrays(array.values.flatten(), ["key", "value"])
        buffers = array.buffers()[:2]
        return pa.Array.from_buffers(pa.list_(pairs.type), len(array), buffers, -1, array.offset, [pairs])
    is_rare_nesting = type.num_fields and not (is_list(array) or pa.types.is_struct(type))
    return array.to_pylist() if is_rare_nesting else array


def _in_one_piece(chunked: pa.ChunkedArray) -> pa.Array:
    if chunked.num_chunks == 1:
        return chunked.chunk(0)
    try:
        return pa.concat_arrays(chunked.chunks) if chunked.num_chunks else pa.nulls(0)
    except pa.ArrowInvalid:  # Past 2 GiB, or with dictionaries that Arrow cannot unite.
        return pa.concat_arrays(chunked.cast(roomy_type(chunked.type)).chunks)


def roomy_type(type: pa.DataType) -> pa.DataType:
    """Returns a type for the same values with no dictionary, no view of text, and no limit of 2 GiB."""
    if pa.types.is_dictionary(type):
        return roomy_type(type.value_type)
    if pa.types.is_list(type) or pa.types.is_large_list(type):
        return pa.large_list(roomy_type(type.value_type))
    if pa.types.is_map(type):
        return pa.map_(roomy_type(type.key_type), roomy_type(type.item_type))
    if pa.types.is_struct(type):
        return pa.struct([field.with_type(roomy_type(field.type)) for field in type])
    if type in (pa.string(), pa.string_view()):
        return pa.large_string()
    return pa.large_binary() if type == pa.binary() else type


def is_text(array: pa.Array) -> bool:
    return pa.types.is_string(array.type) or pa.types.is_large_string(array.type)


def is_list(array: pa.Array) -> bool:
    type = array.type
    return pa.types.is_list(type) or pa.types.is_large_list(type) or pa.types.is_fixed_size_list(type)


def take(values: Raw, rows: Ints) -> Raw:
    """Returns the given rows, in that order. A row of -1 gives null."""
    if not isinstance(values, list):
        try:
            roomy = values.cast(roomy_type(values.type)) if _may_outgrow(values, rows) else values
            return roomy.take(to_arrow(Column.ints(rows, rows >= 0)))
        except pa.ArrowNotImplementedError:  # Views inside a list or struct.
            values = values.to_pylist()
    return [values[row] if row >= 0 else None for row in rows.tolist()]


def _may_outgrow(array: pa.Array, rows: Ints) -> bool:
    """Whether rows that repeat may pass 2 GiB. Older Arrow then lets its offsets wrap, and crashes."""
    size = 0 if pa.types.is_primitive(array.type) else array.get_total_buffer_size()
    return size * len(rows) >= 2**31 and size * int(np.bincount(rows + 1)[1:].max(initial=0)) >= 2**31


def as_objects(values: Raw) -> list[Any]:
    """Converts the values to Python objects. Text that is not UTF-8 becomes bytes."""
    try:
        return values if isinstance(values, list) else values.to_pylist()
    except UnicodeDecodeError:
        return list(map(as_object, values))


def shown_objects(values: Raw) -> list[Any]:
    """Converts the values to Python objects to show in a bad row. It never fails."""
    try:
        return as_objects(values)
    except (OverflowError, ValueError, KeyError):  # A timestamp beyond Python's calendar or zones.
        return list(map(repr, values))


def as_object(scalar: pa.Scalar) -> Any:
    try:
        return scalar.as_py()
    except UnicodeDecodeError:
        if isinstance(scalar, pa.StructScalar):
            return {name: as_object(scalar[name]) for name in scalar}
        return as_objects(scalar.values) if scalar.type.num_fields else scalar.as_buffer().to_pybytes()


def present(values: Raw) -> Bools:
    """Marks the values that are not null."""
    if isinstance(values, list):
        return np.array([value is not None for value in values], np.bool_)
    return flags(values.is_valid()) if values.null_count else all_true(len(values))


def flags(array: pa.Array) -> Bools:
    """Converts an Arrow array of booleans to a NumPy mask, in which null is false."""
    return from_arrow(array).is_true


def matches(text: pa.Array, pattern: str) -> Bools:
    """Marks the values whose whole text fits the regular expression."""
    return flags(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def only(array: pa.Array, keep: Bools) -> pa.Array:
    """Returns the array with null wherever `keep` is false."""
    return array if keep.all() else take(array, np.where(keep, np.arange(len(keep)), -1))


def text_column(texts: Sequence[str]) -> Column:
    """Makes a text column. Raises TypeError for other values, and UnicodeEncodeError for a surrogate."""
    joined = "".join(texts)
    sizes = map(len, texts if joined.isascii() else map(str.encode, texts))
    offsets = offsets_of(np.fromiter(sizes, np.int64, len(texts)))
    return Column(STRING, all_true(len(texts)), np.frombuffer(joined.encode(), np.uint8), offsets)


def text_array(texts: Sequence[str | None]) -> pa.Array:
    column = text_column([text or "" for text in texts])
    return to_arrow(Column(STRING, present(list(texts)), column.values, column.offsets))
