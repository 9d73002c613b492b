"""The engine of a cluster: a step is a Spark stage, and its pieces go through Spark's shuffle as Arrow bytes.

Spark sees no row and no type, so its zone and its arithmetic cannot touch a result. Notes go to one more
partition of the same shuffle, so they are counted once however often a task is retried.
"""

import functools
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import itemgetter
from typing import Any

from skewless import errors
from skewless.offline.scale.engine import Emitted, Engine, Frame, Item, Part, Piece, Shuffle, encode
from skewless.offline.scale.inputs import Wanted
from skewless.offline.scale.spark_frames import SparkFrame, data_frame

Record = tuple[int, tuple[tuple[int, int], str, Any]]
"""A part; then the task and the place in it, which fix the order; a tag; and a blob or a note."""

_ERROR_MARK = "Skewless stops the job: "
_TASKS_PER_CORE = 4


class SparkShuffle(Shuffle):
    def __init__(self, records: Any, parts: int) -> None:
        self.parts = parts
        self.rdd = records.partitionBy(parts + 1, int)

    @functools.cached_property
    def all_notes(self) -> Sequence[object]:
        return [note for _, _, note in _in_order(_fetch(self.rdd, self.parts))]


class SparkEngine(Engine):
    def __init__(self, session: Any, task_bytes: int, **limits: int) -> None:
        if not hasattr(type(session), "sparkContext") or "connect" in type(session).__module__:
            raise errors.InputError("this needs a classic SparkSession; Spark Connect cannot run it")
        self.session, self._context = session, session.sparkContext
        super().__init__(task_bytes, **{"least_parts": self._context.defaultParallelism, **limits})

    def each(self, items: Sequence[Item], task: Callable[[int, Item], Emitted], parts: int) -> Shuffle:
        tasks = max(min(len(items), max(parts, self.least_parts) * _TASKS_PER_CORE), 1)
        numbered = self._context.parallelize(list(enumerate(items)), tasks)
        return SparkShuffle(
            numbered.flatMap(lambda pair: _records(lambda: task(*pair), pair[0], parts)), parts
        )

    def step(self, shuffles: Sequence[Shuffle], task: Callable[[Part], Emitted], parts: int) -> Shuffle:
        notes_at = shuffles[0].parts

        def run(number: int, records: Iterable[Record]) -> Iterable[Record]:
            part = _part(number, records)
            return () if number == notes_at else _records(lambda: task(part), number, parts)

        return SparkShuffle(_together(shuffles).mapPartitionsWithIndex(run), parts)

    def stream(self, shuffles: Sequence[Shuffle]) -> Iterator[Part]:
        rdd = _together(shuffles)
        return (_part(number, _fetch(rdd, number)) for number in range(shuffles[0].parts))

    def share(self, blob: bytes) -> Callable[[], bytes]:
        broadcast = self._context.broadcast(blob)
        return lambda: broadcast.value

    def frame(self, given: object, wanted: Wanted) -> Frame | None:
        frame = data_frame(self.session, given)
        return None if frame is None else SparkFrame(frame, wanted, self, _scanned)


def blobs_of(shuffles: Sequence[Shuffle], tag: str) -> Any:
    """An RDD of rows of one blob each."""
    return _together(shuffles).flatMap(lambda record: [record[1][2:]] if record[1][1] == tag else [])


def _together(shuffles: Sequence[Shuffle]) -> Any:
    """Spark unites RDDs that have one partitioner partition by partition."""
    rdds = [shuffle.rdd for shuffle in shuffles if isinstance(shuffle, SparkShuffle)]
    return functools.reduce(lambda first, second: first.union(second), rdds)


def _scanned(rdd: Any, task: Callable[[int, Iterator[Any]], Emitted], parts: int) -> Shuffle:
    def run(number: int, items: Iterator[Any]) -> Iterator[Record]:
        return _records(lambda: task(number, items), number, parts)

    return SparkShuffle(rdd.mapPartitionsWithIndex(run), parts)


def _records(task: Callable[[], Emitted], number: int, parts: int) -> Iterator[Record]:
    try:
        for place, output in enumerate(task()):
            if isinstance(output, Piece):
                yield output.part, ((number, place), output.tag, encode(output.table))
            else:
                yield parts, ((number, place), "", output)
    except errors.SkewlessError as error:
        # Only the text of an exception crosses the JVM.
        raise RuntimeError(_ERROR_MARK + json.dumps([type(error).__name__, str(error)])) from None


def _in_order(records: Iterable[Record]) -> list[tuple[tuple[int, int], str, Any]]:
    return sorted((content for _, content in records), key=itemgetter(0))


def _part(number: int, records: Iterable[Record]) -> Part:
    blobs = defaultdict(list)
    for _, tag, blob in _in_order(records):
        blobs[tag].append(blob)
    return Part(number, blobs, blobs.__getitem__)


def _fetch(rdd: Any, partition: int) -> list[Record]:
    with _with_our_errors():
        return rdd.context.runJob(rdd, iter, [partition])


@contextmanager
def _with_our_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if found := re.search(re.escape(_ERROR_MARK) + r"(\[.*\])", str(error)):
            name, message = json.loads(found[1])
            raise getattr(errors, name, errors.SkewlessError)(message) from None
        raise
