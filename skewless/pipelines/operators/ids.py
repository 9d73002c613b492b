"""Ids"""

import itertools
import math
from typing import Any

import numpy as np

from skewless.errors import SignatureError
from skewless.pipelines.column import Column, all_true, offsets_of, owner_rows
from skewless.pipelines.datatypes import INT64, INT64_MAX, INT64_MIN, STRING, map_of
from skewless.pipelines.expressions import Constant, Vocabulary
from skewless.pipelines.hashing import xxh64
from skewless.pipelines.kernel import Bools, Bytes, Floats, Ints, OutBools, OutBytes, OutInts, inline, kernel
from skewless.pipelines.machine import copy_bytes, index
from skewless.pipelines.operators.casts import SPARE_BYTES, text_of, write_decimal
from skewless.pipelines.operators.literals import constant_column
from skewless.pipelines.operators.maps import entry_positions
from skewless.pipelines.operators.registry import operator
from skewless.pipelines.operators.rows import row_count, row_in, rows_of, span
from skewless.pipelines.operators.vocabularies import FIRST_KNOWN_ID, NULL_ID, UNKNOWN_ID, id_map

MAX_PAIRS = 100_000
_COLON = ord(":")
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
    examples={"hash('7', 1000003)": 326601, "hash([7, -1], 1000003)": [326601, 830914]},
)
def hash_(x: Column, *, buckets: int) -> Column:
    """XXH64 with seed 0 of the UTF-8 text `str(x)`, unsigned, modulo `buckets`."""
    text, ids = text_of(x), np.empty(len(x.valid), np.int64)
    _hash_rows(text.values, text.offsets, buckets, ids)
    return Column(INT64, x.valid, ids)


@operator("(*parts: key) -> string", examples={"cross('ios', 42)": "3:ios2:42"})
def cross(*parts: Column) -> Column:
    """The text of each part, behind its length in bytes and a colon."""
    texts = [text_of(part) for part in parts]
    if len(texts) == 1:
        return _joined(_EMPTY_TEXT, texts[0], False, True)
    crossed = _joined(texts[0], texts[1], True, True)
    for text in texts[2:]:
        crossed = _joined(crossed, text, False, True)
    return crossed


@operator("(*parts: key) -> string", examples={"concat('v', 2, '-beta')": "v2-beta"})
def concat(*parts: Column) -> Column:
    """The text of the parts, end to end. Unlike `cross`, it cannot tell `1, 23` from `12, 3`."""
    text = text_of(parts[0])
    for part in parts[1:]:
        text = _joined(text, text_of(part), False, False)
    return text


@operator(
    "(a: list<key>, b: list<key>) -> list<string>",
    examples={"cross_all(['a', 'b'], [1, 2])": ["1:a1:1", "1:a1:2", "1:b1:1", "1:b1:2"]},
)
def cross_all(a: Column, b: Column) -> Column:
    """`cross` of every element of `a` with every element of `b`. Null past 100,000 pairs."""
    count, pairs = row_count(a, b), a.lengths * b.lengths
    valid = a.valid & b.valid & (pairs <= MAX_PAIRS)
    offsets = offsets_of(pairs * valid)
    owners = owner_rows(offsets)
    a_rows, b_rows = rows_of(a, count)[owners], rows_of(b, count)[owners]
    in_a, in_b = np.divmod(np.arange(len(owners)) - offsets[owners], b.lengths[b_rows])
    left, right = a.children[0].take(a.offsets[a_rows] + in_a), b.children[0].take(b.offsets[b_rows] + in_b)
    return Column.lists(offsets, cross(left, right), valid)


def _ascending(boundaries: Any) -> tuple[Ints, Floats]:
    """For int64 and for float64, the least value that reaches each boundary, so neither is ever rounded."""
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
    examples={"bucketize(50, [10, 50, 200])": 2, "bucketize(0.7, [0.1, 0.5])": 2},
)
def bucketize(x: Column, *, boundaries: tuple[Ints, Floats]) -> Column:
    """The number of boundaries that are `<= x`."""
    ids = np.empty(len(x.valid), np.int64)
    if x.type.kind == "int64":
        _bucketize_ints(x.values, boundaries[0], ids)
    else:
        _bucketize_floats(x.values, boundaries[1], ids)
    return Column(INT64, x.valid, ids)


def _numbered(known: Any) -> Column:
    """A map from each known value to its id."""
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


def _joined(a: Column, b: Column, frame_a: bool, frame_b: bool) -> Column:
    """`a` then `b`. One that is framed stands behind its length and a colon."""
    count = row_count(a, b)
    offsets, valid = np.empty(count + 1, np.int64), np.empty(count, np.bool_)
    operands = (a.values, a.offsets, a.valid, frame_a, b.values, b.offsets, b.valid, frame_b)
    return Column(STRING, valid, _join_rows(*operands, offsets, valid), offsets)


@inline
def _written_size(size: int, framed: bool) -> int:
    total, bound = size + 2 + (size >= 10), 100
    while size >= bound:
        total, bound = total + 1, bound * 10
    return total if framed else size


@inline
def _write_part(part: Bytes, start: int, stop: int, framed: bool, text: OutBytes, at: int) -> int:
    if framed:
        at = write_decimal(stop - start, text, at) + 1
        text[index(at - 1)] = _COLON
    if stop - start <= SPARE_BYTES <= len(part) - start:
        copy_bytes(text, at, part, start, SPARE_BYTES)  # A fixed size compiles to one move, not a call.
    else:
        copy_bytes(text, at, part, start, stop - start)
    return at + stop - start


@kernel
def _join_rows(
    a: Bytes, a_offsets: Ints, a_ok: Bools, frame_a: bool,
    b: Bytes, b_offsets: Ints, b_ok: Bools, frame_b: bool,
    offsets: OutInts, ok: OutBools,
) -> Bytes:  # fmt: skip
    offsets[0] = end = 0
    for row in range(len(ok)):
        (a_start, a_stop), (b_start, b_stop) = span(a_ok, a_offsets, row), span(b_ok, b_offsets, row)
        ok[row] = a_ok[row_in(a_ok, row)] & b_ok[row_in(b_ok, row)]
        if ok[row]:
            end += _written_size(a_stop - a_start, frame_a) + _written_size(b_stop - b_start, frame_b)
        offsets[row + 1] = end
    text = np.empty(end + SPARE_BYTES, np.uint8)
    for row in range(len(ok)):
        if ok[row]:
            (a_start, a_stop), (b_start, b_stop) = span(a_ok, a_offsets, row), span(b_ok, b_offsets, row)
            middle = _write_part(a, a_start, a_stop, frame_a, text, offsets[row])
            _write_part(b, b_start, b_stop, frame_b, text, middle)
    return text[:end]


@kernel
def _hash_rows(text: Bytes, offsets: Ints, buckets: int, ids: OutInts) -> None:
    for row in range(len(ids)):
        ids[row] = xxh64(text, offsets[row], offsets[row + 1]) % np.uint64(buckets)


@inline
def _count_reached(values: Any, boundaries: Any, ids: OutInts) -> None:
    """Neither way branches on the data: a few boundaries are all compared, and many are halved."""
    for row in range(len(ids)):
        value, reached, left = values[row], 0, len(boundaries)
        while left > _FEW_BOUNDARIES:
            half = left >> 1
            reached += half * (boundaries[reached + half] <= value)
            left -= half
        first = reached
        for i in range(left):
            reached += boundaries[np.uint64(first + i)] <= value
        ids[row] = reached


@kernel
def _bucketize_ints(values: Ints, boundaries: Ints, ids: OutInts) -> None:
    _count_reached(values, boundaries, ids)


@kernel
def _bucketize_floats(values: Floats, boundaries: Floats, ids: OutInts) -> None:
    _count_reached(values, boundaries, ids)
