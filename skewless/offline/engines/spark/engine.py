"""The engine of a cluster: a step is a Spark stage, and its pieces go through Spark's shuffle as bytes.

Spark sees no row and no type, so its zone and its arithmetic cannot touch a result. Notes go to one more
partition of the same shuffle, so they are counted once however often a task is retried.
"""

import functools
import gc
import itertools
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa

from skewless.errors import InputError
from skewless.offline.engines.batches import decode, encode
from skewless.offline.engines.interface import (
    Emitted,
    Engine,
    Item,
    NativeTable,
    Piece,
    ScanSpec,
    Shuffle,
    TaskInput,
)
from skewless.offline.engines.spark.data_frames import SparkFrame, frame_of_tables, open_frame
from skewless.offline.engines.spark.errors import errors_as_text, errors_explained

Content = tuple[tuple[int, int, int], int, str, Any]
"""Holds the step, task and place in it, which fix the order; an offset; a tag; and a note or a chunk."""
Record = tuple[int, Content]

_STEPS = itertools.count()
_TASKS_PER_CORE = 4
_CHUNK_BYTES = 256 << 10
"""PySpark holds up to a thousand records before it looks at its memory, and cannot send 2 GiB at once."""


class SparkShuffle(Shuffle):
    def __init__(self, records: Any, partitions: int) -> None:
        self.partitions = partitions
        self.rdd = records.partitionBy(partitions + 1, int)

    @functools.cached_property
    def all_notes(self) -> Sequence[object]:
        return [note for *_, note in _in_order(_fetch(self.rdd, self.partitions))]


class SparkEngine(Engine):
    def __init__(self, session: Any, task_bytes: int, **limits: int) -> None:
        if not hasattr(type(session), "sparkContext") or "connect" in type(session).__module__:
            raise InputError("this needs a classic SparkSession; Spark Connect cannot run it")
        self.session, self._context = session, session.sparkContext
        super().__init__(task_bytes, **{"least_partitions": self._context.defaultParallelism, **limits})

    def each(self, items: Sequence[Item], task: Callable[[int, Item], Emitted], partitions: int) -> Shuffle:
        tasks = max(min(len(items), max(partitions, self.sizing.least_partitions) * _TASKS_PER_CORE), 1)
        numbered = self._context.parallelize(list(enumerate(items)), tasks)
        sender = _SparkSender(next(_STEPS), partitions)
        return SparkShuffle(numbered.flatMap(lambda pair: sender.records(pair[0], task, *pair)), partitions)

    def each_streamed(
        self, items: Iterable[Item], task: Callable[[int, Item], Emitted], partitions: int
    ) -> Shuffle:
        """Each item is a broadcast, which Spark may keep on disk, and sends only to the task that uses it."""
        sender = _SparkSender(next(_STEPS), partitions)

        def one_task(number: int, get: Callable[[], Item]) -> Any:
            return self._context.parallelize([number], 1).flatMap(lambda n: sender.records(n, task, n, get()))

        tasks = [one_task(number, self.broadcast(item)) for number, item in enumerate(items)]
        return SparkShuffle(self._context.union(tasks), partitions)

    def step(
        self, shuffles: Sequence[Shuffle], task: Callable[[TaskInput], Emitted], partitions: int
    ) -> Shuffle:
        sender = _SparkSender(next(_STEPS), partitions)
        return SparkShuffle(
            _mapped_partitions(shuffles, lambda partition: sender.records(partition.number, task, partition)),
            partitions,
        )

    def stream(self, shuffles: Sequence[Shuffle]) -> Iterator[TaskInput]:
        rdd = _together(shuffles)
        return (_task_input(number, _fetch(rdd, number)) for number in range(shuffles[0].partitions))

    def broadcast(self, value: Item) -> Callable[[], Item]:
        shared = self._context.broadcast(encode(value))
        return lambda: decode(shared.value)

    def native_table(self, given: object, spec: ScanSpec) -> NativeTable | None:
        frame = open_frame(self.session, given)
        return None if frame is None else SparkFrame(frame, spec, self, _scanned)

    def data_frame(
        self,
        shuffles: Sequence[Shuffle],
        tables_of: Callable[[TaskInput], list[pa.Table]],
        schema: pa.Schema,
        order_by: str | None,
    ) -> Any:
        frame = frame_of_tables(self.session, _mapped_partitions(shuffles, tables_of), schema)
        return frame if order_by is None else frame.orderBy(order_by).drop(order_by)


def _mapped_partitions(shuffles: Sequence[Shuffle], rows_of: Callable[[TaskInput], Iterable[object]]) -> Any:
    """Returns an RDD of what `rows_of` gives for each partition."""
    notes_at = shuffles[0].partitions
    return _together(shuffles).mapPartitionsWithIndex(
        lambda number, records: _unless_notes(rows_of, number, notes_at, records)
    )


def _unless_notes(
    rows_of: Callable[[TaskInput], Iterable[object]], number: int, notes_at: int, records: Iterable[Record]
) -> Iterable[object]:
    every = list(records)  # Spark does not use a worker again that has left records unread.
    return () if number == notes_at else rows_of(_task_input(number, every))


def _together(shuffles: Sequence[Shuffle]) -> Any:
    """Spark unites RDDs that have one partitioner partition by partition."""
    rdds = [shuffle.rdd for shuffle in shuffles if isinstance(shuffle, SparkShuffle)]
    return functools.reduce(lambda first, second: first.union(second), rdds)


def _scanned(rdd: Any, task: Callable[[int, Iterator[Any]], Emitted], partitions: int) -> Shuffle:
    sender = _SparkSender(next(_STEPS), partitions)
    return SparkShuffle(
        rdd.mapPartitionsWithIndex(lambda n, items: sender.records(n, task, n, items)), partitions
    )


class _SparkSender(NamedTuple):
    step: int
    partitions: int

    def records(self, number: int, task: Callable[..., Emitted], *arguments: object) -> Iterator[Record]:
        with errors_as_text():
            for place, output in enumerate(task(*arguments)):
                origin = self.step, number, place
                if isinstance(output, Piece):
                    blob = encode(output.value)
                    for at in range(0, len(blob), _CHUNK_BYTES):
                        yield output.partition, (origin, at, output.tag, blob[at : at + _CHUNK_BYTES])
                else:
                    yield self.partitions, (origin, 0, "", output)
        _spare_the_collector(len(sys.modules))


@functools.cache
def _spare_the_collector(modules: int) -> None:
    """Spark collects garbage after every task. Going through Numba's objects would outlast a small task.

    The count of `modules` makes this run again only after a task has imported more.
    """
    gc.collect()
    gc.freeze()


def _task_input(number: int, records: Iterable[Record]) -> TaskInput:
    chunks = defaultdict(list)
    for _, of_blob in itertools.groupby(_in_order(records), itemgetter(0)):
        *_, tags, found = zip(*of_blob, strict=True)
        chunks[tags[0]].append(found)
    return TaskInput(number, chunks, lambda tag: (decode(b"".join(blob)) for blob in chunks[tag]))


def _in_order(records: Iterable[Record]) -> list[Content]:
    return sorted((content for _, content in records), key=itemgetter(0, 1))


def _fetch(rdd: Any, partition: int) -> list[Record]:
    with errors_explained():
        return rdd.context.runJob(rdd, iter, [partition])
