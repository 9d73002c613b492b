"""The engine of a job that fits in memory. It has one partition, and hands values on without copying them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from skewless.offline.engines.interface import Emitted, Engine, Item, Piece, Shuffle, TaskInput
from skewless.offline.engines.sizing import NO_LIMIT


class _MemoryShuffle(Shuffle):
    partitions = 1

    def __init__(self, tasks: Iterable[Emitted]) -> None:
        self.values: dict[str, list[Any]] = defaultdict(list)
        self._notes: list[object] = []
        for output in chain.from_iterable(tasks):
            if isinstance(output, Piece):
                self.values[output.tag].append(output.value)
            else:
                self._notes.append(output)

    @property
    def all_notes(self) -> Sequence[object]:
        return self._notes


class MemoryEngine(Engine):
    in_memory = True

    def __init__(self) -> None:
        super().__init__(NO_LIMIT)

    def each(self, items: Sequence[Item], task: Callable[[int, Item], Emitted], partitions: int) -> Shuffle:
        return _MemoryShuffle(task(number, item) for number, item in enumerate(items))

    def step(
        self, shuffles: Sequence[Shuffle], task: Callable[[TaskInput], Emitted], partitions: int
    ) -> Shuffle:
        return _MemoryShuffle(map(task, self.stream(shuffles)))

    def stream(self, shuffles: Sequence[Shuffle]) -> Iterator[TaskInput]:
        held = [shuffle.values for shuffle in shuffles if isinstance(shuffle, _MemoryShuffle)]
        yield TaskInput(
            0, dict.fromkeys(chain(*held)), lambda tag: chain(*(one.get(tag, ()) for one in held))
        )
