"""Text"""

import unicodedata
from typing import Any

import numpy as np
import pyarrow.compute as pc

from skewless.errors import SignatureError
from skewless.pipelines.columns import STRING, Column, from_arrow, to_arrow
from skewless.pipelines.jit import Ints
from skewless.pipelines.operators.framework import operator, row_count
from skewless.pipelines.operators.library import lists
from skewless.pipelines.operators.library.casts import float_of_text
from skewless.pipelines.operators.library.maps import to_map

_TEXT = "(text: string) -> string"
_FORMS = ("NFC", "NFKC", "NFD", "NFKD")
_ROW_END = 0xFF  # Never part of UTF-8.


@operator(_TEXT, examples={"lower('ÉCOLE')": "école"})
def lower(text: Column) -> Column:
    """In lower case, one character for one."""
    return from_arrow(pc.utf8_lower(to_arrow(text)))


@operator(_TEXT, examples={"upper('école')": "ÉCOLE"})
def upper(text: Column) -> Column:
    """In upper case, one character for one."""
    return from_arrow(pc.utf8_upper(to_arrow(text)))


@operator(_TEXT, examples={"trim(' a b ')": "a b"})
def trim(text: Column) -> Column:
    """Without white space at either end."""
    return from_arrow(pc.utf8_trim_whitespace(to_arrow(text)))


def _form(form: Any) -> str:
    if form.value not in _FORMS:
        raise SignatureError(f"must be one of {', '.join(map(repr, _FORMS))}")
    return form.value


@operator(
    "(text: string, form: const string = 'NFKC') -> string",
    prepare={"form": _form},
    examples={"normalize('ＴＶ①')": "TV1", "len(normalize('é', 'NFD'))": 2},
)
def normalize(text: Column, *, form: Any) -> Column:
    """In a Unicode normal form: `'NFC'`, `'NFKC'`, `'NFD'` or `'NFKD'`. The K forms also fold width."""
    if text.values.max(initial=0) < 0x80:
        return text
    # Arrow 16's own kernel does not compose. All rows go through Python's in one string, with
    # a mark after each that decodes to a lone surrogate, which combines with nothing.
    marked = np.insert(text.values, text.offsets[1:], _ROW_END).tobytes().decode(errors="surrogateescape")
    data = np.frombuffer(unicodedata.normalize(form, marked).encode(errors="surrogateescape"), np.uint8)
    ends = np.flatnonzero(data == _ROW_END)
    return Column(STRING, text.valid, data[data != _ROW_END], np.append(0, ends - np.arange(len(ends))))


@operator("(text: string) -> int64", name="text_len", examples={"text_len(['推荐', 'a'])": [2, 1]})
@operator("(text: string) -> int64", examples={"len('推荐')": 2})
def len_(text: Column) -> Column:
    """The number of characters (code points) in text."""
    return from_arrow(pc.utf8_length(to_arrow(text)).cast("int64"))


@operator("(text: string, start: int64, stop: int64) -> string", examples={"'推荐系统'[:2]": "推荐"})
def slice_(text: Column, start: Column, stop: Column) -> Column:
    """Text is sliced by characters."""
    kept = lists.slice_(characters(text), start, stop)
    return Column(STRING, kept.valid, kept.children[0].values, kept.children[0].offsets[kept.offsets])


@operator("(text: string, index: int64) -> string", examples={"'推荐'[-1]": "荐"})
def get(text: Column, index: Column) -> Column:
    """Of text, the character at that place."""
    return lists.get(characters(text), index)


def _not_empty(text: Any) -> str:
    if not text.value:
        raise SignatureError("must not be empty")
    return text.value


@operator(
    "(text: string, separator: const string) -> list<string>",
    prepare={"separator": _not_empty},
    examples={"split('a,,b', ',')": ["a", "", "b"]},
)
def split(text: Column, *, separator: str) -> Column:
    """The pieces between separators."""
    return from_arrow(pc.split_pattern(to_arrow(text), separator))


@operator("(text: string) -> list<string>", name="split", examples={"split(' red  shoes')": ["red", "shoes"]})
def words(text: Column) -> Column:
    """With no separator, the words between runs of white space."""
    pieces = from_arrow(pc.utf8_split_whitespace(to_arrow(text)))
    return lists.filtered(pieces, pieces.children[0].lengths > 0)


@operator("(text: string) -> list<string>", examples={"characters('推荐')": ["推", "荐"]})
def characters(text: Column) -> Column:
    """Each character on its own, for comparing text that has no spaces."""
    starts: Ints = np.append(np.flatnonzero(text.values & 0xC0 != 0x80), len(text.values))
    each = Column(STRING, np.ones(len(starts) - 1, np.bool_), text.values, starts)
    return Column.lists(starts.searchsorted(text.offsets), each, text.valid)


@operator(
    "(items: list<string>, separator: string) -> string", examples={"join(['a', None, 'b'], '-')": "a-b"}
)
def join(items: Column, separator: Column) -> Column:
    """The elements with the separator between them. Nulls are skipped."""
    count = row_count(items, separator)
    pieces, between = lists.drop_nulls(items).broadcast(count), separator.broadcast(count)
    return from_arrow(pc.binary_join(to_arrow(pieces), to_arrow(between)))


@operator(
    "(text: string, old: const string, new: const string) -> string",
    prepare={"old": _not_empty},
    examples={"replace('a.b.c', '.', '/')": "a/b/c"},
)
def replace(text: Column, *, old: str, new: str) -> Column:
    """With every `old` replaced by `new`."""
    return from_arrow(pc.replace_substring(to_arrow(text), old, new))


@operator(
    "(text: string, separator: const string = ',', assign: const string = ':') -> map<string, float64>",
    prepare={"separator": _not_empty, "assign": _not_empty},
    examples={"weighted_ids('pop:0.5,jazz')": {"jazz": 1.0, "pop": 0.5}},
)
def weighted_ids(text: Column, *, separator: str, assign: str) -> Column:
    """Reads ids with weights into a map. A missing weight is 1, and one that is no number is null.

    A repeated id keeps its first weight. `hash(keys(m), n)` and `values(m)` are aligned lists for a model.
    """
    pieces = split(text, separator=separator)
    pieces = lists.filtered(pieces, pieces.children[0].lengths > 0)
    pairs = from_arrow(pc.split_pattern(to_arrow(pieces.children[0]), assign, max_splits=1))
    firsts, is_bare = pairs.offsets[:-1], pairs.lengths == 1
    given = float_of_text(pairs.children[0].take(np.where(is_bare, -1, firsts + 1)))
    weights = Column.floats(np.where(is_bare, 1.0, given.values), is_bare | given.valid)
    ids = Column.lists(pieces.offsets, pairs.children[0].take(firsts), text.valid)
    return to_map(ids, Column.lists(pieces.offsets, weights, text.valid))
