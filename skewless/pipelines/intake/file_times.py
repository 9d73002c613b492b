"""A small summary of the event times in a batch of one file, by which a load notices a missing file."""

from typing import NamedTuple

import numpy as np

from skewless.pipelines.jit import Floats, Ints

_SAMPLED_TIMES = 64


class FileTimes(NamedTuple):
    """Summarises `rows` rows of the file `origin`. `sample_ms` is sorted, and includes both ends."""

    origin: str
    rows: int
    sample_ms: Ints

    @staticmethod
    def of(origin: str, time_ms: Ints) -> "FileTimes":
        sample_ms = np.sort(time_ms[:: len(time_ms) // _SAMPLED_TIMES + 1])
        if len(sample_ms):
            sample_ms[0], sample_ms[-1] = time_ms.min(), time_ms.max()
        return FileTimes(origin, len(time_ms), sample_ms)

    def rows_between(self, first_ms: Ints, last_ms: Ints) -> Floats:
        """Estimates how many rows lie in each range of time. It is exact for a few rows."""
        sample_ms = self.sample_ms
        sampled = sample_ms.searchsorted(last_ms, "right") - sample_ms.searchsorted(first_ms)
        counts = sampled * (self.rows / len(sample_ms))
        if self.rows == len(sample_ms):
            return counts
        # A short range may fall between two sampled times.
        before, through = np.interp([first_ms, last_ms], sample_ms, np.linspace(0, self.rows, len(sample_ms)))
        return np.maximum(counts, through - before)
