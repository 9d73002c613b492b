"""Writes columns as JSON arrays, with no Python loop over values and no integer passed through a float.

Text, lists and maps are built from items: a column of bytes in which each row is a JSON value and its comma.
"""

import numpy as np
import orjson

from skewless.pipelines.columns import BYTES, Column, all_true, offsets_of
from skewless.pipelines.jit import Bools, Bytes, Ints, OutBytes, inline, kernel

_NULL_ITEM = np.frombuffer(b"null,", np.uint8)
_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_COMMA, _COLON, _QUOTE, _BACKSLASH, _LETTER_U, _ZERO = b',:"\\u0'
_NEEDS_ESCAPE = np.isin(np.arange(256), [*range(32), _QUOTE, _BACKSLASH])


def json_array(column: Column, length: int) -> bytes:
    """Returns JSON, with times as milliseconds. A column of one row is repeated `length` times."""
    text = _numbers(column) if column.type.is_fixed else b"[%b]" % _json_items(column).values[:-1].tobytes()
    return text if len(column) == length else b"[%b]" % b",".join([text[1:-1]] * length)


def _numbers(column: Column) -> bytes:
    values = column.values != 0 if column.type.kind == "bool" else column.values
    if b"\0" not in column.valid.tobytes():  # This costs a tenth of `all()`, and runs for every column.
        return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)
    if column.type.kind == "float64":
        return orjson.dumps(np.where(column.valid, values, np.nan), option=orjson.OPT_SERIALIZE_NUMPY)
    # Integers and booleans with nulls must become Python objects, since NumPy has no null for them.
    boxed = values.astype(object)
    boxed[~column.valid] = None
    return orjson.dumps(boxed.tolist())


def _json_items(column: Column) -> Column:
    if not len(column):
        return Column.nulls(BYTES, 0)
    if column.type.is_fixed:
        text = np.frombuffer(_numbers(column)[1:-1] + b",", np.uint8)
        offsets = np.append(0, np.flatnonzero(text == _COMMA) + 1)
    elif column.type.is_text:
        text, offsets = _quoted(column.values, column.offsets, column.valid)
    elif column.type.kind == "list":
        inner = _json_items(column.children[0])
        text, offsets = _bracketed(inner.values, inner.offsets[column.offsets], column.valid, *b"[]")
    else:
        inner = _members(*column.children)
        text, offsets = _bracketed(inner.values, inner.offsets[2 * column.offsets], column.valid, *b"{}")
    return Column(BYTES, all_true(len(column)), text, offsets)


def _members(keys: Column, values: Column) -> Column:
    """Returns the items of maps' entries: `"key":` and `value,` by turns."""
    names = _json_items(keys)
    if not keys.type.is_text:
        digits = names.values[names.values != _COMMA]
        names = _json_items(Column(BYTES, names.valid, digits, offsets_of(names.lengths - 1)))
    text = names.values.copy()
    text[names.offsets[1:] - 1] = _COLON
    both = Column.concat([Column(BYTES, names.valid, text, names.offsets), _json_items(values)])
    return both.take(np.arange(len(both)).reshape(2, -1).T.ravel())


@inline
def _write_null(text: OutBytes, at: int) -> int:
    for i in range(len(_NULL_ITEM)):
        text[at + i] = _NULL_ITEM[i]
    return at + len(_NULL_ITEM)


@kernel
def _quoted(data: Bytes, offsets: Ints, valid: Bools) -> tuple[Bytes, Ints]:
    size = 5 * len(valid) + len(data)
    for byte in data:
        size += 5 if _NEEDS_ESCAPE[byte] else 0
    text = np.empty(size, np.uint8)
    ends = np.empty(len(valid) + 1, np.int64)
    ends[0] = end = 0
    for row in range(len(valid)):
        if valid[row]:
            text[end] = _QUOTE
            end += 1
            for at in range(offsets[row], offsets[row + 1]):
                byte = data[at]
                if _NEEDS_ESCAPE[byte]:
                    text[end], text[end + 1], text[end + 2] = _BACKSLASH, _LETTER_U, _ZERO
                    text[end + 3], text[end + 4] = _ZERO, _HEX_DIGITS[byte >> 4]
                    byte = _HEX_DIGITS[byte & 15]
                    end += 5
                text[end] = byte
                end += 1
            text[end], text[end + 1] = _QUOTE, _COMMA
            end += 2
        else:
            end = _write_null(text, end)
        ends[row + 1] = end
    return text[:end], ends


@kernel
def _bracketed(items: Bytes, offsets: Ints, valid: Bools, opening: int, closing: int) -> tuple[Bytes, Ints]:
    text = np.empty(5 * len(valid) + len(items), np.uint8)
    ends = np.empty(len(valid) + 1, np.int64)
    ends[0] = end = 0
    for row in range(len(valid)):
        if valid[row]:
            text[end] = opening
            end += 1
            for at in range(offsets[row], offsets[row + 1] - 1):  # All but the last comma.
                text[end] = items[at]
                end += 1
            text[end], text[end + 1] = closing, _COMMA
            end += 2
        else:
            end = _write_null(text, end)
        ends[row + 1] = end
    return text[:end], ends
