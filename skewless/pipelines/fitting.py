"""Learning vocabularies, boundaries and scales.

Counting is apart from learning. Counts are exact, so any split of the rows, merged in any order, learns the
same values.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from skewless.errors import InputError
from skewless.pipelines import exact
from skewless.pipelines.column import Column
from skewless.pipelines.datatypes import FLOAT64, INT64, list_of
from skewless.pipelines.expressions import Constant, Expr
from skewless.pipelines.kernel import Ints
from skewless.pipelines.operators.vocabularies import FIRST_KNOWN_ID, encode_vocabulary
from skewless.pipelines.ordering import ranked, stable_order
from skewless.pipelines.specs import Scene, Source

SCALE_PARTS = ("mean", "stddev", "min", "max")


@dataclass(frozen=True)
class Fit:
    """What to learn from `of`: an expression over a source's rows, or the one feature of a scene.

    `definition` is a fingerprint of all that decides the result, bar the data. `needs` are the fitted names
    that `of` uses.
    """

    name: str
    kind: Literal["vocabulary", "quantiles", "scale"]
    rows: Source | Scene
    of: Expr
    definition: str
    needs: tuple[str, ...] = ()
    where: Expr | None = None
    min_count: int = 1
    max_size: int = 1_000_000
    buckets: int = 10


class Counts(NamedTuple):
    """Distinct values in ascending order, and how often each occurred."""

    values: Column
    counts: Ints


def count_values(column: Column) -> Counts:
    """Each element of a list counts, and no null does."""
    values = column.children[0] if column.children else column
    if values.type == FLOAT64:
        values = Column(FLOAT64, values.valid, values.values + 0.0)  # -0.0 is 0.0.
    ranks, distinct = ranked(values)
    return Counts(distinct, np.bincount(ranks[ranks >= 0], minlength=len(distinct)))


def merge_counts(parts: Sequence[Counts]) -> Counts:
    """The counts of one or more parts of the rows, together."""
    ranks, distinct = ranked(Column.concat([part.values for part in parts]))
    counts = np.zeros(len(distinct), np.int64)
    np.add.at(counts, ranks, np.concatenate([part.counts for part in parts]))
    return Counts(distinct, counts)


def learn(fit: Fit, counted: Counts) -> Mapping[str, Constant]:
    """The constants, by the names that expressions use."""
    if not len(counted.values):
        raise InputError(f"cannot fit {fit.name!r}: {fit.rows.name!r} gives it no values in that time")
    if fit.kind == "scale":
        return {
            f"{fit.name}.{part}": Constant(value, FLOAT64) for part, value in _scale(fit, counted).items()
        }
    return {fit.name: (_vocabulary if fit.kind == "vocabulary" else _boundaries)(fit, counted)}


def _vocabulary(fit: Fit, counted: Counts) -> Constant:
    """The most frequent value gets the first id; of equals, the lesser."""
    size = min(fit.max_size, int((counted.counts >= fit.min_count).sum()))
    chosen = stable_order(-counted.counts)[:size]
    by_value = stable_order(chosen)
    values, ids = counted.values.take(chosen[by_value]), Column.ints(by_value + FIRST_KNOWN_ID)
    return Constant(encode_vocabulary(fit.name, values, ids), list_of(values.type))


def _boundaries(fit: Fit, counted: Counts) -> Constant:
    """Boundary i is the least value that has i / buckets of all below it, or else the greatest value."""
    below, total = np.cumsum(counted.counts) - counted.counts, int(counted.counts.sum())
    wanted = [-(-i * total // fit.buckets) for i in range(1, fit.buckets)]
    places = np.unique(np.minimum(np.searchsorted(below, wanted), len(below) - 1))
    values = counted.values.values[places[places > 0]]
    return Constant(tuple(values.tolist()), list_of(FLOAT64 if counted.values.type == FLOAT64 else INT64))


def _scale(fit: Fit, counted: Counts) -> dict[str, float]:
    values, count = exact.from_column(counted.values), counted.counts.sum(keepdims=True)
    weighted = exact.product(values, exact.from_column(Column.ints(counted.counts)))
    everything = np.zeros(len(values), np.int64), np.ones(len(values), np.int64), 1
    total = exact.totals(weighted, *everything)
    squares = exact.totals(exact.product(weighted, values), *everything)
    scaled_squares = exact.product(squares, exact.from_column(Column.ints(count)))
    spread = exact.weighted_sum((1, scaled_squares), (-1, exact.product(total, total)))
    mean, variance = exact.to_floats(total, count, 1)[0], exact.to_floats(spread, count, 2)[0]
    if not math.isfinite(variance):
        raise InputError(f"cannot fit {fit.name!r}: the variance is too large for float64; clip the values")
    parts = mean, math.sqrt(variance), counted.values.values[0], counted.values.values[-1]
    return {part: float(value) + 0.0 for part, value in zip(SCALE_PARTS, parts, strict=True)}
