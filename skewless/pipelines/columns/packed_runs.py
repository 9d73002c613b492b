"""Packs a run of 64-bit words into few bytes, by frame-of-reference encoding.

The times and counts in a list lie close together, so they shrink severalfold. An empty run has no bytes. Any
other run has these parts:

1. A header byte. Its low four bits give the bytes in each difference, the next three the bytes in the least
   word (7 means 8), and the top bit says whether there are nulls.
2. If there are nulls, a byte for each word, which is 0 for a null.
3. The least word.
4. Each word's difference from the least, which is 0 for a null.

Sizes are the least that fit, so equal runs have equal bytes. In a run of several words each difference takes
at least one byte, so a few damaged bytes can never stand for many values.
"""

import numpy as np

from skewless.pipelines.jit import (
    Bools,
    Bytes,
    Ints,
    OutBools,
    OutBytes,
    OutInts,
    bit_length,
    index,
    inline,
    load_word,
    store_word,
)

MOST_HEAD_BYTES = 9
MOST_WORD_BYTES = 9

_HAS_NULLS = 0x80
_GREATEST = 2**63 - 1


@inline
def _word(words: Ints, at: int, are_offsets: bool) -> int:
    return words[index(at + 1)] - words[index(at)] if are_offsets else words[index(at)]


@inline
def _difference(word: int, other: int) -> int:
    return int(np.int64(np.uint64(word) - np.uint64(other)))


@inline
def write_run(
    data: OutBytes,
    at: int,
    valid: Bools,
    valid_at: int,
    words: Ints,
    start: int,
    count: int,
    are_offsets: bool,
) -> int:
    """Writes a run and returns where it ends. It may overwrite the 8 bytes after that.

    With `are_offsets`, the words are offsets, and the lengths between them are written.
    """
    if count == 0:
        return at
    least, greatest, present = _GREATEST, ~_GREATEST, 0
    for i in range(count):
        word, is_valid = _word(words, start + i, are_offsets), valid[index(valid_at + i)]
        least = min(least, word if is_valid else _GREATEST)
        greatest = max(greatest, word if is_valid else ~_GREATEST)
        present += is_valid
    if present == 0:
        least = greatest = 0
    width = max(bit_length(_difference(greatest, least)) + 7 >> 3, min(count - 1, 1))
    code = min(bit_length(least) + 7 >> 3, 7)
    data[index(at)] = width | code << 4 | (_HAS_NULLS if present < count else 0)
    at += 1
    for i in range(count if present < count else 0):
        data[index(at)] = valid[index(valid_at + i)]
        at += 1
    store_word(data, at, least)
    at += code + (code == 7)
    for i in range(count):
        word = _word(words, start + i, are_offsets)
        store_word(data, at + width * i, _difference(word, least) * valid[index(valid_at + i)])
    return at + width * count


@inline
def _parts(data: Bytes, at: int, count: int) -> tuple[int, int, int]:
    """Returns where the least word and the differences start, and the bytes in each difference."""
    header = int(np.int64(data[index(at)]))
    least_at, code = at + 1 + (count if header & _HAS_NULLS else 0), header >> 4 & 7
    return least_at, least_at + code + (code == 7), header & 15


@inline
def _load(data: Bytes, at: int, size: int) -> int:
    if at + 8 <= len(data):
        return load_word(data, at) & (-1 if size == 8 else ~(-1 << 8 * size))
    word = 0
    for i in range(size):
        word |= int(np.int64(data[index(at + i)])) << 8 * i
    return word


@inline
def end_of_run(data: Bytes, at: int, count: int, end: int) -> int:
    """Returns where a run ends, or a position past `end` if it is malformed or does not fit."""
    if count == 0:
        return at
    if at + count > end:
        return end + 1
    _, first, width = _parts(data, at, count)
    return first + width * count if min(count - 1, 1) <= width <= 8 else end + 1


@inline
def total_length(data: Bytes, at: int, count: int, most: int) -> int:
    """Sums a run of lengths. The result is over `most` if any length is negative or over `most`."""
    if count == 0:
        return 0
    least_at, first, width = _parts(data, at, count)
    least, total = np.uint64(_load(data, least_at, first - least_at)), 0
    for i in range(count):
        if least_at == at + 1 or data[index(at + 1 + i)]:
            length = int(np.int64(least + np.uint64(_load(data, first + width * i, width))))
            total += length if 0 <= length <= most else most + 1
    return total


@inline
def read_run(
    data: Bytes, at: int, count: int, valid: OutBools, valid_at: int, words: OutInts, start: int
) -> int:
    """Reads a run that `end_of_run` has accepted, and returns where it ends."""
    if count == 0:
        return at
    least_at, first, width = _parts(data, at, count)
    least = np.uint64(_load(data, least_at, first - least_at))
    for i in range(count):
        words[index(start + i)] = np.int64(least + np.uint64(_load(data, first + width * i, width)))
        valid[index(valid_at + i)] = True
    for i in range(least_at - at - 1):
        if not data[index(at + 1 + i)]:
            words[index(start + i)], valid[index(valid_at + i)] = 0, False
    return first + width * count
