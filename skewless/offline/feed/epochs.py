"""Reads one worker's share of an epoch: a window at a time, ahead of the trainer."""

import contextlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

import numpy as np

from skewless.offline.feed.batch import Batcher, Block
from skewless.offline.feed.sample_files import Piece
from skewless.offline.feed.shards import Part, Settings, Window, windows
from skewless.pipelines.kernel import Ints
from skewless.pipelines.threads import each

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Epoch:
    """`empty` is a block of no samples, and `prefetch` how many windows are read ahead."""

    number: int
    pieces: Sequence[Piece]
    settings: Settings
    batcher: Batcher
    empty: Block
    prefetch: int

    def blocks(self, bounds: Ints, done: int) -> Generator[Block, None, None]:
        """A block for each batch but the first `done`. A window that only those need is not read."""
        if done >= len(bounds) - 1:
            return
        sizes = [piece.samples for piece in self.pieces]
        every = windows(sizes, self.settings, self.number, int(bounds[0]), int(bounds[-1]))
        needed = (window for window in every if window.stop > bounds[done])
        with contextlib.closing(_ahead(self._load, needed, self.prefetch)) as loaded:
            window, block, order = Window(0, 0, []), self.empty, np.arange(0)
            for start, stop in pairwise(bounds[done:].tolist()):
                taken = []
                while start < stop:
                    if start >= window.stop:
                        window, block, order = next(loaded)
                    taken.append(block.take(order[start - window.start : stop - window.start]))
                    start += taken[-1].length
                yield Block.concat(taken or [self.empty])

    def _load(self, window: Window) -> tuple[Window, Block, Ints]:
        samples = window.stop - window.start
        block = Block.concat(each(self._read, window.parts, samples))
        return window, block, self.settings.order(samples, self.number, window.start, window.stop)

    def _read(self, part: Part) -> Block:
        piece = self.pieces[part.piece]
        columns = piece.read(self.batcher.names)
        if part.stop - part.start < piece.samples:
            # Shards that share a piece deal it out at random, or each would get one stretch of time.
            rows = self.settings.order(piece.samples, self.number, part.piece)[part.start : part.stop]
            columns = {name: column.take(rows) for name, column in columns.items()}
        return self.batcher.block(columns)


def _ahead(
    work: Callable[[Item], Result], items: Iterable[Item], depth: int
) -> Generator[Result, None, None]:
    """The results in order, with up to `depth` more on their way."""
    pool = ThreadPoolExecutor(1, "skewless-feed")
    coming: deque[Future[Result]] = deque()
    try:
        for item in items:
            coming.append(pool.submit(work, item))
            if len(coming) > depth:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
