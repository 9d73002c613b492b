"""`skewless.Served`: the features that a request returns, in the forms that models take."""

from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from skewless.errors import InputError
from skewless.online.stage_logs import SceneCall
from skewless.pipelines.columns import to_table
from skewless.pipelines.execution import Ragged, one_float_matrix


class Served:
    """The features of one request, as `Online.request` returns them.

    There is a row for each candidate, or one row if the scene has none, and `len` counts them. Columns are in
    the scene's order. Each form is built when it is first used.

    >>> with skewless.Online(skewless.load("."), "state") as online:
    ...     served = online.request("feed", {"user_id": "u1", "device": "ios"}, {"item_id": [2, 999]})
    >>> served.dense_names, served.dense.shape
    (('item_ctr', 'item_shows_1h', 'seen_before'), (2, 3))
    >>> served.sparse_names[0], served.sparse[:, 0].tolist()
    ('price_bucket', [1, -1])
    >>> served.matrix.shape, served.lists, served.degraded
    ((2, 5), {}, False)
    """

    def __init__(self, call: SceneCall) -> None:
        self._call = call

    def __len__(self) -> int:
        return self._call.length

    def __repr__(self) -> str:
        return f"<Served {self._call.scene.name!r} for {self.request_id!r}: {len(self)} rows>"

    @property
    def request_id(self) -> str:
        """The id that impressions and labels join on: the one given to `request`, or a random one."""
        return self._call.request_id

    @property
    def request_time_ms(self) -> int:
        """The time that the features are as of, in UTC milliseconds."""
        return self._call.time_ms

    @property
    def degraded(self) -> bool:
        """Whether the stored features are empty because the store did not answer."""
        return self._call.degraded

    @cached_property
    def dense(self) -> NDArray[np.float32]:
        """A matrix of the numbers and booleans that are not ids, with NaN for null."""
        return self._call.layout.dense(self._call.columns, len(self))

    @cached_property
    def sparse(self) -> NDArray[np.int64]:
        """A matrix of the ids from `hash`, `bucketize` and vocabularies, with -1 for null."""
        return self._call.layout.sparse(self._call.columns, len(self))

    @cached_property
    def matrix(self) -> NDArray[np.float32]:
        """The columns of `dense` and then `sparse`, as one matrix of floats with NaN for null."""
        return one_float_matrix(self.dense, self.sparse)

    @cached_property
    def lists(self) -> dict[str, Ragged]:
        """The features that are lists of numbers, by name. Row `i` is `values[offsets[i]:offsets[i + 1]]`."""
        return self._call.layout.lists(self._call.columns, len(self))

    @property
    def dense_names(self) -> tuple[str, ...]:
        """The name of each column of `dense`."""
        return self._call.layout.dense_names

    @property
    def sparse_names(self) -> tuple[str, ...]:
        """The name of each column of `sparse`."""
        return self._call.layout.sparse_names

    def to_arrow(self) -> pa.Table:
        """Returns every feature in its own type, including the text, times and maps that no matrix holds.

        Returns:
            A table with a column for each of the scene's features.

        >>> with skewless.Online(skewless.load("."), "state") as online:
        ...     served = online.request("feed", {"user_id": "u1", "device": "ios"}, {"item_id": [2, 999]})
        >>> served.to_arrow().select(["price_bucket", "seen_before"]).to_pydict()
        {'price_bucket': [1, None], 'seen_before': [False, False]}
        """
        return to_table(
            {name: self._call.columns[name].broadcast(len(self)) for name in self._call.scene.features}
        )


def call_of(served: Served) -> SceneCall:
    if not isinstance(served, Served):
        raise InputError(f"`served` must be what `request` returned, not {type(served).__name__}")
    return served._call
