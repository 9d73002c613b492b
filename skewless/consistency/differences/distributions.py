"""A column's values in a few bins, and how far two such distributions are apart."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from skewless.consistency.differences.values import json_value, numbers
from skewless.pipelines.columns import Column, match_codes, ranked
from skewless.pipelines.intake.values import iso_time
from skewless.pipelines.jit import Floats, Ints

_BINS = 10
_LEAST_SHARE = 1e-4  # What an empty bin counts as in PSI, which would otherwise be infinite.


@dataclass(frozen=True)
class HistogramBins:
    """Ranges between `edges`, or else the `common` values and one bin for the others. Nulls come last.

    Lists and maps are binned by their length.
    """

    edges: Floats | None
    common: Column
    labels: list[str]

    @staticmethod
    def of(column: Column, *, is_id: bool = False) -> HistogramBins:
        """Deciles of numbers; the most frequent of text, of ids, and of anything with few values."""
        column, lead = _scalar(column), "length " if column.children else ""
        codes, distinct = ranked(column)
        if len(distinct) > _BINS and column.type.is_fixed and not is_id:
            shares = np.arange(1, _BINS) / _BINS
            values = numbers(column)[column.valid]
            edges = np.unique(np.quantile(values, shares, method="nearest"))
            texts = [iso_time(edge) if column.type.kind == "timestamp" else f"{edge:.4g}" for edge in edges]
            ranges = [
                f"≤ {texts[0]}",
                *(f"{low} to {high}" for low, high in pairwise(texts)),
                f"> {texts[-1]}",
            ]
            return HistogramBins(edges, distinct.slice(0, 0), [*(lead + text for text in ranges), "null"])
        frequent = np.argsort(-np.bincount(codes[codes >= 0], minlength=len(distinct)), kind="stable")
        common = distinct.take(np.sort(frequent[:_BINS]))
        labels = [f"{lead}{json_value(common, row)!r}" for row in range(len(common))]
        return HistogramBins(None, common, [*labels, "other", "null"])

    def counts(self, column: Column) -> Ints:
        column = _scalar(column)
        if self.edges is not None:
            bins = self.edges.searchsorted(numbers(column))
        else:
            codes = match_codes([self.common], [column])[1]
            bins = np.where(codes < 0, len(self.common), codes)
        return np.bincount(np.where(column.valid, bins, len(self.labels) - 1), minlength=len(self.labels))


def _scalar(column: Column) -> Column:
    return Column.ints(column.lengths, column.valid) if column.children else column


def psi(reference: Ints, current: Ints) -> float:
    """The population stability index of two histograms."""
    before, after = (np.maximum(counts / counts.sum(), _LEAST_SHARE) for counts in (reference, current))
    return float(((after - before) * np.log(after / before)).sum())


def jensen_shannon(reference: Ints, current: Ints) -> float:
    """The divergence in bits: 0 for equal histograms, 1 for ones that share no bin."""
    shares = np.array([reference / reference.sum(), current / current.sum()])
    middle = np.broadcast_to(shares.mean(axis=0), shares.shape)
    held = shares > 0
    return max(float((shares[held] * np.log2(shares[held] / middle[held])).sum() / 2), 0.0)
