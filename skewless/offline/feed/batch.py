"""Samples as a model takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from skewless.errors import InputError, suggest
from skewless.offline.feed.blocks import Block, ListBlock
from skewless.offline.io.writers import SampleColumns
from skewless.pipelines.columns import declared_type, is_declared, offsets_of, to_table
from skewless.pipelines.execution import FloatMatrix, Ragged, TensorLayout, one_float_matrix, to_ragged
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import NUMBERS, ModelSpec

WEIGHT = "weight"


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
        return one_float_matrix(self.dense, self.sparse)


class Batcher:
    """Makes blocks of the columns of samples, and batches of blocks. `others` are columns to carry along."""

    def __init__(self, spec: ModelSpec, others: Sequence[str]) -> None:
        self.spec, self.others = spec, tuple(dict.fromkeys(others))
        self._layout = TensorLayout(spec)
        self._targets = (*spec.labels, WEIGHT)
        self.names = tuple(dict.fromkeys((*spec.fingerprints, *self._targets, *self.others)))

    def check(self, types: Mapping[str, pa.DataType]) -> None:
        """Raises unless samples with these columns have all that a batch needs."""
        allowed = {one.name: [one.type] for one in self.spec.inputs} | dict.fromkeys(self._targets, NUMBERS)
        for name in self.names:
            if name not in types:
                raise InputError(f"the samples have no column {name!r}{suggest(name, types)}")
            known = declared_type(types[name]) if is_declared(types[name]) else None
            if known is None or known not in allowed.get(name, [known]):
                raise InputError(f"column {name!r} is {types[name]}, and not as `skewless samples` wrote it")

    def block(self, samples: SampleColumns) -> Block:
        lists = self._layout.list_names
        columns = {
            name: samples.column(name) for name in self.names if name not in lists or name in self.others
        }
        length = len(columns[WEIGHT])
        targets = FloatMatrix({name: columns[name].type for name in self._targets})
        return Block(
            [build(columns, length) for build in (self._layout.dense, self._layout.sparse, targets)],
            [_lists(samples, name) for name in lists],
            [columns[name] for name in self.others],
        )

    def batch(self, block: Block, position: tuple[int, ...] = ()) -> Batch:
        """The block must come from `gather`, or be a slice of one that does."""
        dense, sparse, targets = block.matrices
        lists = dict(zip(self._layout.list_names, map(_ragged, block.lists), strict=True))
        *labels, weight = np.ascontiguousarray(targets.T)
        others = to_table(dict(zip(self.others, block.others, strict=True)))
        named = dict(zip(self.spec.labels, labels, strict=True))
        return Batch(dense, sparse, lists, named, weight, others, position)


def _lists(samples: SampleColumns, name: str) -> ListBlock:
    if name in samples.own:
        values, offsets = to_ragged(samples.own[name], copy=False)
        return ListBlock(values, offsets[:-1], offsets[1:])
    values, offsets = to_ragged(samples.shared[name], copy=False)
    return ListBlock(values, offsets[samples.requests], offsets[samples.requests + 1])


def _ragged(lists: ListBlock) -> Ragged:
    offsets = offsets_of(lists.stops - lists.starts)
    start = lists.starts[0] if len(lists.starts) else 0
    return Ragged(lists.values[start : start + offsets[-1]], offsets)
