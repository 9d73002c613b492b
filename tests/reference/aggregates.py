"""What each aggregate means, in exact arithmetic and with no regard for speed.

Each takes the counted values of one window, oldest first, with their ages, and the aggregate's own options.
"""

import math
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction

SMALLEST_FLOAT = Fraction(5e-324)


@dataclass(frozen=True, eq=False)
class Near:
    """Equals any number within `tolerance` of `value`."""

    value: float
    tolerance: float

    def __eq__(self, other) -> bool:
        return other is not None and abs(other - self.value) <= self.tolerance


def order_key(value):
    """Nulls first, text by its UTF-8 bytes, lists element by element."""
    if value is None:
        return ()
    if isinstance(value, list | tuple):
        return ([order_key(element) for element in value],)
    return (value.encode() if isinstance(value, str) else value,)


def ascending(values) -> list:
    return sorted(values, key=order_key)


def _rounded(exact: Fraction) -> float | None:
    try:
        return float(exact)
    except OverflowError:
        return None


def _sum(values):
    if any(isinstance(value, float) for value in values):
        return _rounded(sum(map(Fraction, values)))
    return total if -(2**63) <= (total := sum(values)) < 2**63 else None


def _mean(values):
    if not values:
        return None
    total = _sum(values) if isinstance(values[0], float) else sum(values)
    return None if total is None else total / len(values)


def _central_moment(values, power: int) -> Fraction:
    mean = sum(map(Fraction, values)) / len(values)
    return sum((Fraction(value) - mean) ** power for value in values) / len(values)


def _variance(values):
    return _rounded(_central_moment(values, 2)) if values else None


def _stddev(values):
    return None if (variance := _variance(values)) is None else math.sqrt(variance)


def _skew(values):
    if len(set(values)) < 2:
        return None
    third = _central_moment(values, 3)
    size = math.sqrt(third**2 / _central_moment(values, 2) ** 3)
    return Near(size if third > 0 else -size, 1e-12 * max(1, size))


def _kurtosis(values):
    if len(set(values)) < 2:
        return None
    kurtosis = float(_central_moment(values, 4) / _central_moment(values, 2) ** 2)
    return Near(kurtosis - 3, 1e-12 * kurtosis)


def _decayed_sum(values, ages, half_life):
    weights = [Fraction(2 ** (-age / half_life)) for age in ages]
    terms = [Fraction(value) * weight for value, weight in zip(values, weights, strict=True)]
    if (total := _rounded(sum(terms))) is None:
        return None
    return Near(total, float(sum(map(abs, terms)) / Fraction(10**12) + len(terms) * SMALLEST_FLOAT))


def _vector_mean(vectors):
    positions = [[] for _ in range(max(map(len, vectors), default=0))]
    for vector in vectors:
        for position, element in enumerate(vector):
            if element is not None:
                positions[position].append(element)
    while positions and not positions[-1]:
        positions.pop()
    return [_mean(elements) for elements in positions]


def _histogram(values):
    return dict(Counter(ascending(values)))


def _most_frequent(values):
    counts = _histogram(values)
    return sorted(counts, key=lambda value: -counts[value])


def _approx_count_distinct(values, k):
    distinct = len(set(values))
    return distinct if distinct < k else Near(distinct, 6 * distinct / math.sqrt(k))


def _approx_quantiles(values, quantiles):
    if not values:
        return []
    ranks = [max(1, math.ceil(Fraction(str(share)) * len(values))) for share in quantiles]
    exact = [ascending(values)[rank - 1] for rank in ranks]
    return [Near(value, abs(value) / 100) for value in exact]


def _head(values):
    return values[0] if values else None


AGGREGATES = {
    "count": lambda values, ages: len(values),
    "sum": lambda values, ages: _sum(values),
    "mean": lambda values, ages: _mean(values),
    "variance": lambda values, ages: _variance(values),
    "stddev": lambda values, ages: _stddev(values),
    "skew": lambda values, ages: _skew(values),
    "kurtosis": lambda values, ages: _kurtosis(values),
    "min": lambda values, ages: _head(ascending(values)),
    "max": lambda values, ages: _head(ascending(values)[::-1]),
    "first": lambda values, ages: _head(values),
    "last": lambda values, ages: _head(values[::-1]),
    "first_k": lambda values, ages, k: values[:k],
    "last_k": lambda values, ages, k: values[::-1][:k],
    "top_k": lambda values, ages, k: ascending(values)[::-1][:k],
    "bottom_k": lambda values, ages, k: ascending(values)[:k],
    "last_k_distinct": lambda values, ages, k: list(dict.fromkeys(values[::-1]))[:k],
    "count_distinct": lambda values, ages: len(set(values)),
    "histogram": lambda values, ages: _histogram(values),
    "most_frequent_k": lambda values, ages, k: _most_frequent(values)[:k],
    "time_since_first": lambda values, ages: max(ages, default=None),
    "time_since_last": lambda values, ages: min(ages, default=None),
    "decayed_count": lambda values, ages, half_life: _decayed_sum([1] * len(ages), ages, half_life),
    "decayed_sum": _decayed_sum,
    "vector_mean": lambda values, ages: _vector_mean(values),
    "approx_count_distinct": lambda values, ages, k: _approx_count_distinct(values, k),
    "approx_quantiles": lambda values, ages, quantiles: _approx_quantiles(values, quantiles),
}

HALF_LIVES_REMEMBERED = 64
TAKE_LISTS_WHOLE = {"first", "last", "vector_mean"}
CAPPED_BY_DISTINCT_VALUES = {"count_distinct", "histogram", "most_frequent_k"}
NEVER_CAPPED_BY_EVENTS = {"last", "last_k", "last_k_distinct", "time_since_last", "count_distinct"}
