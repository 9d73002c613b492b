"""Ids"""

import itertools
import math
from typing import Any

import numpy as np

from skewless.errors import SignatureError
from skewless.pipelines.columns import (
    INT64,
    INT64_MAX,
    INT64_MIN,
    STRING,
    Column,
    DataType,
    all_true,
    map_of,
    offsets_of,
    owner_rows,
)
from skewless.pipelines.jit import Floats, Ints, OutBools, OutInts, float_from_bits, index, inline
from skewless.pipelines.operators.framework import (
    CONSTANTS,
    FIRST_KNOWN_ID,
    NULL_ID,
    UNKNOWN_ID,
    Loop,
    constant_column,
    fuses,
    id_map,
    operator,
    row_count,
    rows_of,
)
from skewless.pipelines.operators.library.id_kernels import hash_pairs, hash_texts, joined
from skewless.pipelines.operators.library.maps import entry_positions
from skewless.pipelines.resources import reserve
from skewless.pipelines.specs import Constant, Vocabulary

_PAIR_BYTES = 100
MAX_PAIRS = 100_000
_FEW_BOUNDARIES = 16
_EMPTY_TEXT = constant_column(Constant("", STRING))


def _positive(count: Any) -> int:
    if count.value < 1:
        raise SignatureError("must be at least 1")
    return count.value


@operator(
    "(x: key, buckets: const int64) -> int64",
    prepare={"buckets": _positive},
    id_count=lambda buckets: buckets,
    as_text=True,
    as_loop=True,
    examples={"hash('7', 1000003)": 326601, "hash([7, -1], 1000003)": [326601, 830914]},
)
def hash_(x: DataType, *, buckets: int) -> Loop:
    """XXH64 with seed 0 of the UTF-8 text `str(x)`, unsigned, modulo `buckets`."""
    return Loop(hash_texts, [x], INT64, [buckets])


@operator("(*parts: key) -> string", as_text=True, examples={"cross('ios', 42)": "3:ios2:42"})
def cross(*parts: Column) -> Column:
    """The text of each part, behind its length in bytes and a colon."""
    if len(parts) == 1:
        return joined(_EMPTY_TEXT, parts[0], False, True)
    crossed = joined(parts[0], parts[1], True, True)
    for part in parts[2:]:
        crossed = joined(crossed, part, False, True)
    return crossed


@fuses("hash", "cross")
def _hash_of_cross(*parts: DataType, buckets: int) -> Loop | None:
    return Loop(hash_pairs, parts, INT64, [buckets]) if len(parts) == 2 else None


@operator("(*parts: key) -> string", as_text=True, examples={"concat('v', 2, '-beta')": "v2-beta"})
def concat(*parts: Column) -> Column:
    """The text of the parts, end to end. Unlike `cross`, it cannot tell `1, 23` from `12, 3`."""
    text = parts[0]
    for part in parts[1:]:
        text = joined(text, part, False, False)
    return text


@operator(
    "(a: list<key>, b: list<key>) -> list<string>",
    as_text=True,
    examples={"cross_all(['a', 'b'], [1, 2])": ["1:a1:1", "1:a1:2", "1:b1:1", "1:b1:2"]},
)
def cross_all(a: Column, b: Column) -> Column:
    """`cross` of every element of `a` with every element of `b`. Null past 100,000 pairs."""
    count, pairs = row_count(a, b), a.lengths * b.lengths
    valid = a.valid & b.valid & (pairs <= MAX_PAIRS)
    offsets = offsets_of(pairs * valid)
    reserve(offsets.item(-1) * _PAIR_BYTES)
    owners = owner_rows(offsets)
    a_rows, b_rows = rows_of(a, count)[owners], rows_of(b, count)[owners]
    in_a, in_b = np.divmod(np.arange(len(owners)) - offsets[owners], b.lengths[b_rows])
    left, right = a.children[0].take(a.offsets[a_rows] + in_a), b.children[0].take(b.offsets[b_rows] + in_b)
    return Column.lists(offsets, cross(left, right), valid)


def _ascending(boundaries: Any) -> tuple[Ints, Floats]:
    """Checks the boundaries, and returns them both as int64 and as float64.

    Each is the least value of that type that reaches the boundary, so no comparison has to round.
    """
    values = boundaries.value
    if None in values or any(low > high for low, high in itertools.pairwise(values)):
        raise SignatureError("must be numbers in ascending order")
    ints = [max(math.ceil(value), INT64_MIN) for value in values if value <= INT64_MAX]
    floats = [math.nextafter(value, math.inf) if float(value) < value else value for value in values]
    return np.array(ints, np.int64), np.array(floats, np.float64)


@operator(
    "(x: N, boundaries: const list<int64>) -> int64",
    "(x: N, boundaries: const list<float64>) -> int64",
    prepare={"boundaries": _ascending},
    id_count=lambda boundaries: len(boundaries) + 1,
    as_loop=True,
    examples={"bucketize(50, [10, 50, 200])": 2, "bucketize(0.7, [0.1, 0.5])": 2},
)
def bucketize(x: DataType, *, boundaries: tuple[Ints, Floats]) -> Loop:
    """The number of boundaries that are `<= x`."""
    if x == INT64:
        return Loop(_bucketize_ints, [x], INT64, boundaries[0].tolist())
    return Loop(_bucketize_floats, [x], INT64, boundaries[1].view(np.int64).tolist())


def _numbered(known: Any) -> Column:
    """Returns a one-row map from each known value to its id."""
    if isinstance(known.value, Vocabulary):
        try:
            return id_map(known.value)
        except ValueError as error:
            raise SignatureError(f"is the damaged vocabulary {known.value.name!r}: {error}") from None
    if None in known.value or len(set(known.value)) < len(known.value):
        raise SignatureError("must not repeat a value or hold None")
    entries = tuple(sorted(zip(known.value, itertools.count(FIRST_KNOWN_ID))))
    return constant_column(Constant(entries, map_of(known.type.element, INT64)))


@operator(
    "(x: K, known: const list<K>) -> int64",
    prepare={"known": _numbered},
    id_count=lambda known: FIRST_KNOWN_ID + len(known),
    handles_null=True,
    examples={"vocabulary([None, 'tv', 'ios', 'web'], ['ios', 'web'])": [0, 1, 2, 3]},
)
def vocabulary(x: Column, *, known: Column) -> Column:
    """0 for null, 1 for a value that is not known, and 2, 3, ... for the known values in their order."""
    ids = known.children[1].take(entry_positions(known, x))
    missing = np.where(x.valid, UNKNOWN_ID, NULL_ID)
    return Column(INT64, all_true(len(x)), np.where(ids.valid, ids.values, missing))


@inline
def _reaches(word: int, boundary: int, as_floats: bool) -> bool:
    return float_from_bits(boundary) <= float_from_bits(word) if as_floats else boundary <= word


@inline
def _count_reached(words: OutInts, places: Ints, size: int, as_floats: bool) -> None:
    """Counts the boundaries that each row reaches, with no branch on the data.

    Many boundaries get a binary search. A few are each compared with all rows.
    """
    out, x, count = places[0], places[1], len(places) - CONSTANTS
    for i in range(size):
        reached, left, word = 0, count, words[index(x + i)]
        while left and count > _FEW_BOUNDARIES:
            half = (left + 1) >> 1
            reached += half * _reaches(word, places[index(CONSTANTS + reached + half - 1)], as_floats)
            left -= half
        words[index(out + i)] = reached
    for at in range(count if count <= _FEW_BOUNDARIES else 0):
        boundary = places[CONSTANTS + at]
        for i in range(size):
            words[index(out + i)] += _reaches(words[index(x + i)], boundary, as_floats)


def _bucketize_ints(words: OutInts, ok: OutBools, data: bytes, places: Ints, size: int) -> None:
    _count_reached(words, places, size, False)


def _bucketize_floats(words: OutInts, ok: OutBools, data: bytes, places: Ints, size: int) -> None:
    _count_reached(words, places, size, True)
