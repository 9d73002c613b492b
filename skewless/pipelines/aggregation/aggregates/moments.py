"""Aggregates of exact sums. Each result is rounded from them, so the order of events never shows."""

from math import comb

import numpy as np

from skewless.pipelines.aggregation.aggregates.families import Sums
from skewless.pipelines.aggregation.aggregates.registry import NUMBERS, aggregate
from skewless.pipelines.aggregation.aggregates.window_view import WindowView
from skewless.pipelines.columns import FLOAT64, INT64, Column, exact, list_of
from skewless.pipelines.specs import Aggregation


@aggregate(keeps=lambda spec: Sums(0), gives=INT64, requires_of=False, example=("of: price", 4))
def count(view: WindowView, spec: Aggregation) -> Column:
    """How many events there are, or with `of`, how many values."""
    return Column.ints(view.count)


@aggregate(
    keeps=lambda spec: Sums(1),
    takes=NUMBERS,
    gives=lambda type: type if type == FLOAT64 else INT64,
    example=("of: price", 16.0),
)
def sum_(view: WindowView, spec: Aggregation) -> Column:
    """The exact sum, rounded once. Null if it overflows."""
    if _is_of_floats(spec):
        return Column.floats(view.float_sum)
    return exact.to_ints(view.power_sum(1))


@aggregate(keeps=lambda spec: Sums(1), takes=NUMBERS, gives=FLOAT64, example=("of: price", 4.0))
def mean(view: WindowView, spec: Aggregation) -> Column:
    """The sum over the count."""
    if _is_of_floats(spec):
        return Column.floats(view.float_sum / np.maximum(view.count, 1), view.count > 0)
    return Column.floats(exact.to_floats(view.power_sum(1), view.count, 1), view.count > 0)


@aggregate(
    keeps=lambda spec: Sums(1),
    takes=NUMBERS,
    gives=list_of(FLOAT64),
    lists="positions",
    example=("of: vector", [2.0, 3.0]),
)
def vector_mean(view: WindowView, spec: Aggregation) -> Column:
    """The mean of each position of a list, up to the last position that has a value."""
    return mean(view, spec)


@aggregate(keeps=lambda spec: Sums(2), takes=NUMBERS, gives=FLOAT64, example=("of: price", 6.0))
def variance(view: WindowView, spec: Aggregation) -> Column:
    """The population variance, correctly rounded."""
    return Column.floats(exact.to_floats(_central_moment(view, 2), view.count, 2), view.count > 0)


@aggregate(keeps=lambda spec: Sums(2), takes=NUMBERS, gives=FLOAT64, example=("of: price", 6**0.5))
def stddev(view: WindowView, spec: Aggregation) -> Column:
    """The square root of `variance`."""
    spread = variance(view, spec)
    return Column(FLOAT64, spread.valid, np.sqrt(spread.values))


@aggregate(keeps=lambda spec: Sums(3), takes=NUMBERS, gives=FLOAT64, example=("of: price", 0.816496580927726))
def skew(view: WindowView, spec: Aggregation) -> Column:
    """The population skewness. Null if all values are equal."""
    return _standardized(_central_moment(view, 3), _central_moment(view, 2), 3)


@aggregate(keeps=lambda spec: Sums(4), takes=NUMBERS, gives=FLOAT64, example=("of: price", -1.0))
def kurtosis(view: WindowView, spec: Aggregation) -> Column:
    """The population excess kurtosis, which is 0 for a normal distribution. Null if all values are equal."""
    second = _central_moment(view, 2)
    excess = exact.weighted_sum((1, _central_moment(view, 4)), (-3, exact.product(second, second)))
    return _standardized(excess, second, 4)


def _is_of_floats(spec: Aggregation) -> bool:
    return spec.of is not None and spec.of.type in (FLOAT64, list_of(FLOAT64))


def _central_moment(view: WindowView, order: int) -> Column:
    """Returns exactly `count**order` times the central moment of that order.

    It expands `(x - mean)**order` by the binomial theorem, and evaluates that by Horner's rule.
    """
    count, total = exact.from_column(Column.ints(view.count)), view.power_sum(1)
    # The terms for powers 0 and 1 have the same form, so they start the sum together.
    weight, moment, scale = order - 1, total, count
    for power in range(2, order + 1):
        term = exact.product(scale, view.power_sum(power))
        moment = exact.weighted_sum((-weight, exact.product(moment, total)), (comb(order, power), term))
        weight, scale = 1, exact.product(scale, count)
    return moment


def _standardized(moment: Column, second: Column, order: int) -> Column:
    """Returns `moment / second**(order / 2)`."""
    # Both are first scaled to about 1, by powers of two that cancel out, so that nothing overflows.
    halves = exact.magnitudes(second) // 2
    spread = exact.to_floats(second, shifts=-2 * halves)
    with np.errstate(all="ignore"):
        scale = spread * (np.sqrt(spread) if order == 3 else spread)
        return Column.floats(exact.to_floats(moment, shifts=-order * halves) / scale)
