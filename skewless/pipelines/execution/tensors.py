"""Features as a model takes them. Serving and training both come here, so the two cannot differ."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skewless.pipelines.columns import FLOAT64, Column, DataType, concat_buffers
from skewless.pipelines.jit import Bools, Ints, OutFloat32Matrix, OutIntMatrix, float_from_bits, index, kernel
from skewless.pipelines.operators.framework import id_count
from skewless.pipelines.resources import unfilled_matrix
from skewless.pipelines.specs import INPUT_TYPES, Input, ModelSpec, Ref, Scene, input_names

_BLOCK_ROWS = 256  # A block of the matrix stays in the cache while its columns are filled.


class Ragged(NamedTuple):
    """Row i is `values[offsets[i]:offsets[i + 1]]`. A null list is empty; a null element is -1 or NaN."""

    values: NDArray[np.int64] | NDArray[np.float64]
    offsets: Ints


def model_inputs_of(scene: Scene) -> tuple[Input, ...]:
    """The features that a model can take, in the scene's order: not text, times or maps."""
    return tuple(
        Input(name, type, id_count(Ref(name, type), scene.derived))
        for name, type in scene.features.items()
        if type in INPUT_TYPES.values()
    )


class FloatMatrix:
    """Makes columns of numbers into float32, with NaN for null. A column of one row is repeated."""

    def __init__(self, types: Mapping[str, DataType]) -> None:
        self._names = tuple(types)
        self._are_floats = np.array([type == FLOAT64 for type in types.values()], np.bool_)

    def __call__(self, columns: Mapping[str, Column], length: int) -> NDArray[np.float32]:
        matrix = unfilled_matrix(length, len(self._names), np.float32)
        _fill_dense(*_joined(columns, self._names), self._are_floats, matrix)
        return matrix


class TensorLayout:
    """Which features go where, for a scene as it is served or as a model was trained on it."""

    def __init__(self, scene: Scene | ModelSpec) -> None:
        inputs = model_inputs_of(scene) if isinstance(scene, Scene) else scene.inputs
        self.dense_names = input_names(inputs, "dense")
        self.sparse_names = input_names(inputs, "sparse")
        self.list_names = input_names(inputs, "lists")
        self.dense = FloatMatrix({one.name: one.type for one in inputs if one.part == "dense"})

    def sparse(self, columns: Mapping[str, Column], length: int) -> Ints:
        matrix = unfilled_matrix(length, len(self.sparse_names), np.int64)
        _fill_sparse(*_joined(columns, self.sparse_names), matrix)
        return matrix

    def lists(self, columns: Mapping[str, Column], length: int) -> dict[str, Ragged]:
        return {name: to_ragged(columns[name].broadcast(length)) for name in self.list_names}


def one_float_matrix(dense: NDArray[np.float32], sparse: Ints) -> NDArray[np.float32]:
    """Both matrices as one, for models that take only floats. A null id becomes NaN."""
    ids = sparse.astype(np.float32)
    ids[sparse < 0] = np.nan
    return np.hstack([dense, ids])


def fill_nulls(numbers: Column) -> NDArray[Any]:
    """The values, with NaN or -1 for null."""
    return np.where(numbers.valid, numbers.values, np.nan if numbers.type == FLOAT64 else -1)


def to_ragged(lists: Column, *, copy: bool = True) -> Ragged:
    """Without `copy` it may share the column's arrays, and so must not reach a user."""
    (elements,) = lists.children
    if not copy and elements.valid.all():
        return Ragged(elements.values, lists.offsets)
    return Ragged(fill_nulls(elements), lists.offsets.copy())


def _joined(columns: Mapping[str, Column], names: Sequence[str]) -> tuple[Ints, Bools, Ints]:
    """The words of the columns end to end, whether each is valid, and how many each column has."""
    flags = [columns[name].valid for name in names]
    words = concat_buffers([columns[name].values for name in names], np.int64)
    return words, concat_buffers(flags, np.bool_), np.fromiter(map(len, flags), np.int64, len(flags))


@kernel
def _fill_dense(words: Ints, valid: Bools, sizes: Ints, are_floats: Bools, matrix: OutFloat32Matrix) -> None:
    line = np.empty(_BLOCK_ROWS, np.float32)  # Converting into a line, unlike a column, is vectorised.
    for first in range(0, len(matrix), _BLOCK_ROWS):
        start, rows = 0, min(_BLOCK_ROWS, len(matrix) - first)
        for place in range(len(sizes)):
            step, is_float = int(sizes[place] > 1), are_floats[place]
            for i in range(rows if step else 1):
                at = index(start + first * step + i)
                value = np.float32(float_from_bits(words[at])) if is_float else np.float32(words[at])
                line[i] = value if valid[at] else np.float32(np.nan)
            for i in range(rows):
                matrix[index(first + i), index(place)] = line[index(i * step)]
            start += sizes[place]


@kernel
def _fill_sparse(words: Ints, valid: Bools, sizes: Ints, matrix: OutIntMatrix) -> None:
    for first in range(0, len(matrix), _BLOCK_ROWS):
        start = 0
        for place in range(len(sizes)):
            step = int(sizes[place] > 1)
            for row in range(first, min(first + _BLOCK_ROWS, len(matrix))):
                at = index(start + row * step)
                matrix[index(row), index(place)] = words[at] if valid[at] else -1
            start += sizes[place]
