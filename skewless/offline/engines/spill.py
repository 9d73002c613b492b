"""The engine for data larger than memory. Tasks run one after another, and shuffles are temporary files."""

from __future__ import annotations

import gc
import shutil
import tempfile
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from skewless.errors import InputError
from skewless.offline.engines.batches import decode, encode
from skewless.offline.engines.interface import (
    Emitted,
    Engine,
    Item,
    Piece,
    Shuffle,
    TaskInput,
)
from skewless.offline.engines.sizing import WORK_PER_BYTE_READ

_NONE = array("q")


def release_freed_memory() -> None:
    """Returns freed pages to the system, as Arrow's allocator and the C library's cannot use each other's."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()


class _SpilledShuffle(Shuffle):
    """Keeps one file for each partition, and the offset and size of each tag's blobs in it."""

    def __init__(self, folder: Path, tasks: Iterable[Emitted], partitions: int) -> None:
        self.partitions = partitions
        self.index: list[dict[str, array[int]]] = [{} for _ in range(partitions)]
        self._folder = Path(tempfile.mkdtemp(dir=folder))
        self._notes: list[object] = []
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        gc.freeze()  # Going through all of Numba's objects after each task would outlast a small one.
        try:
            for emitted in tasks:
                self._take(emitted)
                del emitted
                gc.collect()  # Columns that are held in cycles are too few objects to start a collection.
                release_freed_memory()
        finally:
            gc.unfreeze()

    @property
    def all_notes(self) -> Sequence[object]:
        return self._notes

    def bytes_in(self, tag: str) -> int:
        return max(self.size(partition, tag) for partition in range(self.partitions))

    def size(self, partition: int, tag: str) -> int:
        return sum(self.index[partition].get(tag, _NONE)[1::2])

    def blobs(self, partition: int, tag: str) -> Iterator[bytes]:
        if tag in self.index[partition]:
            with open(self._folder / str(partition), "rb") as file:
                extents = self.index[partition][tag]
                for offset, size in zip(extents[::2], extents[1::2], strict=True):
                    file.seek(offset)
                    yield file.read(size)

    def _take(self, emitted: Emitted) -> None:
        for output in emitted:
            if isinstance(output, Piece):
                self._append(output)
            else:
                self._notes.append(output)

    def _append(self, piece: Piece) -> None:
        try:
            with open(self._folder / str(piece.partition), "ab") as file:
                extent = file.tell(), file.write(encode(piece.value))
        except OSError as error:
            raise InputError(
                f"cannot spill to {self._folder.parent}: {error.strerror}; set TMPDIR to a roomier folder"
            ) from None
        self.index[piece.partition].setdefault(piece.tag, array("q")).extend(extent)


class SpillEngine(Engine):
    """Writes under `folder`, which the caller removes."""

    def __init__(self, folder: Path, task_bytes: int, **limits: int) -> None:
        super().__init__(task_bytes, **limits)
        self._folder = folder

    def each(self, items: Sequence[Item], task: Callable[[int, Item], Emitted], partitions: int) -> Shuffle:
        return _SpilledShuffle(
            self._folder, (task(number, item) for number, item in enumerate(items)), partitions
        )

    def step(
        self, shuffles: Sequence[Shuffle], task: Callable[[TaskInput], Emitted], partitions: int
    ) -> Shuffle:
        return _SpilledShuffle(self._folder, map(task, self._partitions(shuffles)), partitions)

    def stream(self, shuffles: Sequence[Shuffle]) -> Iterator[TaskInput]:
        for partition in self._partitions(shuffles):
            yield partition
            release_freed_memory()

    def _partitions(self, shuffles: Sequence[Shuffle]) -> Iterator[TaskInput]:
        spilled = [shuffle for shuffle in shuffles if isinstance(shuffle, _SpilledShuffle)]
        for partition in range(spilled[0].partitions):
            tags = dict.fromkeys(tag for shuffle in spilled for tag in shuffle.index[partition])
            yield TaskInput(partition, tags, partial(self._read, spilled, partition, set()))

    def _read(
        self, shuffles: Sequence[_SpilledShuffle], partition: int, read: set[str], tag: str
    ) -> Iterable[Any]:
        """Checks first that the task has room for this tag beside those that it has `read`."""
        read.add(tag)

        def work_bytes(partition: int) -> int:
            return WORK_PER_BYTE_READ * sum(
                shuffle.size(partition, one) for shuffle in shuffles for one in read
            )

        if work_bytes(partition) > self.sizing.limit_bytes:
            partitions = shuffles[0].partitions
            self.sizing.check(partitions, max(map(work_bytes, range(partitions))))
        return map(decode, chain.from_iterable(shuffle.blobs(partition, tag) for shuffle in shuffles))
