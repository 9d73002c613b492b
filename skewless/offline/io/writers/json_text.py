"""Formats Arrow arrays as JSON or as plain text, a column at a time."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skewless.pipelines.columns import Column, from_arrow, offsets_of, to_arrow
from skewless.pipelines.intake.values import (
    array_of,
    as_objects,
    is_list,
    native,
    only,
    plain,
    present,
    text_array,
)

_TEXT = pa.large_string()


def json_text(values: pa.Array) -> pa.Array:
    """Formats each value as JSON. A null stays null, and the caller decides how to write it."""
    array = _writable(values)
    if pa.types.is_map(values.type) or is_list(array):
        return _sequences(array, is_map=pa.types.is_map(values.type))
    if pa.types.is_struct(array.type):
        names = [member.name for member in array.type]
        return only(json_objects(names, array.flatten(), len(array)), present(array))
    text = cell_text(array)
    if pa.types.is_boolean(array.type) or pa.types.is_integer(array.type) or pa.types.is_decimal(array.type):
        return text
    if pa.types.is_floating(array.type):
        return only(text, from_arrow(array.cast(pa.float64())).valid)
    return _quoted(text)


def json_objects(names: list[str], columns: list[pa.Array], length: int, end: str = "") -> pa.Array:
    """Formats each row of the columns as a JSON object."""
    pieces = [pa.repeat(_literal("{"), length)]
    for place, (name, column) in enumerate(zip(names, columns, strict=True)):
        pieces += [_literal("," * bool(place) + json.dumps(name, ensure_ascii=False) + ":"), _spelled(column)]
    return _joined(*pieces, _literal("}" + end))


def cell_text(values: pa.Array) -> pa.Array:
    """Formats each value as text that reads back exactly: times in ISO 8601, and lists and maps as JSON."""
    array = _writable(values)
    type = array.type
    if type.num_fields or pa.types.is_struct(type):
        return json_text(values)
    if pa.types.is_timestamp(type):
        wall = array.view(pa.int64()).view(pa.timestamp(type.unit)).cast(_TEXT)
        return _joined(pc.replace_substring(wall, " ", "T"), _literal("Z" if type.tz else ""))
    text = array.cast(_TEXT)
    if pa.types.is_floating(type):  # Without its point, a reader would take 1.0 for an integer.
        return pc.replace_substring_regex(text, r"^(-?\d+)$", r"\1.0")
    return text


def _writable(values: pa.Array) -> pa.Array:
    array = plain(values)
    if not isinstance(array, list) and not pa.types.is_large_binary(array.type):
        return array
    objects = as_objects(array)
    return array_of([f"0x{value.hex()}" if isinstance(value, bytes) else native(value) for value in objects])


def _sequences(array: pa.Array, *, is_map: bool) -> pa.Array:
    elements = array.flatten()
    if is_map:
        keys, items = elements.flatten()
        texts = _joined(_quoted(cell_text(keys)), _literal(":"), _spelled(items))
    else:
        texts = _spelled(elements)
    lengths = from_arrow(pc.list_value_length(array).cast(pa.int64()))
    lists = pa.LargeListArray.from_arrays(
        to_arrow(Column.ints(offsets_of(lengths.values * lengths.valid))), texts
    )
    opening, closing = map(_literal, "{}" if is_map else "[]")
    return only(_joined(opening, pc.binary_join(lists, _literal(",")), closing), lengths.valid)


def _spelled(values: pa.Array) -> pa.Array:
    return pc.coalesce(json_text(values), _literal("null"))


def _quoted(text: pa.Array) -> pa.Array:
    data = from_arrow(text).values
    controls = np.unique(data[data < 0x20]).tolist()
    for character in ["\\", '"', *map(chr, controls)]:
        text = pc.replace_substring(text, character, json.dumps(character)[1:-1])
    return _joined(_literal('"'), text, _literal('"'))


def _joined(*pieces: pa.Array | pa.Scalar) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, _literal(""))


def _literal(text: str) -> pa.Scalar:
    return text_array([text]).cast(_TEXT)[0]
