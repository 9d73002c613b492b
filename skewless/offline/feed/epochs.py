"""Reads one worker's share of an epoch: a window at a time, ahead of the trainer."""

import contextlib
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from skewless.offline.feed.batch import Batcher
from skewless.offline.feed.blocks import Block, gather
from skewless.offline.feed.sample_files import RowGroupSamples
from skewless.offline.feed.shards import EpochSettings, SampleRange, ShuffleWindow, windows
from skewless.pipelines.jit import Ints
from skewless.pipelines.resources import thread_count

Item = TypeVar("Item")

_RUN_ROWS = 16_384


@dataclass(frozen=True)
class Epoch:
    """`empty` is a block of no samples, and `prefetch` how many windows are read ahead."""

    number: int
    pieces: Sequence[RowGroupSamples]
    settings: EpochSettings
    batcher: Batcher
    empty: Block
    prefetch: int

    def blocks(self, bounds: Ints, done: int) -> Generator[Block, None, None]:
        """A block for each batch but the first `done`. A window that only those need is not read."""
        if done >= len(bounds) - 1:
            return
        with contextlib.closing(self._runs(int(bounds[0]), int(bounds[done]), int(bounds[-1]))) as runs:
            run, used = self.empty, 0
            for missing in np.diff(bounds[done:]).tolist():
                taken = []
                while missing:
                    if used == run.length:
                        run, used = next(runs), 0
                    taken.append(run.slice(used, min(used + missing, run.length)))
                    used, missing = used + taken[-1].length, missing - taken[-1].length
                yield taken[0] if len(taken) == 1 else gather([self.empty, *taken])

    def _runs(self, start: int, first: int, stop: int) -> Generator[Block, None, None]:
        """The samples from `first` on, in their final order. A run is several batches, to spare calls."""
        every = windows([piece.samples for piece in self.pieces], self.settings, self.number, start, stop)
        needed = (window for window in every if window.stop > first)
        run_rows = max(_RUN_ROWS // self.settings.batch_size, 1) * self.settings.batch_size
        pool = ThreadPoolExecutor(thread_count(), "skewless-feed")
        try:
            for window, order, reads in _ahead((self._start(pool, one) for one in needed), self.prefetch):
                begin, blocks = max(first, window.start), list(reads)
                cuts = range(run_rows - (begin - first) % run_rows, window.stop - begin, run_rows)
                for rows in np.split(order.result()[begin - window.start :], cuts):
                    yield gather(blocks, rows)
                blocks.clear()  # Before the next read starts, so that it can use the same memory.
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _start(
        self, pool: Executor, window: ShuffleWindow
    ) -> tuple[ShuffleWindow, Future[Ints], Iterator[Block]]:
        """Has the pool draw the window's order and read its parts."""
        samples = window.stop - window.start
        order = pool.submit(self.settings.order, samples, self.number, window.start, window.stop)
        return window, order, pool.map(self._read, window.parts)

    def _read(self, part: SampleRange) -> Block:
        piece = self.pieces[part.piece]
        block = piece.block(self.batcher)
        if part.stop - part.start == piece.samples:
            return block
        # Shards that share a piece deal it out at random, or each would get one stretch of time.
        order = self.settings.order(piece.samples, self.number, part.piece)
        return gather([block], order[part.start : part.stop])


def _ahead(items: Iterable[Item], depth: int) -> Iterator[Item]:
    """The items in order, each once `depth` more have been drawn."""
    drawn: deque[Item] = deque()
    for item in items:
        drawn.append(item)
        if len(drawn) > depth:
            yield drawn.popleft()
    yield from drawn
