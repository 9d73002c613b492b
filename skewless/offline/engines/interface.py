"""All that a job asks of an engine: run tasks, and bring together the rows that they send to a partition."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any, NamedTuple, Protocol, TypeVar

import pyarrow as pa

from skewless.offline.engines.batches import concat_rows, take_rows
from skewless.offline.engines.sizing import Sizing
from skewless.offline.engines.time_ranges import Span
from skewless.offline.io.listing import DataFile, distinct_files
from skewless.pipelines.columns import from_arrow, is_sorted, stable_order
from skewless.pipelines.intake import RawBatch, roots_of
from skewless.pipelines.specs import Source

Item = TypeVar("Item")
Note = TypeVar("Note")


class Piece(NamedTuple):
    """A value on its way to a partition. `tag` tells apart the kinds of value that meet there."""

    partition: int
    tag: str
    value: Any


Emitted = Iterable[object]
"""What a task yields: pieces, and any other object as a note to the driver. Notes must be small."""


@dataclass
class TaskInput:
    """What some shuffles hold for one partition. `computed` keeps what the task has derived from that."""

    number: int
    tags: Collection[str]
    read: Callable[[str], Iterable[Any]]
    computed: dict[int, Any] = field(default_factory=dict)

    def pieces(self, tag: str) -> list[Any]:
        """Returns the values that were sent with this tag, in the order of the tasks that sent them."""
        return list(self.read(tag)) if tag in self.tags else []

    def rows(self, tag: str, default: Any = None) -> Any:
        """Returns the batches that were sent with this tag as one batch, or `default` if there are none."""
        pieces = self.pieces(tag)
        return concat_rows(pieces) if pieces else default


class Shuffle(ABC):
    """The output of a stage. It can be read any number of times, and is freed with this object."""

    partitions: int

    @property
    @abstractmethod
    def all_notes(self) -> Sequence[object]:
        """The notes, in order of task. A stage may run as late as these are asked for."""

    def notes(self, kind: type[Note]) -> list[Note]:
        return [note for note in self.all_notes if isinstance(note, kind)]

    def bytes_in(self, tag: str) -> int:
        """Returns the size of the tag's pieces in the fullest partition, or 0 if the engine cannot tell."""
        return 0


@dataclass(frozen=True)
class ScanSpec:
    """Says what a job needs of an input: the columns that `paths` lead into, or `everything`.

    `row_bytes` estimates the working memory of a row. Rows of `leaf` outside `span` may be skipped.
    `choose_files` picks from the listed files those to read, in groups that have much the same rows.
    """

    paths: Collection[str]
    row_bytes: int
    everything: bool = False
    leaf: Source | None = None
    span: Span = field(default_factory=Span)
    choose_files: Callable[[Sequence[DataFile]], list[list[DataFile]]] | None = None

    def file_groups(self, paths: Iterable[str]) -> list[list[DataFile]]:
        """Lists the files to read. They are one group, unless `choose_files` says otherwise."""
        files = distinct_files(paths)
        return self.choose_files(files) if self.choose_files else [files]

    @property
    def roots(self) -> Collection[str] | None:
        """The file's own columns that are read, or None for all."""
        return None if self.everything else {root for path in self.paths for root in roots_of(path)}

    @property
    def time_column(self) -> str | None:
        """The raw column that alone decides whether a row is in the span, if there is one."""
        leaf = self.leaf
        if leaf is None or leaf.time is None or self.span == Span() or leaf.time.format:
            return None
        name = leaf.time.column
        declared = leaf.columns.get(name)
        return name if declared is None else None if declared.expr else declared.path or name


@dataclass(frozen=True)
class Split:
    """What one task reads. `read` may run in another process, and `batches` is about how many it gives.

    A split that is `on_driver` can be read only by the job's own process, which hands its batches to tasks.
    """

    work_bytes: int
    read: Callable[[], Iterator[RawBatch]]
    batches: int = 1
    on_driver: bool = False


class SplitInput(Protocol):
    """Raw rows that tasks can read in splits.

    `rows` may be an estimate. A row that is wider than its types suggest counts as several. After a
    scan, `skips_rows` says whether rows outside the spec's span may have been skipped.
    """

    rows: int
    skips_rows: bool

    def scan(self, task: Callable[[int, Iterator[RawBatch]], Emitted], partitions: int) -> Shuffle:
        """Runs `task` on the number and the batches of each split."""


class NativeTable(SplitInput, Protocol):
    """A table that only one engine can read, such as a Spark DataFrame."""

    def collected(self) -> pa.Table:
        """Brings all of its rows to the driver."""


class Engine(ABC):
    """Runs stages.

    `task_bytes` is the memory that a task is sized for, and `limit_bytes` the most it may use.

    A table of fewer than `broadcast_rows` goes whole to every task, and is not shuffled.
    """

    in_memory = False
    """Whether the job has one partition, whose values stay in this process as they are."""

    def __init__(
        self, task_bytes: int, limit_bytes: int = 0, least_partitions: int = 1, broadcast_rows: int = 200_000
    ) -> None:
        self.task_bytes, self.broadcast_rows = task_bytes, broadcast_rows
        self.sizing = Sizing(task_bytes, limit_bytes, least_partitions)

    def partitions_for(self, work_bytes: float) -> int:
        return self.sizing.partitions_for(work_bytes)

    @abstractmethod
    def each(self, items: Sequence[Item], task: Callable[[int, Item], Emitted], partitions: int) -> Shuffle:
        """Runs `task` on each item and its number. The tasks send their pieces to so many `partitions`."""

    @abstractmethod
    def step(
        self, shuffles: Sequence[Shuffle], task: Callable[[TaskInput], Emitted], partitions: int
    ) -> Shuffle:
        """Runs `task` on each partition, empty or not, of shuffles that have the same number of them."""

    @abstractmethod
    def stream(self, shuffles: Sequence[Shuffle]) -> Iterator[TaskInput]:
        """Brings the partitions to the driver, one at a time and in order."""

    def each_streamed(
        self, items: Iterable[Item], task: Callable[[int, Item], Emitted], partitions: int
    ) -> Shuffle:
        """As `each`, for items that only the driver can make, and that do not fit in its memory together."""
        return self.each([items], lambda _, made: chain.from_iterable(map(task, count(), made)), partitions)

    def broadcast(self, value: Item) -> Callable[[], Item]:
        """Returns a function that any task may call to get `value`."""
        return lambda: value

    def native_table(self, given: object, spec: ScanSpec) -> NativeTable | None:
        """Returns `given` as an input, if it is a table that only this engine can read."""
        return None

    def data_frame(
        self,
        shuffles: Sequence[Shuffle],
        tables_of: Callable[[TaskInput], list[pa.Table]],
        schema: pa.Schema,
        order_by: str | None,
    ) -> Any:
        """Returns the tables of all partitions as the engine's kind of DataFrame: pandas, except on Spark."""
        import pandas as pd

        tables = (table for inputs in self.stream(shuffles) for table in tables_of(inputs))
        whole = concat_rows([schema.empty_table(), *tables])
        if order_by is not None:
            places, whole = from_arrow(whole[order_by]).values, whole.drop_columns(order_by)
            whole = whole if is_sorted(places) else take_rows(whole, stable_order(places))
        # pandas would turn ints with nulls into floats.
        return whole.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}.get)
