"""Reads one worker's share of an epoch, one shuffle window at a time and ahead of the trainer."""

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
    """One pass over the samples, which reads `prefetch` windows ahead. `empty` is a block of no samples."""

    number: int
    pieces: Sequence[RowGroupSamples]
    settings: EpochSettings
    batcher: Batcher
    empty: Block
    prefetch: int

    def blocks(self, bounds: Ints, done: int) -> Generator[Block, None, None]:
        """Yields a block for each batch after the first `done`, and reads no window that only those need."""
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
        """Yields the samples from `first` on, in their final order, several batches at a time."""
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
        """Starts to shuffle and read a window in the pool."""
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
    """Yields the items in order, each after `depth` more have been drawn."""
    drawn: deque[Item] = deque()
    for item in items:
        drawn.append(item)
        if len(drawn) > depth:
            yield drawn.popleft()
    yield from drawn
