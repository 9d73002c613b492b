"""Recognises text that holds a list, such as `Comedy|Drama`, `12 7 31` or `["a", "b"]`."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from skewless.pipelines.intake.values import matches, present

_ID = r"[\w.-]*\d[\w.-]*"
_WORDS = r"[^|]{1,40}"
_ONE_NUMBER = r"[+-]?(\d+(,\d+)?|\d{1,3}([, .]\d{3})+([.,]\d+)?)"


def is_json_list(text: pa.Array) -> bool:
    return _all_match(text, r"(?s)\[.*\]")


def separator_in(text: pa.Array) -> str | None:
    """Returns what separates the elements, if the values are lists.

    Spaces and commas count only between ids, and in lists of several lengths. Otherwise sentences, telephone
    numbers and amounts would be lists too.
    """
    if _all_match(text, rf"{_WORDS}(\|{_WORDS})*") and matches(text, r".*\S\|\S.*").any():
        return "|"
    for separator in " ,^;":
        if _all_match(text, rf"{_ID}({re.escape(separator)}{_ID})* ?"):
            lengths = pc.count_distinct(pc.count_substring(text, separator)).as_py()
            if lengths > 1 and not _all_match(text, _ONE_NUMBER):
                return separator
    return None


def split(text: pa.Array, separator: str) -> pa.Array:
    if separator == " ":
        return pc.utf8_split_whitespace(pc.utf8_trim_whitespace(text))
    return pc.split_pattern(text, separator)


def _all_match(text: pa.Array, pattern: str) -> bool:
    filled = present(text) & ~matches(text, "")
    return bool(filled.any() and matches(text, pattern)[filled].all())
