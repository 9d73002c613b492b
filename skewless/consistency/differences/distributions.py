"""Counts a column's values in a few bins, and measures how far two such distributions are apart."""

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
    """The bins are the ranges between `edges`, or else the `common` values and one for the others.

    Nulls have the last bin. Lists and maps are binned by their length.
    """

    edges: Floats | None
    common: Column
    labels: list[str]

    @staticmethod
    def of(column: Column, *, is_id: bool = False, are_lengths: bool = False) -> HistogramBins:
        """Bins numbers by deciles. Text, ids and columns with few values get their most frequent values."""
        column, lead = binned_values(column), "length " if column.children or are_lengths else ""
        codes, distinct = ranked(column)
        if len(distinct) > _BINS and column.type.is_fixed and not is_id:
            shares = np.arange(1, _BINS) / _BINS
            values = numbers(column)[column.valid]
            edges = np.unique(np.quantile(values, shares, method="nearest")) + 0.0  # Never -0.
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
        column = binned_values(column)
        if self.edges is not None:
            bins = self.edges.searchsorted(numbers(column))
        else:
            codes = match_codes([self.common], [column])[1]
            bins = np.where(codes < 0, len(self.common), codes)
        return np.bincount(np.where(column.valid, bins, len(self.labels) - 1), minlength=len(self.labels))


def binned_values(column: Column) -> Column:
    """Returns what the column is binned by: the lengths of lists and maps, and else its own values."""
    return Column.ints(column.lengths, column.valid) if column.children else column


def psi(reference: Ints, current: Ints) -> float:
    """Returns the population stability index of two histograms."""
    before, after = (np.maximum(counts / counts.sum(), _LEAST_SHARE) for counts in (reference, current))
    return float(((after - before) * np.log(after / before)).sum())


def jensen_shannon(reference: Ints, current: Ints) -> float:
    """Returns the divergence in bits: 0 for equal histograms, 1 for ones that share no bin."""
    shares = np.array([reference / reference.sum(), current / current.sum()])
    middle = np.broadcast_to(shares.mean(axis=0), shares.shape)
    held = shares > 0
    return max(float((shares[held] * np.log2(shares[held] / middle[held])).sum() / 2), 0.0)
