"""Features as a model takes them. Serving and training both come here, so the two cannot differ."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skewless.pipelines.column import Column, end_to_end
from skewless.pipelines.datatypes import BOOL, FLOAT64, INT64
from skewless.pipelines.expressions import Ref
from skewless.pipelines.kernel import Bools, Ints, OutFloat32Matrix, kernel
from skewless.pipelines.machine import float_from_bits
from skewless.pipelines.operators import id_count
from skewless.pipelines.specs import Scene

_NUMBERS = (BOOL, INT64, FLOAT64)


class Ragged(NamedTuple):
    """Row i is `values[offsets[i]:offsets[i + 1]]`. A null list is empty; a null element is -1 or NaN."""

    values: NDArray[np.int64] | NDArray[np.float64]
    offsets: Ints


class TensorLayout:
    """Which of a scene's features go where, in the scene's order. Text, times and maps go nowhere."""

    def __init__(self, scene: Scene) -> None:
        types = scene.features
        numbers = [name for name, type in types.items() if type in _NUMBERS]
        self.sparse_names = tuple(
            name for name in numbers if id_count(Ref(name, types[name]), scene.derived) is not None
        )
        self.dense_names = tuple(name for name in numbers if name not in self.sparse_names)
        self.list_names = tuple(
            name for name, type in types.items() if type.kind == "list" and type.element in _NUMBERS
        )
        self._are_floats = np.array([types[name] == FLOAT64 for name in self.dense_names], np.bool_)

    def dense(self, columns: Mapping[str, Column], length: int) -> NDArray[np.float32]:
        flags = [columns[name].valid for name in self.dense_names]
        words = end_to_end([columns[name].values for name in self.dense_names], np.int64)
        sizes = np.fromiter(map(len, flags), np.int64, len(flags))
        matrix = np.empty((length, len(flags)), np.float32)
        _fill_dense(words, end_to_end(flags, np.bool_), sizes, self._are_floats, matrix)
        return matrix

    def sparse(self, columns: Mapping[str, Column], length: int) -> Ints:
        matrix = np.full((length, len(self.sparse_names)), -1, np.int64)
        for place, name in enumerate(self.sparse_names):
            np.copyto(matrix[:, place], columns[name].values, where=columns[name].valid)
        return matrix

    def lists(self, columns: Mapping[str, Column], length: int) -> dict[str, Ragged]:
        return {name: _ragged(columns[name].broadcast(length)) for name in self.list_names}


def _ragged(lists: Column) -> Ragged:
    (elements,) = lists.children
    values = np.where(elements.valid, elements.values, np.nan if elements.type == FLOAT64 else -1)
    return Ragged(values, lists.offsets.copy())


@kernel
def _fill_dense(words: Ints, valid: Bools, sizes: Ints, are_floats: Bools, matrix: OutFloat32Matrix) -> None:
    start = 0
    for place in range(len(sizes)):
        for row in range(len(matrix)):
            at = start + (row if sizes[place] > 1 else 0)
            value = np.float32(float_from_bits(words[at])) if are_floats[place] else np.float32(words[at])
            matrix[row, place] = value if valid[at] else np.float32(np.nan)
        start += sizes[place]
