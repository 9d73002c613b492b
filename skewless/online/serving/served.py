"""What a request gives back."""

from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from skewless.errors import InputError
from skewless.online.stage_logs import SceneCall
from skewless.pipelines.columns import to_table
from skewless.pipelines.execution import Ragged, one_float_matrix


class Served:
    """The features of one request, a row for each candidate. Each form is built when it is first used."""

    def __init__(self, call: SceneCall) -> None:
        self._call = call

    def __len__(self) -> int:
        return self._call.length

    def __repr__(self) -> str:
        return f"<Served {self._call.scene.name!r} for {self.request_id!r}: {len(self)} rows>"

    @property
    def request_id(self) -> str:
        return self._call.request_id

    @property
    def request_time_ms(self) -> int:
        return self._call.time_ms

    @property
    def degraded(self) -> bool:
        """Whether the stored features are empty because the store did not answer."""
        return self._call.degraded

    @cached_property
    def dense(self) -> NDArray[np.float32]:
        """The numbers and booleans that are not ids, with NaN for null."""
        return self._call.layout.dense(self._call.columns, len(self))

    @cached_property
    def sparse(self) -> NDArray[np.int64]:
        """The ids from `hash`, `bucketize` and vocabularies, with -1 for null."""
        return self._call.layout.sparse(self._call.columns, len(self))

    @cached_property
    def matrix(self) -> NDArray[np.float32]:
        """`dense` and then `sparse`, as one matrix of floats with NaN for null."""
        return one_float_matrix(self.dense, self.sparse)

    @cached_property
    def lists(self) -> dict[str, Ragged]:
        """The lists of numbers, each as `values` and `offsets`."""
        return self._call.layout.lists(self._call.columns, len(self))

    @property
    def dense_names(self) -> tuple[str, ...]:
        return self._call.layout.dense_names

    @property
    def sparse_names(self) -> tuple[str, ...]:
        return self._call.layout.sparse_names

    def to_arrow(self) -> pa.Table:
        """Every feature, in its own type."""
        return to_table(
            {name: self._call.columns[name].broadcast(len(self)) for name in self._call.scene.features}
        )


def call_of(served: Served) -> SceneCall:
    if not isinstance(served, Served):
        raise InputError(f"`served` must be what `request` returned, not {type(served).__name__}")
    return served._call
