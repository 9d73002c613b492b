"""Reads one worker's share of an epoch: a window at a time, ahead of the trainer."""

import contextlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from skewless.offline.feed.batch import Batcher
from skewless.offline.feed.blocks import Block, gather
from skewless.offline.feed.sample_files import Piece
from skewless.offline.feed.shards import Part, Settings, Window, windows
from skewless.pipelines.kernel import Ints
from skewless.pipelines.threads import each

Item = TypeVar("Item")
Result = TypeVar("Result")

_RUN_ROWS = 8192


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
        with contextlib.closing(_ahead(self._load, needed, self.prefetch)) as loaded:
            for window, blocks, order in loaded:
                begin = max(first, window.start)
                cuts = range(run_rows - (begin - first) % run_rows, window.stop - begin, run_rows)
                for rows in np.split(order[begin - window.start :], cuts):
                    yield gather(blocks, rows)
                blocks.clear()  # Before the next read starts, so that it can use the same memory.

    def _load(self, window: Window) -> tuple[Window, list[Block], Ints]:
        samples = window.stop - window.start
        order = self.settings.order(samples, self.number, window.start, window.stop)
        return window, each(self._read, window.parts, samples), order

    def _read(self, part: Part) -> Block:
        piece = self.pieces[part.piece]
        block = piece.block(self.batcher)
        if part.stop - part.start == piece.samples:
            return block
        # Shards that share a piece deal it out at random, or each would get one stretch of time.
        order = self.settings.order(piece.samples, self.number, part.piece)
        return gather([block], order[part.start : part.stop])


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
