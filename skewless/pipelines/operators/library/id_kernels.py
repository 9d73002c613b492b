"""The kernel that joins the texts of keys, and the loops that hash them."""

from typing import Any

import numpy as np

from skewless.pipelines.columns import STRING, Column, xxh64
from skewless.pipelines.jit import (
    Bools,
    Bytes,
    Ints,
    OutBools,
    OutBytes,
    OutInts,
    copy_bytes,
    high_product,
    index,
    inline,
    kernel,
    store_u32,
)
from skewless.pipelines.operators.framework import CONSTANTS, bounds_in, row_count, row_in, text_bounds
from skewless.pipelines.operators.library.casts import SPARE_BYTES, write_decimal

_COLON = ord(":")
_SHORT_FRAMES = np.array([int.from_bytes(b"%d:" % size, "little") for size in range(100)])
_ALL_ONES = np.uint64(2**64 - 1)


def joined(a: Column, b: Column, frame_a: bool, frame_b: bool) -> Column:
    """Concatenates two texts. A *framed* text is preceded by its length and a colon, as in `cross`."""
    count = row_count(a, b)
    offsets, valid = np.empty(count + 1, np.int64), np.empty(count, np.bool_)
    operands = (a.values, a.offsets, a.valid, frame_a, b.values, b.offsets, b.valid, frame_b)
    return Column(STRING, valid, _join_rows(*operands, offsets, valid), offsets)


@inline
def _framed_size(size: int, count: int) -> int:
    """Returns the most bytes that `count` texts of `size` bytes in all can take once they are framed."""
    return size + size // 100 + 3 * count


@inline
def _write_frame(size: int, text: OutBytes, at: int) -> int:
    if size < len(_SHORT_FRAMES):
        store_u32(text, at, _SHORT_FRAMES[index(size)])
        return at + 2 + (size >= 10)
    at = write_decimal(size, text, at)
    text[index(at)] = _COLON
    return at + 1


@inline
def _write_part(part: Any, start: int, stop: int, framed: bool, text: OutBytes, at: int) -> int:
    if framed:
        at = _write_frame(stop - start, text, at)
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
    size = len(a) * (len(ok) if len(a_ok) == 1 else 1) + len(b) * (len(ok) if len(b_ok) == 1 else 1)
    text = np.empty(_framed_size(size, 2 * len(ok)) + SPARE_BYTES, np.uint8)
    offsets[0] = end = 0
    for row in range(len(ok)):
        ok[row] = known = a_ok[index(row_in(a_ok, row))] & b_ok[index(row_in(b_ok, row))]
        if known:
            (a_start, a_stop), (b_start, b_stop) = (
                bounds_in(a_ok, a_offsets, row),
                bounds_in(b_ok, b_offsets, row),
            )
            end = _write_part(a, a_start, a_stop, frame_a, text, end)
            end = _write_part(b, b_start, b_stop, frame_b, text, end)
        offsets[row + 1] = end
    return text[:end]


@inline
def _bucket(text: Any, start: int, stop: int, buckets: np.uint64) -> np.uint64:
    """Returns the text's hash modulo `buckets`, by Barrett reduction.

    The compiler moves its one division out of the loop. The quotient is right, or one too small.
    """
    word = xxh64(text, start, stop)
    rest = word - high_product(word, _ALL_ONES // buckets) * buckets
    return rest - buckets if rest >= buckets else rest


def hash_texts(words: OutInts, ok: OutBools, data: bytes, places: Ints, size: int) -> None:
    """The loop of `hash(x)`."""
    out, texts, buckets = places[0], places[1], np.uint64(places[CONSTANTS])
    for i in range(size):
        start, stop = text_bounds(words, texts + i)
        words[index(out + i)] = _bucket(data, start, stop, buckets)


def hash_pairs(words: OutInts, ok: OutBools, data: bytes, places: Ints, size: int) -> None:
    """The loop of `hash(cross(a, b))`. It writes all the pairs first, and then hashes them.

    Hashing each pair as it is written would take twice as long, since its loads would wait for the stores.
    """
    out, a, b, buckets, total = places[0], places[1], places[2], np.uint64(places[CONSTANTS]), 0
    for i in range(size):
        (a_start, a_stop), (b_start, b_stop) = text_bounds(words, a + i), text_bounds(words, b + i)
        total += a_stop - a_start + b_stop - b_start
    text, end, start = np.empty(_framed_size(total, 2 * size) + SPARE_BYTES, np.uint8), 0, 0
    for i in range(size):
        (a_start, a_stop), (b_start, b_stop) = text_bounds(words, a + i), text_bounds(words, b + i)
        end = _write_part(data, a_start, a_stop, True, text, end)
        words[index(out + i)] = end = _write_part(data, b_start, b_stop, True, text, end)
    for i in range(size):
        end = words[index(out + i)]
        words[index(out + i)], start = _bucket(text, start, end, buckets), end
