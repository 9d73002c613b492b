"""Matching text"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skewless.errors import SignatureError
from skewless.pipelines.columns import BOOL, FLOAT64, INT64, STRING, Column, from_arrow, to_arrow
from skewless.pipelines.jit import Bools, Bytes, Ints, OutBools, OutInts, inline, kernel
from skewless.pipelines.operators.framework import bounds_in, constant_column, operator, row_count, row_in
from skewless.pipelines.operators.library.list_searches import distinct_counts
from skewless.pipelines.operators.library.text import words
from skewless.pipelines.specs import Constant

MAX_EDITED_CHARACTERS = 1_000
_TEXT_AND_PART = "(text: string, part: string) -> bool"
_ANYWHERE, _AT_START, _AT_END = range(3)


@operator(_TEXT_AND_PART, examples={"'shoe' in 'red shoes'": True})
def contains(text: Column, part: Column) -> Column:
    """`part in text`: whether `part` occurs in the text."""
    return _occurs(text, part, _ANYWHERE)


@operator(_TEXT_AND_PART, examples={"starts_with('red shoes', 'red')": True})
def starts_with(text: Column, part: Column) -> Column:
    """Whether the text begins with `part`."""
    return _occurs(text, part, _AT_START)


@operator(_TEXT_AND_PART, examples={"ends_with('red shoes', 'red')": False})
def ends_with(text: Column, part: Column) -> Column:
    """Whether the text ends with `part`."""
    return _occurs(text, part, _AT_END)


def _pattern(pattern: Any) -> str:
    if "\\C" in pattern.value.replace("\\\\", ""):
        raise SignatureError("must not use \\C, which would cut characters in half")
    _try(lambda text: regex_match(text, pattern=pattern.value), "is not a valid RE2 pattern")
    return pattern.value


@operator(
    "(text: string, pattern: const string) -> bool",
    prepare={"pattern": _pattern},
    examples={r"regex_match('iPhone 15', r'(?i)phone \d+')": True},
)
def regex_match(text: Column, *, pattern: str) -> Column:
    """Whether the pattern matches anywhere in the text."""
    return from_arrow(pc.match_substring_regex(to_arrow(text), pattern))


def _extraction(pattern: Any) -> tuple[str, str, str]:
    """Returns the pattern, a wrapper of it that matches the whole text, and the group to extract.

    Extraction is done by replacing the whole text with that group, because Arrow's own extraction refuses
    groups that have no name.
    """
    whole = rf"\A(?s:.*?)({_pattern(pattern)})(?s:.*)"
    _try(lambda text: regex_match(text, pattern=whole), "is not a valid RE2 pattern")
    try:
        _try(lambda text: regex_replace(text, pattern=whole, new=r"\2"), "has no group")
    except SignatureError:
        return pattern.value, whole, r"\1"
    return pattern.value, whole, r"\2"


@operator(
    "(text: string, pattern: const string) -> string",
    prepare={"pattern": _extraction},
    examples={r"regex_extract('size 42 eu', r'size (\d+)')": "42"},
)
def regex_extract(text: Column, *, pattern: tuple[str, str, str]) -> Column:
    """The first group of the first match, or that whole match if the pattern has no group. Null if none."""
    sought, whole, group = pattern
    return regex_replace(
        text.null_unless(regex_match(text, pattern=sought).is_true), pattern=whole, new=group
    )


def _check_replacement(pattern: str, new: str) -> None:
    _try(lambda text: regex_replace(text, pattern=pattern, new=new), "new does not fit the pattern")


@operator(
    "(text: string, pattern: const string, new: const string) -> string",
    prepare={"pattern": _pattern},
    check=_check_replacement,
    examples={r"regex_replace('a1 b22', r'(\d+)', r'<\1>')": "a<1> b<22>"},
)
def regex_replace(text: Column, *, pattern: str, new: str) -> Column:
    r"""With every match replaced by `new`, in which `\1` to `\9` stand for groups."""
    return from_arrow(pc.replace_substring_regex(to_arrow(text), pattern, new))


@operator(
    "(query: string, title: string) -> float64",
    examples={"word_overlap('red shoes', 'blue suede shoes')": 0.5},
)
def word_overlap(query: Column, title: Column) -> Column:
    """The share of the query's distinct words that the title has. Null for a query of no words."""
    in_query, _, in_both = distinct_counts(words(query), words(title))
    return Column(FLOAT64, title.valid & (in_query > 0), in_both / np.maximum(in_query, 1))


@operator("(a: string, b: string) -> int64", examples={"edit_distance('kitten', 'sitting')": 3})
def edit_distance(a: Column, b: Column) -> Column:
    """The fewest characters to insert, delete or change. Null if either has more than 1,000."""
    count = row_count(a, b)
    distances, valid = np.empty(count, np.int64), np.empty(count, np.bool_)
    x, y, costs = np.empty((3, MAX_EDITED_CHARACTERS + 1), np.int64)
    _edit_rows(a.values, a.offsets, a.valid, b.values, b.offsets, b.valid, x, y, costs, distances, valid)
    return Column(INT64, valid, distances)


def _try(operation: Callable[[Column], Column], fault: str) -> None:
    """Runs a regex operation on a sample text, and raises `SignatureError` if Arrow refuses the pattern."""
    try:
        operation(constant_column(Constant("a", STRING)))
    except pa.ArrowInvalid as error:
        raise SignatureError(f"{fault}: {error}") from None


def _occurs(text: Column, part: Column, where: int) -> Column:
    count = row_count(text, part)
    found, valid = np.empty(count, np.int64), np.empty(count, np.bool_)
    borders = np.empty(len(part.values) + 1, np.int64)
    operands = (text.values, text.offsets, text.valid, part.values, part.offsets, part.valid)
    _occurs_rows(*operands, where, borders, found, valid)
    return Column(BOOL, valid, found)


@inline
def _advance(part: Bytes, first: int, borders: OutInts, matched: int, byte: int) -> int:
    while matched >= 0 and part[first + matched] != byte:
        matched = borders[matched]
    return matched + 1


@kernel
def _occurs_rows(
    text: Bytes, text_offsets: Ints, text_ok: Bools, part: Bytes, part_offsets: Ints, part_ok: Bools,
    where: int, borders: OutInts, found: OutInts, ok: OutBools,
) -> None:  # fmt: skip
    """Searches in linear time, by Knuth-Morris-Pratt. Arrow's search takes only one part for all rows."""
    for row in range(len(found)):
        (at, stop), (first, last) = (
            bounds_in(text_ok, text_offsets, row),
            bounds_in(part_ok, part_offsets, row),
        )
        size, matched = last - first, 0
        if row_in(part_ok, row) == row:
            borders[0] = -1
            for i in range(size):
                borders[i + 1] = _advance(part, first, borders, borders[i], part[first + i])
        at = max(at, stop - size) if where == _AT_END else at
        stop = min(stop, at + size) if where == _AT_START else stop
        while matched < size and at < stop:
            matched = _advance(part, first, borders, matched, text[at])
            at += 1
        found[row] = matched == size
        ok[row] = text_ok[row_in(text_ok, row)] & part_ok[row_in(part_ok, row)]


@inline
def _read_characters(text: Bytes, start: int, stop: int, characters: OutInts) -> int:
    """Packs the bytes of each character into a word, and returns how many there are; -1 if too many."""
    count = 0
    for at in range(start, stop):
        if count and text[at] & 0xC0 == 0x80:
            characters[count - 1] = characters[count - 1] << 8 | text[at]
        elif count == MAX_EDITED_CHARACTERS:
            return -1
        else:
            characters[count] = text[at]
            count += 1
    return count


@kernel
def _edit_rows(
    a: Bytes, a_offsets: Ints, a_ok: Bools, b: Bytes, b_offsets: Ints, b_ok: Bools,
    x: OutInts, y: OutInts, costs: OutInts, distances: OutInts, ok: OutBools,
) -> None:  # fmt: skip
    for row in range(len(distances)):
        (a_start, a_stop), (b_start, b_stop) = (
            bounds_in(a_ok, a_offsets, row),
            bounds_in(b_ok, b_offsets, row),
        )
        x_count, y_count = _read_characters(a, a_start, a_stop, x), _read_characters(b, b_start, b_stop, y)
        ok[row] = a_ok[row_in(a_ok, row)] and b_ok[row_in(b_ok, row)] and min(x_count, y_count) >= 0
        for j in range(y_count + 1):
            costs[j] = j
        for i in range(x_count if ok[row] else 0):
            diagonal, costs[0] = costs[0], i + 1
            for j in range(y_count):
                changed = diagonal + (x[i] != y[j])
                diagonal = costs[j + 1]
                costs[j + 1] = min(changed, diagonal + 1, costs[j] + 1)
        distances[row] = costs[y_count] if ok[row] else 0
