"""Single machine instructions that Numba does not offer, for use inside kernels.

The bodies here say what each one does. `intrinsics` holds the code that replaces them when compiled.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skewless.pipelines.kernel import Bytes, OutBytes, inline, intrinsic


@inline
def index(position: int) -> np.uint64:
    """A position that is not negative. Saying so spares the check for counting from the end."""
    return np.uint64(position)


@intrinsic
def load_word(data: Bytes, at: int) -> int:
    """The little-endian int64 at byte `at`, which need not be aligned."""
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
    """`memcpy` between arrays of any element type. Positions and size are in bytes."""
    target.view(np.uint8)[target_at : target_at + size] = source.view(np.uint8)[source_at : source_at + size]


@intrinsic
def bit_length(word: int) -> int:
    """The bits needed for `word`, taken as unsigned."""
    return (int(word) % 2**64).bit_length()


@intrinsic
def float_from_bits(word: int) -> float:
    return float(np.int64(word).view(np.float64))


@intrinsic
def bits_from_float(value: float) -> int:
    return int(np.float64(value).view(np.int64))
