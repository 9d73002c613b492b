"""Counts and sums over samples, which add up over partitions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from skewless.consistency.differences import HistogramBins, TypedRows, exact_sum, numbers
from skewless.offline.engines import Span
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins import is_positive
from skewless.pipelines.specs import REQUEST_TIME

WEIGHT = "weight"


@dataclass(frozen=True)
class LabelWeights:
    """The weight of a label's positives, and of all of its values that are not null."""

    positive: Fraction
    known: Fraction

    @property
    def rate(self) -> float | None:
        return float(self.positive / self.known) if self.known else None


@dataclass(frozen=True)
class SampleProfile:
    """Describes some samples.

    `past` covers the requests that are not in the future. `bins` end with the nulls.
    """

    rows: int
    past: Span
    bins: Mapping[str, Ints]
    labels: Mapping[str, LabelWeights]


def profile(
    bins: Mapping[str, HistogramBins], labels: Sequence[str], present_ms: int, rows: TypedRows
) -> SampleProfile:
    columns, times = rows.columns, rows.columns[REQUEST_TIME]
    weights = numbers(columns[WEIGHT]) if WEIGHT in columns else np.ones(len(times))
    return SampleProfile(
        len(times),
        Span.of(times.values[times.valid & (times.values <= present_ms)]),
        {name: own.counts(columns[name]) for name, own in bins.items() if name in columns},
        {
            name: LabelWeights(
                exact_sum(weights[is_positive(columns[name])]), exact_sum(weights[columns[name].valid])
            )
            for name in labels
            if name in columns
        },
    )
