"""All that a job asks of Spark or of the disk: run tasks, and bring the tables that they emit together."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import pyarrow as pa

from skewless.offline.engines.sizing import Sizing
from skewless.pipelines.intake import RawBatch

Item = TypeVar("Item")
Note = TypeVar("Note")

WORK_PER_BYTE_READ = 2
"""What each byte that a task reads from a shuffle counts for against the task's limit."""


class Piece(NamedTuple):
    """Rows on their way to a part of a shuffle. `tag` tells apart the kinds of row that meet there."""

    part: int
    tag: str
    table: pa.Table


Emitted = Iterable[object]
"""What a task yields: pieces, and any other object as a note to the driver. Notes must be small."""


def encode(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def decode(blob: bytes) -> pa.Table:
    return pa.ipc.open_stream(blob).read_all()


class Part(NamedTuple):
    """What some shuffles hold for one part. `blobs` gives the encoded tables of a tag."""

    number: int
    tags: Collection[str]
    blobs: Callable[[str], Iterable[bytes]]

    def tables(self, tag: str) -> list[pa.Table]:
        return [decode(blob) for blob in self.blobs(tag)] if tag in self.tags else []

    def table(self, tag: str) -> pa.Table | None:
        tables = self.tables(tag)
        return pa.concat_tables(tables, promote_options="permissive") if tables else None


class Shuffle(ABC):
    """The output of a step. It can be read any number of times, and is freed with this object."""

    parts: int

    @property
    @abstractmethod
    def all_notes(self) -> Sequence[object]:
        """In order of task. A step may run as late as this is asked for."""

    def bytes_in(self, tag: str) -> int:
        """The size of the tag's tables in the part that has the most, or 0 if the engine cannot tell."""
        return 0

    def notes(self, kind: type[Note]) -> list[Note]:
        return [note for note in self.all_notes if isinstance(note, kind)]


class SplitInput(Protocol):
    """Raw rows that tasks can read in splits.

    `rows` may be an estimate. A row that is wider than its types suggest counts as several.
    """

    rows: int

    def scan(self, task: Callable[[int, Iterator[RawBatch]], Emitted], parts: int) -> Shuffle:
        """Runs `task` on the number and the batches of each split."""


class Engine(ABC):
    """`task_bytes` is the memory that a task is sized for, and `limit_bytes` the most that it may reserve.

    A table of up to `broadcast_rows` goes to every task.
    """

    def __init__(
        self, task_bytes: int, limit_bytes: int = 0, least_parts: int = 1, broadcast_rows: int = 200_000
    ) -> None:
        self.task_bytes, self.least_parts, self.broadcast_rows = task_bytes, least_parts, broadcast_rows
        self.sizing = Sizing(task_bytes, limit_bytes, least_parts)

    def parts_for(self, work_bytes: float) -> int:
        return self.sizing.parts_for(work_bytes)

    @abstractmethod
    def each(self, items: Sequence[Item], task: Callable[[int, Item], Emitted], parts: int) -> Shuffle:
        """Runs `task` on each item and its number."""

    @abstractmethod
    def step(self, shuffles: Sequence[Shuffle], task: Callable[[Part], Emitted], parts: int) -> Shuffle:
        """Runs `task` on each part, empty or not, of shuffles that have the same number of them."""

    @abstractmethod
    def stream(self, shuffles: Sequence[Shuffle]) -> Iterator[Part]:
        """Brings the parts to this process, one at a time and in order."""

    def share(self, blob: bytes) -> Callable[[], bytes]:
        """What any task may call to get `blob`."""
        return lambda: blob

    def frame(self, given: object, wanted: Any) -> NativeTable | None:
        """`given` as an input, if it is a table that only this engine can read."""
        return None


class NativeTable(SplitInput, Protocol):
    def collected(self) -> Any:
        """All of its rows, as an Arrow table in this process."""
