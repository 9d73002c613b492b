"""Learns the constants of fitted transforms: vocabularies, quantile boundaries and scales.

1. `count_values` counts the distinct values in a part of the data, and `merge_counts` adds parts up.
2. `summarize_counts` keeps only the few counts that matter, and `merge_summaries` adds those up.
3. `learn` turns the summary into constants.

Counts are exact, so the result is the same however the rows are split and in whatever order they merge.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from skewless.errors import InputError
from skewless.pipelines.columns import BYTES, FLOAT64, INT64, Column, exact, list_of, ranked, stable_order
from skewless.pipelines.jit import Ints
from skewless.pipelines.operators.framework import FIRST_KNOWN_ID, encode_vocabulary
from skewless.pipelines.specs import Constant, Expr, Scene, Source

SCALE_PARTS = ("mean", "stddev", "min", "max")


@dataclass(frozen=True)
class Fit:
    """Says what one transform learns from. `of` is an expression over a source, or a feature of a scene.

    `definition` is a fingerprint of all that decides the result except the data. `depends_on` names the other
    fitted transforms that `of` uses.
    """

    name: str
    kind: Literal["vocabulary", "quantiles", "scale"]
    rows: Source | Scene
    of: Expr
    definition: str
    depends_on: tuple[str, ...] = ()
    where: Expr | None = None
    min_count: int = 1
    max_size: int = 1_000_000
    buckets: int = 10


class ValueCounts(NamedTuple):
    """Distinct values in ascending order, and how often each occurred."""

    values: Column
    counts: Ints


class FitSummary(NamedTuple):
    """Holds the few values that decide a fit, out of `rows` values in all.

    For a scale, `sums` holds the exact sum of the values and the exact sum of their squares.
    """

    rows: int
    kept: ValueCounts
    sums: Column


def count_values(column: Column) -> ValueCounts:
    """Counts the column's distinct values. Each element of a list counts, and nulls do not."""
    values = column.children[0] if column.children else column
    if values.type == FLOAT64:
        values = Column(FLOAT64, values.valid, values.values + 0.0)  # Turns -0.0 into 0.0.
    ranks, distinct = ranked(values)
    return ValueCounts(distinct, np.bincount(ranks[ranks >= 0], minlength=len(distinct)))


def merge_counts(parts: Sequence[ValueCounts]) -> ValueCounts:
    """Adds up the counts of one or more parts of the data."""
    ranks, distinct = ranked(Column.concat([part.values for part in parts]))
    counts = np.zeros(len(distinct), np.int64)
    np.add.at(counts, ranks, np.concatenate([part.counts for part in parts]))
    return ValueCounts(distinct, counts)


def summarize_counts(fit: Fit, counted: ValueCounts, below: int = 0, above: int = 0) -> FitSummary:
    """Reduces one part's counts to what the fit needs.

    For a scale, parts may have values in common. For a vocabulary, each value must be in just one part. For
    quantiles, each part must be a range of values, and `below` and `above` count the values in the lower and
    higher parts.
    """
    values, counts = counted
    rows, sums = int(counts.sum()), Column.nulls(BYTES, 0)
    if not rows:
        return FitSummary(rows, counted, sums)
    if fit.kind == "vocabulary":
        chosen = np.sort(_most_frequent(fit, counts))
        return FitSummary(rows, ValueCounts(values.take(chosen), counts[chosen]), sums)
    kept = np.unique([0, len(counts) - 1])
    if fit.kind == "quantiles":
        kept = np.union1d(kept, _boundary_places(fit, counts, below, below + rows + above))
    else:
        numbers = exact.from_column(values)
        weighted = exact.product(numbers, exact.from_column(Column.ints(counts)))
        sums = _totals([weighted, exact.product(weighted, numbers)])
    # Each kept value takes over the counts of the dropped values above it, so its own rank is unchanged.
    return FitSummary(rows, ValueCounts(values.take(kept), np.add.reduceat(counts, kept)), sums)


def merge_summaries(parts: Sequence[FitSummary]) -> FitSummary:
    sums = Column.concat([part.sums for part in parts])
    if len(sums):
        sums = _totals([sums.take(np.arange(first, len(sums), 2)) for first in range(2)])
    return FitSummary(sum(part.rows for part in parts), merge_counts([part.kept for part in parts]), sums)


def learn(fit: Fit, summary: FitSummary) -> Mapping[str, Constant]:
    """Returns the constants by the names that expressions use. Raises `InputError` if there is no data."""
    if not summary.rows:
        raise InputError(f"cannot fit {fit.name!r}: {fit.rows.name!r} gives it no values in that time")
    if fit.kind == "scale":
        return {
            f"{fit.name}.{part}": Constant(value, FLOAT64) for part, value in _scale(fit, summary).items()
        }
    return {fit.name: (_vocabulary if fit.kind == "vocabulary" else _boundaries)(fit, summary.kept)}


def _most_frequent(fit: Fit, counts: Ints) -> Ints:
    """Returns the positions of the values to keep, most frequent first. Ties go to the lesser value."""
    return stable_order(-counts)[: min(fit.max_size, int((counts >= fit.min_count).sum()))]


def _vocabulary(fit: Fit, counted: ValueCounts) -> Constant:
    chosen = _most_frequent(fit, counted.counts)
    by_value = stable_order(chosen)
    values, ids = counted.values.take(chosen[by_value]), Column.ints(by_value + FIRST_KNOWN_ID)
    return Constant(encode_vocabulary(fit.name, values, ids), list_of(values.type))


def _boundary_places(fit: Fit, counts: Ints, below: int, total: int) -> Ints:
    """Returns the positions of the quantile boundaries among the distinct values.

    Boundary i is the least value with at least i / buckets of all values below it, or else the greatest.
    """
    wanted = [-(-i * total // fit.buckets) for i in range(1, fit.buckets)]
    return np.unique(np.minimum(np.searchsorted(below + np.cumsum(counts) - counts, wanted), len(counts) - 1))


def _boundaries(fit: Fit, counted: ValueCounts) -> Constant:
    places = _boundary_places(fit, counted.counts, 0, int(counted.counts.sum()))
    values = counted.values.values[places[places > 0]]
    return Constant(tuple(values.tolist()), list_of(FLOAT64 if counted.values.type == FLOAT64 else INT64))


def _totals(columns: Sequence[Column]) -> Column:
    """Returns the exact sum of each column."""
    owners = np.arange(len(columns)).repeat([len(column) for column in columns])
    return exact.totals(Column.concat(columns), owners, owners + 1, len(columns))


def _scale(fit: Fit, summary: FitSummary) -> dict[str, float]:
    count, values = np.array([summary.rows]), summary.kept.values.values
    total, squares = (summary.sums.take(np.array([row])) for row in range(2))
    scaled_squares = exact.product(squares, exact.from_column(Column.ints(count)))
    spread = exact.weighted_sum((1, scaled_squares), (-1, exact.product(total, total)))
    mean, variance = exact.to_floats(total, count, 1)[0], exact.to_floats(spread, count, 2)[0]
    if not math.isfinite(variance):
        raise InputError(f"cannot fit {fit.name!r}: the variance is too large for float64; clip the values")
    parts = mean, math.sqrt(variance), values[0], values[-1]
    return {part: float(value) + 0.0 for part, value in zip(SCALE_PARTS, parts, strict=True)}
