"""A value for each partition of a job, and the stages that derive one such value from another."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import pyarrow as pa

from skewless.offline.engines.counts import add_up
from skewless.offline.engines.interface import Emitted, Engine, Piece, Shuffle, TaskInput
from skewless.offline.engines.memory import MemoryEngine
from skewless.offline.engines.sizing import PartitionTooLarge
from skewless.pipelines.resources import OverBudget, budget

T = TypeVar("T")
U = TypeVar("U")
V = TypeVar("V")

_NUMBERS = itertools.count()
_MERGED_BY_A_TASK = 16


def new_tag() -> str:
    """Returns a tag that no other stage uses."""
    return str(next(_NUMBERS))


class Overflowed(NamedTuple):
    """A task's note that it had no room for its work, which needs at least so many bytes."""

    needed_bytes: float


def raise_if_overflowed(shuffle: Shuffle, partitions: int) -> None:
    """`partitions` is the number that the tasks which made the shuffle ran on."""
    if overflowed := shuffle.notes(Overflowed):
        raise PartitionTooLarge(partitions, max(overflowed).needed_bytes, is_exact=False)


class _Lineage(NamedTuple):
    """Computes a value from those of its `parents` or, with no parents, from the task's input."""

    key: int
    function: Callable[..., Any]
    parents: Sequence[_Lineage]

    def value(self, inputs: TaskInput) -> Any:
        if self.key not in inputs.computed:
            arguments = [parent.value(inputs) for parent in self.parents] or [inputs]
            inputs.computed[self.key] = self.function(*arguments)
        return inputs.computed[self.key]


class _Reported(NamedTuple):
    value: Any


class Partitioned(Generic[T]):
    """One value for each partition, much as a Spark RDD is.

    `map`, `combine` and `together` describe work. It is done, from the shuffles on, by each stage that needs
    it: `run`, `shuffle`, `persist`, `collect` or `total`. In memory it is done once, when it is described.

    The functions are sent to tasks. So they must not change their arguments, or refer to a `Partitioned`,
    an engine or a `History`.
    """

    def __init__(
        self,
        engine: Engine,
        shuffles: Sequence[Shuffle],
        read: Callable[..., T],
        parents: Sequence[_Lineage] = (),
    ) -> None:
        """`read` gives a partition's value from its `TaskInput`."""
        self.engine, self._shuffles = engine, shuffles
        self._lineage = _Lineage(next(_NUMBERS), read, parents)
        self.partitions = shuffles[0].partitions if shuffles else 1
        if engine.in_memory:
            value = self._lineage.value(next(engine.stream(shuffles)))
            self._shuffles, self._lineage = (), _Lineage(self._lineage.key, lambda _: value, ())

    @staticmethod
    def of(value: U) -> Partitioned[U]:
        """Returns the value as the one partition of a job in memory."""
        return Partitioned(MemoryEngine(), (), lambda _: value)

    @staticmethod
    def together(every: Sequence[Partitioned[Any]], function: Callable[..., U]) -> Partitioned[U]:
        """Calls `function` with a value of each of these, which must have the same partitions."""
        shuffles = list(dict.fromkeys(shuffle for one in every for shuffle in one._shuffles))
        return Partitioned(every[0].engine, shuffles, function, [one._lineage for one in every])

    def map(self, function: Callable[[T], U]) -> Partitioned[U]:
        return Partitioned.together([self], function)

    def combine(self, other: Partitioned[U], function: Callable[[T, U], V]) -> Partitioned[V]:
        return Partitioned.together([self, other], function)

    def shuffle(self, task: Callable[[int, T], Emitted], partitions: int) -> Shuffle:
        """Runs `task` on each partition's number and value. Use it for values that were only read."""
        lineage = self._lineage
        return self.engine.step(
            self._shuffles, lambda inputs: task(inputs.number, lineage.value(inputs)), partitions
        )

    def run(self, task: Callable[[int, T], Emitted], partitions: int) -> Shuffle:
        """As `shuffle`, but raises `PartitionTooLarge` if computing a value outgrows a task's memory."""
        if self.engine.in_memory:
            return self.shuffle(task, partitions)
        lineage, limit_bytes = self._lineage, self.engine.sizing.limit_bytes

        def within_limit(inputs: TaskInput) -> Emitted:
            try:
                with budget(limit_bytes):
                    value = lineage.value(inputs)
            except OverBudget as over:
                return [Overflowed(over.needed_bytes)]
            inputs.computed.clear()
            return task(inputs.number, value)

        shuffle = self.engine.step(self._shuffles, within_limit, partitions)
        raise_if_overflowed(shuffle, self.partitions)
        return shuffle

    def persist(self: Partitioned[tuple[U, V]]) -> tuple[Partitioned[U], list[V]]:
        """Of pairs, stores the first value for later stages, and brings the second to the driver."""
        tag = new_tag()
        shuffle = self.run(lambda n, pair: [Piece(n, tag, pair[0]), _Reported(pair[1])], self.partitions)
        stored = Partitioned(self.engine, [shuffle], lambda inputs: inputs.pieces(tag)[0])
        return stored, [note.value for note in shuffle.notes(_Reported)]

    def collect(self) -> list[T]:
        """Brings the values, which must be small, to the driver."""
        return [note.value for note in self.run(lambda _, value: [_Reported(value)], 1).notes(_Reported)]

    def only(self) -> T:
        """Returns the value of a job in memory."""
        (value,) = self.collect()
        return value

    def total(self) -> T:
        """Adds up the values. Tasks add them in groups first, as the driver may have no room for them all."""
        tag, groups = new_tag(), -(-self.partitions // _MERGED_BY_A_TASK)
        if groups == 1:
            return add_up(self.collect())
        grouped = self.run(lambda n, value: [Piece(n // _MERGED_BY_A_TASK, tag, value)], groups)
        return Partitioned(self.engine, [grouped], lambda inputs: add_up(inputs.pieces(tag))).total()

    def data_frame(self: Partitioned[list[pa.Table]], schema: pa.Schema, order_by: str | None = None) -> Any:
        """Returns the tables as the engine's kind of DataFrame.

        The column `order_by` sorts it, and is dropped.
        """
        return self.engine.data_frame(self._shuffles, self._lineage.value, schema, order_by)
