"""Spells bytes as text. Some writers store text as bytes, and others store ids such as an MD5 that way."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skewless.pipelines.columns import STRING, Column, from_arrow, to_arrow

# UTF-8 with no control character but white space. Nearly no hash of 16 bytes fits, and no small integer does.
_TEXT = (
    rb"(?:[\t-\r -~]|[\xc2-\xdf][\x80-\xbf]"
    rb"|(?:\xe0[\xa0-\xbf]|[\xe1-\xec\xee\xef][\x80-\xbf]|\xed[\x80-\x9f])[\x80-\xbf]"
    rb"|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{2})*"
)
_is_text = re.compile(_TEXT).fullmatch


def decoded(value: bytes) -> str | bytes:
    """Returns the text that the bytes hold, or the bytes themselves if they are not text."""
    return value.decode() if _is_text(value) else value


def decoded_array(array: pa.Array) -> pa.Array:
    """Returns an array of text if every value is text, and otherwise one of `large_binary`."""
    array = array.cast(pa.large_binary())
    return array.view(pa.large_string()) if pc.all(_are_text(array), min_count=0).as_py() else array


def text_or_hex(array: pa.Array) -> pa.Array:
    """Spells each `large_binary` value as the text that it holds, or else as hexadecimal digits."""
    return pc.if_else(_are_text(array), array.view(pa.large_string()), _hex(array))


def uuid_text(array: pa.Array) -> pa.Array:
    """Spells each value of 16 bytes as a UUID is written."""
    text = _hex(array.cast(pa.large_binary()))
    for place in (20, 16, 12, 8):
        text = pc.binary_replace_slice(text, place, place, "-")
    return text


def _are_text(array: pa.Array) -> pa.Array:
    return pc.match_substring_regex(array, b"^%b$" % _TEXT)


def _hex(array: pa.Array) -> pa.Array:
    column = from_arrow(array.view(pa.large_string()))
    digits = np.frombuffer(column.values.tobytes().hex().encode(), np.uint8)
    return to_arrow(Column(STRING, column.valid, digits, column.offsets * 2)).cast(pa.large_string())
