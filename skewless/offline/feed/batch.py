"""Lays samples out as the tensors that a model takes."""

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
    """Samples as a model takes them, from a `Feed` or a `TopicFeed`. `len(batch)` is their number.

    `dense`, `sparse`, `lists` and `matrix` have the same layout as in `Served`, which `Feed.spec` describes.

    Attributes:
        dense: The numbers and booleans, as float32 with a row for each sample. A null is NaN.
        sparse: The ids, as int64 with a row for each sample. A null is -1.
        lists: Each list feature as `(values, offsets)`. Row i is `values[offsets[i]:offsets[i + 1]]`.
        labels: Each label that is a number, as float32. A null is NaN.
        weight: `1 / rate` for a negative that was sampled, and otherwise 1.
        columns: An Arrow table of the other columns that the feed was asked for, in their own types.
        position: Where the feed stands after this batch. Pass it to the feed's `cursor`.
        groups: The number of samples in each request. Only `Feed.arrays` sets it.

    >>> batch = next(iter(skewless.Feed("samples.parquet", batch_size=8, columns=["item_id"])))
    >>> len(batch), batch.labels["clicked"].shape, batch.columns.column_names
    (8, (8,), ['item_id'])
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
        """`dense` and then `sparse` in one float32 matrix, with NaN for null. Ids above 2^24 are rounded.

        >>> next(iter(skewless.Feed("samples.parquet", batch_size=8))).matrix.shape
        (8, 5)
        """
        return one_float_matrix(self.dense, self.sparse)


class Batcher:
    """Turns columns of samples into blocks, and blocks into batches. `others` are columns to carry along."""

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
        """Makes a batch of a block that came from `gather`, or of a slice of one."""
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
