"""Single machine instructions that Numba does not offer, for use inside kernels.

The bodies here say what each one does. `intrinsics` holds the code that replaces them when compiled.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skewless.pipelines.jit.decorators import Bytes, Ints, OutBools, OutBytes, OutInts, inline, intrinsic


@inline
def index(position: int) -> np.uint64:
    """Marks an index as not negative, so that Numba leaves out its check for counting from the end."""
    return np.uint64(position)


@intrinsic
def load_word(data: Bytes, at: int) -> int:
    """Returns the little-endian int64 at byte `at`, which need not be aligned."""
    return int(data[at : at + 8].view("<i8")[0])


@intrinsic
def store_word(data: OutBytes, at: int, word: int) -> None:
    data[at : at + 8].view("<i8")[0] = word


@intrinsic
def load_u32(data: Bytes, at: int) -> int:
    return int(data[at : at + 4].view("<u4")[0])


@intrinsic
def store_u32(data: OutBytes, at: int, value: int) -> None:
    data[at : at + 4].view("<u4")[0] = value


@intrinsic
def copy_bytes(target: NDArray[Any], target_at: int, source: NDArray[Any], source_at: int, size: int) -> None:
    """Copies memory between arrays of any element type. Positions and size are in bytes."""
    target.view(np.uint8)[target_at : target_at + size] = source.view(np.uint8)[source_at : source_at + size]


@intrinsic
def bit_length(word: int) -> int:
    """Returns the number of bits needed for `word`, taken as unsigned."""
    return (int(word) % 2**64).bit_length()


@intrinsic
def high_product(a: np.uint64, b: np.uint64) -> np.uint64:
    """Returns the upper 64 bits of `a * b`."""
    return np.uint64(int(a) * int(b) >> 64)


@intrinsic
def float_from_bits(word: int) -> float:
    return float(np.int64(word).view(np.float64))


@intrinsic
def bits_from_float(value: float) -> int:
    return int(np.float64(value).view(np.int64))


@intrinsic
def call_at(address: int, words: OutInts, flags: OutBools, data: bytes, places: Ints, size: int) -> None:
    """Calls the `subroutine` at `address`, whose parameters must be annotated as the other five are."""
    raise TypeError("only a kernel can call a subroutine")
