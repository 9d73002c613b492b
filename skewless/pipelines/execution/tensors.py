"""Turns features into a model's input tensors. Serving and training both use this, so they cannot differ."""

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
    """A ragged tensor, in which row i is `values[offsets[i]:offsets[i + 1]]`.

    A null list is empty, and a null element is -1 or NaN.
    """

    values: NDArray[np.int64] | NDArray[np.float64]
    offsets: Ints


def model_inputs_of(scene: Scene) -> tuple[Input, ...]:
    """Returns the features that a model can take, in the scene's order. Text, times and maps are left out."""
    return tuple(
        Input(name, type, id_count(Ref(name, type), scene.derived))
        for name, type in scene.features.items()
        if type in INPUT_TYPES.values()
    )


class FloatMatrix:
    """Turns columns of numbers into a float32 matrix, with NaN for null. A one-row column is repeated."""

    def __init__(self, types: Mapping[str, DataType]) -> None:
        self._names = tuple(types)
        self._are_floats = np.array([type == FLOAT64 for type in types.values()], np.bool_)

    def __call__(self, columns: Mapping[str, Column], length: int) -> NDArray[np.float32]:
        matrix = unfilled_matrix(length, len(self._names), np.float32)
        _fill_dense(*_joined(columns, self._names), self._are_floats, matrix)
        return matrix


class TensorLayout:
    """Says which tensor each feature goes to, for a scene as it is served or as a model was trained on it."""

    def __init__(self, scene: Scene | ModelSpec) -> None:
        inputs = model_inputs_of(scene) if isinstance(scene, Scene) else scene.inputs
        self.dense_names = input_names(inputs, "dense")
        self.sparse_names = input_names(inputs, "sparse")
        self.list_names = input_names(inputs, "lists")
        self.dense = FloatMatrix({one.name: one.type for one in inputs if one.part == "dense"})

    def sparse(self, columns: Mapping[str, Column], length: int) -> Ints:
        """Returns the id features as an int64 matrix, with -1 for null."""
        matrix = unfilled_matrix(length, len(self.sparse_names), np.int64)
        _fill_sparse(*_joined(columns, self.sparse_names), matrix)
        return matrix

    def lists(self, columns: Mapping[str, Column], length: int) -> dict[str, Ragged]:
        """Returns each list feature as a ragged tensor."""
        return {name: to_ragged(columns[name].broadcast(length)) for name in self.list_names}


def one_float_matrix(dense: NDArray[np.float32], sparse: Ints) -> NDArray[np.float32]:
    """Joins the two matrices side by side, for models that take only floats. A null id becomes NaN."""
    ids = sparse.astype(np.float32)
    ids[sparse < 0] = np.nan
    return np.hstack([dense, ids])


def fill_nulls(numbers: Column) -> NDArray[Any]:
    """Returns the column's values, with NaN for a null float and -1 for any other null."""
    return np.where(numbers.valid, numbers.values, np.nan if numbers.type == FLOAT64 else -1)


def to_ragged(lists: Column, *, copy: bool = True) -> Ragged:
    """Converts a list column to a ragged tensor.

    With `copy=False` the result may share the column's arrays, and so must not be handed to a user.
    """
    (elements,) = lists.children
    if not copy and elements.valid.all():
        return Ragged(elements.values, lists.offsets)
    return Ragged(fill_nulls(elements), lists.offsets.copy())


def _joined(columns: Mapping[str, Column], names: Sequence[str]) -> tuple[Ints, Bools, Ints]:
    """Returns the columns' words concatenated, their validity flags, and the length of each column."""
    flags = [columns[name].valid for name in names]
    words = concat_buffers([columns[name].values for name in names], np.int64)
    return words, concat_buffers(flags, np.bool_), np.fromiter(map(len, flags), np.int64, len(flags))


@kernel
def _fill_dense(words: Ints, valid: Bools, sizes: Ints, are_floats: Bools, matrix: OutFloat32Matrix) -> None:
    line = np.empty(_BLOCK_ROWS, np.float32)  # Contiguous, so that the conversion is vectorised.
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
