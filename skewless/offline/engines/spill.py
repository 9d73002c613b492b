"""The engine of one machine: tasks run one after another, and shuffles are files in a temporary folder."""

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

import pyarrow as pa

from skewless.errors import InputError
from skewless.offline.engines.interface import (
    WORK_PER_BYTE_READ,
    Emitted,
    Engine,
    Item,
    Part,
    Piece,
    Shuffle,
    encode,
)

_NONE = array("q")


def release_freed_memory() -> None:
    """Arrow's allocator and the C library's each keep freed pages that the other cannot use."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()


class _Spilled(Shuffle):
    """One file for each part, and the offset and size of each tag's blobs in it."""

    def __init__(self, folder: Path, tasks: Iterable[Emitted], parts: int) -> None:
        self.parts = parts
        self.index: list[dict[str, array[int]]] = [{} for _ in range(parts)]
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
        return max(self.size(part, tag) for part in range(self.parts))

    def size(self, part: int, tag: str) -> int:
        return sum(self.index[part].get(tag, _NONE)[1::2])

    def blobs(self, part: int, tag: str) -> Iterator[bytes]:
        if tag in self.index[part]:
            with open(self._folder / str(part), "rb") as file:
                extents = self.index[part][tag]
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
            with open(self._folder / str(piece.part), "ab") as file:
                extent = file.tell(), file.write(encode(piece.table))
        except OSError as error:
            raise InputError(
                f"cannot spill to {self._folder.parent}: {error.strerror}; set TMPDIR to a roomier folder"
            ) from None
        self.index[piece.part].setdefault(piece.tag, array("q")).extend(extent)


class SpillEngine(Engine):
    """Writes under `folder`, which the caller removes."""

    def __init__(self, folder: Path, task_bytes: int, **limits: int) -> None:
        super().__init__(task_bytes, **limits)
        self._folder = folder

    def each(self, items: Sequence[Item], task: Callable[[int, Item], Emitted], parts: int) -> Shuffle:
        return _Spilled(self._folder, (task(number, item) for number, item in enumerate(items)), parts)

    def step(self, shuffles: Sequence[Shuffle], task: Callable[[Part], Emitted], parts: int) -> Shuffle:
        return _Spilled(self._folder, map(task, self._parts(shuffles)), parts)

    def stream(self, shuffles: Sequence[Shuffle]) -> Iterator[Part]:
        for part in self._parts(shuffles):
            yield part
            release_freed_memory()

    def _parts(self, shuffles: Sequence[Shuffle]) -> Iterator[Part]:
        spilled = [shuffle for shuffle in shuffles if isinstance(shuffle, _Spilled)]
        for part in range(spilled[0].parts):
            tags = dict.fromkeys(tag for shuffle in spilled for tag in shuffle.index[part])
            yield Part(part, tags, partial(self._blobs, spilled, part, set()))

    def _blobs(self, shuffles: Sequence[_Spilled], part: int, read: set[str], tag: str) -> Iterable[bytes]:
        """Checks first that the task has room for this tag beside those that it has `read`."""
        read.add(tag)

        def work_bytes(part: int) -> int:
            return WORK_PER_BYTE_READ * sum(shuffle.size(part, one) for shuffle in shuffles for one in read)

        if work_bytes(part) > self.sizing.limit_bytes:
            parts = shuffles[0].parts
            self.sizing.check(parts, max(map(work_bytes, range(parts))))
        return chain.from_iterable(shuffle.blobs(part, tag) for shuffle in shuffles)
