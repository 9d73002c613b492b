"""Samples of rows. They are all that the driver knows of the data, and enough to spread it evenly."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from skewless.offline.engines.batches import concat_rows, take_rows
from skewless.pipelines.columns import (
    NO_INTS,
    Column,
    first_rows,
    group_codes,
    group_rows,
    match_codes,
    offsets_of,
    pack,
    uniform_share,
)
from skewless.pipelines.jit import Floats, Ints

_SAMPLE_ROWS = 512
_SLICES_PER_PARTITION = 2


class RowSample(NamedTuple):
    """A few rows of a batch, with the number of the batch's rows that each stands for."""

    keys: Any
    time_ms: Ints
    weights: Floats

    @staticmethod
    def of(keys: object, time_ms: Ints, seed: int = 0) -> RowSample:
        count = len(time_ms)
        rows = np.random.default_rng([seed, count]).choice(count, min(count, _SAMPLE_ROWS), replace=False)
        return RowSample(take_rows(keys, rows), time_ms[rows], np.full(len(rows), count / max(len(rows), 1)))

    @property
    def rows(self) -> int:
        """The number of rows that were sampled from."""
        return round(self.weights.sum())


def stable_sample(identity: Sequence[Column], wanted: int, total: int) -> Ints:
    """Picks rows so that about `wanted` of a job's `total` are picked, however they are partitioned."""
    if total <= wanted:
        return np.arange(len(identity[0]))
    return np.flatnonzero(uniform_share(pack(identity)) < wanted / total)


def even_cuts(values: Ints, weights: Floats, slices: int) -> Ints:
    """Returns the values at which all slices but the first start, so that each has about the same weight."""
    order = np.argsort(values, kind="stable")
    totals = np.cumsum(weights[order])
    if not len(totals):
        return NO_INTS
    cuts = values[order[totals.searchsorted(totals[-1] * np.arange(1, slices) / slices)]]
    return np.unique(cuts[cuts > values[order[0]]])


def time_cuts(samples: Sequence[RowSample], slices: int) -> Ints:
    """Returns the times that cut the sampled rows into slices of about the same size."""
    whole = concat_rows(
        [RowSample(None, NO_INTS, np.empty(0)), *(sample._replace(keys=None) for sample in samples)]
    )
    return even_cuts(whole.time_ms, whole.weights, slices)


def slice_limit(total: float, partitions: int) -> float:
    """Returns the weight above which a key is hot."""
    return total / partitions / _SLICES_PER_PARTITION if partitions > 1 else np.inf


@dataclass(frozen=True)
class HotKeys:
    """Keys that would be too much for one task. Each is cut by time, at its `cuts`, into slices.

    Slices are numbered through all keys, and `starts` has the number of each key's first.
    """

    keys: Sequence[Column]
    cuts: Sequence[Ints]
    starts: Ints

    @staticmethod
    def among(samples: Sequence[RowSample], limit: float) -> HotKeys:
        """Finds the keys that weigh more than `limit`, and cuts them into slices that weigh less."""
        keys, time_ms, weights = concat_rows(samples)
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
        """Returns each row's slice, or -1 if its key is not hot."""
        slices = np.full(len(time_ms), -1)
        if len(self):
            _, codes, count = match_codes(self.keys, keys)
            order, offsets = group_rows(codes, count)
            for key in np.flatnonzero(np.diff(offsets)).tolist():
                rows = order[offsets[key] : offsets[key + 1]]
                slices[rows] = self.starts[key] + self.cuts[key].searchsorted(time_ms[rows], "right")
        return slices

    def siblings(self, slice: int) -> range:
        """Returns all slices of the same key."""
        key = self._key_of(slice)
        return range(int(self.starts[key]), int(self.starts[key + 1]))

    def end_ms(self, slice: int) -> int:
        """Returns the time when the next slice of its key starts."""
        key = self._key_of(slice)
        return int(self.cuts[key][slice - self.starts[key]])

    def _key_of(self, slice: int) -> int:
        return int(self.starts.searchsorted(slice, "right")) - 1
