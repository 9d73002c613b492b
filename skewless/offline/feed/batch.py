"""Samples as a model takes them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from skewless.errors import InputError, suggest
from skewless.pipelines.arrow import arrow_type, to_table
from skewless.pipelines.column import Column, all_true
from skewless.pipelines.datatypes import BYTES
from skewless.pipelines.kernel import Ints
from skewless.pipelines.model_spec import NUMBERS, ModelSpec
from skewless.pipelines.tensors import FloatMatrix, Ragged, TensorLayout, side_by_side

WEIGHT = "weight"
_WORD_BYTES = 8


@dataclass(frozen=True)
class Batch:
    """`dense`, `sparse`, `lists` and `matrix` are what `Served` has. A null label is NaN.

    `columns` has the other columns that were asked for, in their own types. `position` is where the feed
    stands after this batch, and `groups` the sizes of the requests, if the rows are in their order.
    """

    dense: NDArray[np.float32]
    sparse: Ints
    lists: dict[str, Ragged]
    labels: dict[str, NDArray[np.float32]]
    weight: NDArray[np.float32]
    columns: pa.Table
    position: tuple[int, ...] = ()
    groups: Ints | None = None

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def matrix(self) -> NDArray[np.float32]:
        return side_by_side(self.dense, self.sparse)


class Block(NamedTuple):
    """Samples already in the model's layout, so that a shuffle moves whole rows and not single values.

    `targets` has the labels and then the weight. A row of `lists` is the bytes of its values.
    """

    dense: NDArray[np.float32]
    sparse: Ints
    targets: NDArray[np.float32]
    lists: Sequence[Column]
    others: Sequence[Column]

    @property
    def length(self) -> int:
        return len(self.dense)

    @staticmethod
    def concat(blocks: Sequence[Block]) -> Block:
        if len(blocks) == 1:
            return blocks[0]
        dense, sparse, targets, lists, others = zip(*blocks, strict=True)
        return Block(
            np.concatenate(dense),
            np.concatenate(sparse),
            np.concatenate(targets),
            [Column.concat(parts) for parts in zip(*lists, strict=True)],
            [Column.concat(parts) for parts in zip(*others, strict=True)],
        )

    def take(self, rows: Ints) -> Block:
        return Block(
            self.dense.take(rows, axis=0),
            self.sparse.take(rows, axis=0),
            self.targets.take(rows, axis=0),
            [column.take(rows) for column in self.lists],
            [column.take(rows) for column in self.others],
        )


class Batcher:
    """Makes blocks of the columns of samples, and batches of blocks. `others` are columns to carry along."""

    def __init__(self, spec: ModelSpec, others: Sequence[str]) -> None:
        self.spec, self.others = spec, tuple(dict.fromkeys(others))
        self._layout = TensorLayout(spec)
        self._targets = (*spec.labels, WEIGHT)
        self._list_dtypes = {
            one.name: np.float64 if one.type.element.kind == "float64" else np.int64
            for one in spec.inputs
            if one.part == "lists"
        }
        self.names = tuple(dict.fromkeys((*spec.fingerprints, *self._targets, *self.others)))

    def check(self, types: Mapping[str, pa.DataType]) -> None:
        """Raises unless samples with these columns have all that a batch needs."""
        for name in self.names:
            if name not in types:
                raise InputError(f"the samples have no column {name!r}{suggest(name, types)}")
        allowed = {one.name: [one.type] for one in self.spec.inputs} | dict.fromkeys(self._targets, NUMBERS)
        for name, choices in allowed.items():
            if types[name] not in map(arrow_type, choices):
                raise InputError(f"column {name!r} is {types[name]}, and not as `skewless samples` wrote it")

    def block(self, columns: Mapping[str, Column]) -> Block:
        length = len(columns[WEIGHT])
        return Block(
            self._layout.dense(columns, length),
            self._layout.sparse(columns, length),
            FloatMatrix({name: columns[name].type for name in self._targets})(columns, length),
            [_as_bytes(lists) for lists in self._layout.lists(columns, length).values()],
            [columns[name] for name in self.others],
        )

    def batch(self, block: Block, position: tuple[int, ...] = ()) -> Batch:
        lists = {
            name: _from_bytes(column, dtype)
            for (name, dtype), column in zip(self._list_dtypes.items(), block.lists, strict=True)
        }
        *labels, weight = np.ascontiguousarray(block.targets.T)
        others = to_table(dict(zip(self.others, block.others, strict=True)))
        named = dict(zip(self.spec.labels, labels, strict=True))
        return Batch(block.dense, block.sparse, lists, named, weight, others, position)


def _as_bytes(lists: Ragged) -> Column:
    valid = all_true(len(lists.offsets) - 1)
    return Column(BYTES, valid, lists.values.view(np.uint8), lists.offsets * _WORD_BYTES)


def _from_bytes(column: Column, dtype: Any) -> Ragged:
    return Ragged(column.values.view(dtype), column.offsets // _WORD_BYTES)
