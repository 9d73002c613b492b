import math
import random
from fractions import Fraction

import numpy as np
import pytest

from skewless.pipelines.columns import exact
from skewless.pipelines.columns.column import Column
from tests.support.columns import values_of

HARD_FLOATS = [0.0, 5e-324, 2.2250738585072014e-308, 1.7976931348623157e308, 1.0, 2.0**-53, 2.0**53, 0.1]


def random_floats(rng, count):
    low, high = rng.choice([(-1074, 1023), (-1074, -1000), (960, 1023), (-60, 60)])
    return [
        rng.choice([1, -1])
        * rng.choice([rng.choice(HARD_FLOATS), math.ldexp(rng.random(), rng.randint(low, high))])
        for _ in range(count)
    ]


def nearest(number):
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def sliding_totals(column, width):
    rows = np.arange(len(column))
    return exact.totals(exact.from_column(column), rows, np.minimum(rows + width, len(rows)), len(rows))


@pytest.mark.parametrize("seed", range(30))
def test_totals_and_their_quotients_are_rounded_once(seed):
    rng = random.Random(seed)
    values, width, power = random_floats(rng, 200), rng.choice([1, 2, 3, 20]), seed % 3
    divisors = [rng.choice([1, 2, 3, rng.randrange(1, 2**33)]) for _ in values]
    totals = [sum(map(Fraction, values[max(row + 1 - width, 0) : row + 1])) for row in range(len(values))]
    found = exact.to_floats(sliding_totals(Column.floats(np.array(values)), width), np.array(divisors), power)
    assert found.tolist() == [nearest(total / n**power) for total, n in zip(totals, divisors, strict=True)]


@pytest.mark.parametrize("seed", range(10))
def test_products_and_weighted_sums_lose_nothing(seed):
    rng = random.Random(seed)
    a, b = random_floats(rng, 100), random_floats(rng, 100)
    x, y = (exact.from_column(Column.floats(np.array(values))) for values in (a, b))
    found = exact.to_floats(exact.weighted_sum((3, exact.product(x, y)), (-2, x)))
    assert found.tolist() == [nearest((3 * Fraction(q) - 2) * Fraction(p)) for p, q in zip(a, b, strict=True)]


def test_a_total_of_ints_is_null_only_while_it_does_not_fit():
    rng = random.Random(0)
    values = rng.choices([2**63 - 1, -(2**63), 1, -1, 0, 2**62, -(2**62), 2**30, 2**53 + 1], k=500)
    totals = [sum(values[max(row - 2, 0) : row + 1]) for row in range(len(values))]
    found = values_of(exact.to_ints(sliding_totals(Column.ints(np.array(values)), 3)))
    assert found == [total if -(2**63) <= total < 2**63 else None for total in totals]
