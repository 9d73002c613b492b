"""The engine of one machine: tasks run one after another, and shuffles are files in a temporary folder."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import pyarrow as pa

from skewless.errors import InputError
from skewless.offline.scale.engine import Emitted, Engine, Item, Part, Piece, Shuffle, encode


class _Spilled(Shuffle):
    """One file for each part, and the offset and size of each tag's blobs in it."""

    def __init__(self, folder: Path, tasks: Iterable[Emitted], parts: int) -> None:
        self.parts = parts
        self.index: list[dict[str, list[tuple[int, int]]]] = [{} for _ in range(parts)]
        self._folder = Path(tempfile.mkdtemp(dir=folder))
        self._notes: list[object] = []
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        for emitted in tasks:
            for output in emitted:
                if isinstance(output, Piece):
                    self._append(output)
                else:
                    self._notes.append(output)
            pa.default_memory_pool().release_unused()

    @property
    def all_notes(self) -> Sequence[object]:
        return self._notes

    def blobs(self, part: int, tag: str) -> Iterator[bytes]:
        if tag in self.index[part]:
            with open(self._folder / str(part), "rb") as file:
                for offset, size in self.index[part][tag]:
                    file.seek(offset)
                    yield file.read(size)

    def _append(self, piece: Piece) -> None:
        try:
            with open(self._folder / str(piece.part), "ab") as file:
                extent = file.tell(), file.write(encode(piece.table))
        except OSError as error:
            raise InputError(
                f"cannot spill to {self._folder.parent}: {error.strerror}; set TMPDIR to a roomier folder"
            ) from None
        self.index[piece.part].setdefault(piece.tag, []).append(extent)


class SpillEngine(Engine):
    """Writes under `folder`, which the caller removes."""

    def __init__(self, folder: Path, task_bytes: int, **limits: int) -> None:
        super().__init__(task_bytes, **limits)
        self._folder = folder

    def each(self, items: Sequence[Item], task: Callable[[int, Item], Emitted], parts: int) -> Shuffle:
        return _Spilled(self._folder, (task(number, item) for number, item in enumerate(items)), parts)

    def step(self, shuffles: Sequence[Shuffle], task: Callable[[Part], Emitted], parts: int) -> Shuffle:
        return _Spilled(self._folder, map(task, self.stream(shuffles)), parts)

    def stream(self, shuffles: Sequence[Shuffle]) -> Iterator[Part]:
        spilled = [shuffle for shuffle in shuffles if isinstance(shuffle, _Spilled)]
        for part in range(spilled[0].parts):
            tags = dict.fromkeys(tag for shuffle in spilled for tag in shuffle.index[part])
            yield Part(part, tags, partial(_blobs, spilled, part))


def _blobs(shuffles: Sequence[_Spilled], part: int, tag: str) -> Iterable[bytes]:
    return chain.from_iterable(shuffle.blobs(part, tag) for shuffle in shuffles)
