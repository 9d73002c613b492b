"""Allocates large arrays from Arrow's memory pool.

The pool reuses its pages. The C library would return them to the system and fault them in again, which can
cost more than the work that is done on them.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

_LEAST_POOLED_VALUES = 1 << 15


def unfilled(length: int, dtype: DTypeLike) -> NDArray[Any]:
    """Returns an uninitialised array, like `np.empty`."""
    if length < _LEAST_POOLED_VALUES:
        return np.empty(length, dtype)
    return np.ndarray(length, dtype, pa.allocate_buffer(length * np.dtype(dtype).itemsize))


def unfilled_matrix(rows: int, width: int, dtype: DTypeLike) -> NDArray[Any]:
    return unfilled(rows * width, dtype).reshape(rows, width)
