"""Sums over samples, which can be taken in parts and added up."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from skewless.consistency.differences import HistogramBins, numbers
from skewless.pipelines.columns import Column
from skewless.pipelines.joins import is_positive
from skewless.pipelines.specs import REQUEST_TIME

WEIGHT = "weight"


@dataclass
class SampleProfile:
    """`bins` end with the nulls. `labels` have the weight of their positives, and of all but nulls."""

    rows: int = 0
    newest_ms: int | None = None
    bins: dict[str, list[float]] = field(default_factory=dict)
    labels: dict[str, list[float]] = field(default_factory=dict)

    @staticmethod
    def total(parts: Iterable[SampleProfile]) -> SampleProfile:
        total = SampleProfile()
        for part in parts:
            total.rows += part.rows
            times = [time_ms for time_ms in (total.newest_ms, part.newest_ms) if time_ms is not None]
            total.newest_ms = max(times, default=None)
            for sums, more in ((total.bins, part.bins), (total.labels, part.labels)):
                sums |= {name: np.add(sums.get(name, 0), counts).tolist() for name, counts in more.items()}
        return total


@dataclass(frozen=True)
class Profiler:
    """A request after `present_ms` is counted, but is never the newest."""

    bins: Mapping[str, HistogramBins]
    labels: Sequence[str]
    present_ms: int

    def __call__(self, columns: Mapping[str, Column]) -> SampleProfile:
        times = columns[REQUEST_TIME]
        weights = numbers(columns[WEIGHT]) if WEIGHT in columns else np.ones(len(times))
        past_ms = times.values[times.valid & (times.values <= self.present_ms)]
        return SampleProfile(
            len(times),
            int(past_ms.max()) if len(past_ms) else None,
            {
                name: bins.counts(columns[name]).tolist()
                for name, bins in self.bins.items()
                if name in columns
            },
            {
                name: [
                    float(weights[rows].sum()) for rows in (is_positive(columns[name]), columns[name].valid)
                ]
                for name in self.labels
                if name in columns
            },
        )
