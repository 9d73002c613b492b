"""XXH64 with seed 0, the one hash behind ids, digests and sampling."""

import numpy as np

from skewless.pipelines.columns.column import Column
from skewless.pipelines.jit import Bytes, Floats, Ints, index, inline, kernel, load_u32, load_word

_P1 = np.uint64(0x9E3779B185EBCA87)
_P2 = np.uint64(0xC2B2AE3D27D4EB4F)
_P3 = np.uint64(0x165667B19E3779F9)
_P4 = np.uint64(0x85EBCA77C2B2AE63)
_P5 = np.uint64(0x27D4EB2F165667C5)
_ZERO = np.uint64(0)


def hash_text(column: Column) -> Ints:
    """Returns the hash of each row's bytes as an int64. A null hashes like empty text."""
    return _hash_rows(column.values, column.offsets)


def uniform_share(column: Column) -> Floats:
    """Maps each row's bytes to a number in [0, 1), for repeatable sampling: the hash's top 53 bits."""
    return (hash_text(column).view(np.uint64) >> np.uint64(11)) * 2.0**-53


@inline
def _rotate(word: np.uint64, bits: int) -> np.uint64:
    return (word << np.uint64(bits)) | (word >> np.uint64(64 - bits))


@inline
def _absorb(lane: np.uint64, word: np.uint64) -> np.uint64:
    return _rotate(lane + word * _P2, 31) * _P1


@inline
def _fold(state: np.uint64, lane: np.uint64) -> np.uint64:
    return (state ^ _absorb(_ZERO, lane)) * _P1 + _P4


@inline
def xxh64(data: Bytes, start: int, stop: int) -> np.uint64:
    at = start
    state = _P5
    if stop - start >= 32:
        a, b, c, d = _P1 + _P2, _P2, _ZERO, _ZERO - _P1
        while at + 32 <= stop:
            a = _absorb(a, np.uint64(load_word(data, at)))
            b = _absorb(b, np.uint64(load_word(data, at + 8)))
            c = _absorb(c, np.uint64(load_word(data, at + 16)))
            d = _absorb(d, np.uint64(load_word(data, at + 24)))
            at += 32
        state = _rotate(a, 1) + _rotate(b, 7) + _rotate(c, 12) + _rotate(d, 18)
        state = _fold(_fold(_fold(_fold(state, a), b), c), d)
    state += np.uint64(stop - start)
    while at + 8 <= stop:
        state = _rotate(state ^ _absorb(_ZERO, np.uint64(load_word(data, at))), 27) * _P1 + _P4
        at += 8
    if at + 4 <= stop:
        state = _rotate(state ^ (np.uint64(load_u32(data, at)) * _P1), 23) * _P2 + _P3
        at += 4
    while at < stop:
        state = _rotate(state ^ (np.uint64(data[index(at)]) * _P5), 11) * _P1
        at += 1
    return avalanche(state)


@inline
def avalanche(state: np.uint64) -> np.uint64:
    """Mixes the bits of a word, one to one. This is the last step of XXH64."""
    state = (state ^ (state >> np.uint64(33))) * _P2
    state = (state ^ (state >> np.uint64(29))) * _P3
    return state ^ (state >> np.uint64(32))


@kernel
def _hash_rows(data: Bytes, offsets: Ints) -> Ints:
    hashes = np.empty(len(offsets) - 1, np.int64)
    for row in range(len(hashes)):
        hashes[row] = np.int64(xxh64(data, offsets[row], offsets[row + 1]))
    return hashes
