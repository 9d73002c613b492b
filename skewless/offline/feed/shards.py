"""Decides which samples each rank and worker reads in an epoch. Each process works this out by itself.

The pieces, which are row groups, are laid end to end in a seeded order. Each rank gets an equal stretch of
that sequence, cut into the same number of batches, and each of its workers gets a run of those batches.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from skewless.pipelines.columns import offsets_of
from skewless.pipelines.jit import Ints


class EpochSettings(NamedTuple):
    """All that decides an epoch's batches, apart from the samples and the number of workers."""

    batch_size: int
    shuffle: bool
    seed: int
    buffer_rows: int
    drop_last: bool
    world_size: int

    def steps(self, samples: int) -> int:
        per_step = self.batch_size * self.world_size
        return samples // per_step if self.drop_last else -(-samples // per_step)

    def order(self, count: int, *stream: int) -> Ints:
        """Returns a seeded permutation, which differs for each `stream` of numbers."""
        if not self.shuffle:
            return np.arange(count)
        return np.random.default_rng([self.seed, len(stream), *stream]).permutation(count)


class SampleRange(NamedTuple):
    """Samples `start` to `stop` of a piece."""

    piece: int
    start: int
    stop: int


class ShuffleWindow(NamedTuple):
    """Samples that are shuffled together. They lie from `start` to `stop` in the epoch's sequence."""

    start: int
    stop: int
    parts: list[SampleRange]


def batch_bounds(samples: int, settings: EpochSettings, rank: int, worker: int, workers: int) -> Ints:
    """Returns where in the epoch's sequence each of the worker's batches starts, and where the last ends.

    Worker w has steps w, w + workers and so on, which is the order that a loader collects them in.
    """
    steps, ranks = settings.steps(samples), settings.world_size
    if settings.drop_last:
        samples = steps * settings.batch_size * ranks
    start, stop = samples * rank // ranks, samples * (rank + 1) // ranks
    numbers = np.arange(steps + 1)
    # Where a rank is one sample short of needing its last step, the step before gives one up.
    bounds = np.minimum(start + numbers * settings.batch_size, stop - (steps - numbers)).clip(start)
    first = sum(len(range(earlier, steps, workers)) for earlier in range(worker))
    return bounds[first : first + len(range(worker, steps, workers)) + 1]


def windows(
    sizes: Sequence[int], settings: EpochSettings, epoch: int, start: int, stop: int
) -> Iterator[ShuffleWindow]:
    """Cuts the sequence from `start` to `stop` into runs of pieces that just reach `buffer_rows`."""
    order = settings.order(len(sizes), epoch)
    offsets = offsets_of(np.array(sizes, np.int64)[order]).tolist()
    parts, window_start = [], start
    for piece, low, high in zip(order.tolist(), offsets, offsets[1:], strict=False):
        begin, end = max(low, start), min(high, stop)
        if begin < end:
            parts.append(SampleRange(piece, begin - low, end - low))
            if end - window_start >= settings.buffer_rows or end == stop:
                yield ShuffleWindow(window_start, end, parts)
                parts, window_start = [], end
