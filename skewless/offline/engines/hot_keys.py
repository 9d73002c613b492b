"""Keys that would be too much for one task. Each is cut by time into slices, which are read apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from skewless.offline.engines.sampling import even_cuts
from skewless.pipelines.columns import Column, first_rows, group_codes, group_rows, match_codes, offsets_of
from skewless.pipelines.jit import Floats, Ints

_SLICES_PER_PART = 2


def slice_limit(total: float, parts: int) -> float:
    """The weight above which a key is hot."""
    return total / parts / _SLICES_PER_PART if parts > 1 else np.inf


@dataclass(frozen=True)
class HotKeys:
    """Slices are numbered through all keys, and `starts` has each key's first. `cuts` are as `even_cuts`."""

    keys: Sequence[Column]
    cuts: Sequence[Ints]
    starts: Ints

    @staticmethod
    def among(keys: Sequence[Column], time_ms: Ints, weights: Floats, limit: float) -> HotKeys:
        """From a sample: the keys that weigh more than `limit`, in slices that weigh less."""
        codes, count = group_codes(keys)
        totals = np.bincount(codes + 1, weights, count + 1)[1:]
        hot = np.flatnonzero(totals > limit)
        order, offsets = group_rows(codes, count)
        members = (order[offsets[code] : offsets[code + 1]] for code in hot)
        cuts = [
            even_cuts(time_ms[rows], weights[rows], ceil(weights[rows].sum() / limit)) for rows in members
        ]
        starts = offsets_of(np.array([len(times) + 1 for times in cuts], np.int64))
        return HotKeys([key.take(first_rows(codes, count)[hot]) for key in keys], cuts, starts)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def slices(self, keys: Sequence[Column], time_ms: Ints) -> Ints:
        """Each row's slice, or -1 if its key is not hot."""
        slices = np.full(len(time_ms), -1)
        if len(self):
            _, codes, count = match_codes(self.keys, keys)
            order, offsets = group_rows(codes, count)
            for key in np.flatnonzero(np.diff(offsets)).tolist():
                rows = order[offsets[key] : offsets[key + 1]]
                slices[rows] = self.starts[key] + self.cuts[key].searchsorted(time_ms[rows], "right")
        return slices

    def siblings(self, slice: int) -> range:
        """All slices of the same key."""
        key = self._key_of(slice)
        return range(int(self.starts[key]), int(self.starts[key + 1]))

    def end_ms(self, slice: int) -> int:
        """When the next slice of its key starts."""
        key = self._key_of(slice)
        return int(self.cuts[key][slice - self.starts[key]])

    def _key_of(self, slice: int) -> int:
        return int(self.starts.searchsorted(slice, "right")) - 1
