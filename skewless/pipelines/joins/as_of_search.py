"""The as-of search that the joins use. A look-up takes logarithmic time, however many rows its key has."""

import numpy as np

from skewless.pipelines.columns import group_rows, stable_order
from skewless.pipelines.jit import Ints, kernel


class AsOfIndex:
    """Indexes rows by key code and time. Of rows with the same time, the later one is found.

    A code of -1 matches nothing.
    """

    def __init__(self, codes: Ints, count: int, time_ms: Ints) -> None:
        rows, self._offsets = group_rows(codes, count, stable_order(time_ms))
        # The spare last entry lets a place of -1 read as no row.
        self._rows = np.append(rows, -1)
        self._time_ms = np.append(time_ms[rows], 0)

    def latest(self, codes: Ints, time_ms: Ints) -> Ints:
        """Returns, for each code and time, the latest row of that key that is not after the time, or -1."""
        places = _first_after(self._time_ms, self._offsets, codes, time_ms)
        return self._rows[np.where((codes >= 0) & (places > self._offsets[codes]), places - 1, -1)]

    def next(self, codes: Ints, time_ms: Ints) -> Ints:
        """Returns, for each code and time, the earliest row of that key that is after the time, or -1."""
        places = _first_after(self._time_ms, self._offsets, codes, time_ms)
        found = (codes >= 0) & (places < self._offsets[codes + 1])
        return self.latest(np.where(found, codes, -1), self._time_ms[places])


def within(rows: Ints, start_ms: Ints, time_ms: Ints, early_ms: int, within_ms: int) -> Ints:
    """Returns `rows`, with -1 for each whose window does not contain the corresponding `time_ms`."""
    elapsed_ms = time_ms - np.append(start_ms, 0)[rows]
    return np.where((elapsed_ms >= -early_ms) & (elapsed_ms < within_ms), rows, -1)


@kernel
def _first_after(sorted_ms: Ints, offsets: Ints, codes: Ints, time_ms: Ints) -> Ints:
    places = np.empty(len(codes), np.int64)
    for i in range(len(codes)):
        low, high = (offsets[codes[i]], offsets[codes[i] + 1]) if codes[i] >= 0 else (0, 0)
        while low < high:
            middle = (low + high) >> 1
            if sorted_ms[middle] <= time_ms[i]:
                low = middle + 1
            else:
                high = middle
        places[i] = low
    return places
