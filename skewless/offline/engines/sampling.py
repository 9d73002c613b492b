"""Samples of keys and times: what the driver knows of the rows, and all that it needs to spread them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from skewless.offline.engines.time_ranges import Span
from skewless.pipelines.columns import NO_INTS, Column
from skewless.pipelines.jit import Floats, Ints

_SAMPLE_ROWS = 512


class Sample(NamedTuple):
    """A few of `rows` rows, whose times cover `span`."""

    rows: int
    span: Span
    columns: Mapping[str, Column]
    time_ms: Ints

    @property
    def weights(self) -> Floats:
        """How many rows each one stands for."""
        return np.full(len(self.time_ms), self.rows / max(len(self.time_ms), 1))


def sample_rows(columns: Mapping[str, Column], time_ms: Ints, seed: int) -> Sample:
    count = len(time_ms)
    rows = np.random.default_rng(seed).choice(count, min(count, _SAMPLE_ROWS), replace=False)
    some = {name: column.take(rows) for name, column in columns.items()}
    return Sample(count, Span.of(time_ms), some, time_ms[rows])


def even_cuts(time_ms: Ints, weights: Floats, slices: int) -> Ints:
    """The times at which all slices but the first start, so that each has about the same weight."""
    order = np.argsort(time_ms, kind="stable")
    totals = np.cumsum(weights[order])
    if not len(totals):
        return NO_INTS
    cuts = time_ms[order[totals.searchsorted(totals[-1] * np.arange(1, slices) / slices)]]
    return np.unique(cuts[cuts > time_ms[order[0]]])


def time_cuts(samples: Sequence[Sample], slices: int) -> Ints:
    time_ms = np.concatenate([NO_INTS, *(sample.time_ms for sample in samples)])
    return even_cuts(time_ms, np.concatenate([np.empty(0), *(s.weights for s in samples)]), slices)
