"""Large arrays, from Arrow's pool. That reuses its pages, where the C library would hand them back and fault
them in again, which can cost more than the work done on them.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

_LEAST_POOLED_VALUES = 1 << 15


def unfilled(length: int, dtype: DTypeLike) -> NDArray[Any]:
    """As `np.empty`."""
    if length < _LEAST_POOLED_VALUES:
        return np.empty(length, dtype)
    return np.ndarray(length, dtype, pa.allocate_buffer(length * np.dtype(dtype).itemsize))


def unfilled_matrix(rows: int, width: int, dtype: DTypeLike) -> NDArray[Any]:
    return unfilled(rows * width, dtype).reshape(rows, width)
