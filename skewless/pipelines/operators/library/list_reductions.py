"""Reductions and vectors"""

import math
from typing import Any

import numpy as np

from skewless.errors import SignatureError
from skewless.pipelines.columns import FLOAT64, Column, exact, offsets_of, order_words, owner_rows
from skewless.pipelines.jit import Bools, Floats, Ints, OutFloats, OutInts, kernel
from skewless.pipelines.operators.framework import bounds_in, operator, row_count, row_in
from skewless.pipelines.operators.library.lists import drop_nulls
from skewless.pipelines.operators.library.maps import get_each, keys, values

_VECTORS = "(a: list<float64>, b: list<float64>) -> float64"


@operator("(items: list<N>) -> N", examples={"sum([1e16, 1.0, -1e16])": 1.0, "sum([1, 5, 6] > 2)": 2})
def sum_(items: Column) -> Column:
    """The exact sum, rounded once. Nulls are skipped, and an empty list gives 0."""
    totals = exact_totals(drop_nulls(items))
    if items.type.element == FLOAT64:
        return Column.floats(exact.to_floats(totals), items.valid)
    return exact.to_ints(totals).null_unless(items.valid)


@operator("(items: list<N>) -> float64", examples={"mean([1, 2, None])": 1.5, "mean([])": None})
def mean(items: Column) -> Column:
    """The exact sum, rounded once, over the count. Nulls are skipped."""
    known = drop_nulls(items)
    counts = known.lengths
    return Column.floats(exact.to_floats(exact_totals(known)) / np.maximum(counts, 1), counts > 0)


@operator("(items: list<S>) -> S", examples={"min([8, None, 7])": 7})
def min_(items: Column) -> Column:
    """Of a list, the least element. Nulls are skipped."""
    return _extreme(items, greatest=False)


@operator("(items: list<S>) -> S", examples={"max(['a', 'b'])": "b"})
def max_(items: Column) -> Column:
    """Of a list, the greatest element. Nulls are skipped."""
    return _extreme(items, greatest=True)


@operator("(items: list<bool>) -> bool", examples={"any([1, 5] > 2)": True})
def any_(items: Column) -> Column:
    """Whether some element is true. Nulls are skipped."""
    return Column.bools(_count_per_row(items, items.children[0].is_true) > 0, items.valid)


@operator("(items: list<bool>) -> bool", examples={"all([1, 5] > 2)": False})
def all_(items: Column) -> Column:
    """Whether no element is false. Nulls are skipped."""
    flags = items.children[0]
    return Column.bools(_count_per_row(items, flags.valid & (flags.values == 0)) == 0, items.valid)


@operator(_VECTORS, examples={"dot([1, 2], [3, 4])": 11.0})
def dot(a: Column, b: Column) -> Column:
    """The dot product, summed from first to last. Null if the lengths differ or an element is null."""
    return _of_vectors(a, b, as_cosine=False)


@operator(_VECTORS, examples={"cosine([3, 4], [4, 3])": 0.96, "cosine([0, 0], [1, 1])": None})
def cosine(a: Column, b: Column) -> Column:
    """`dot(a, b)` over the product of the vectors' lengths."""
    return _of_vectors(a, b, as_cosine=True)


@operator(
    "(a: map<K, float64>, b: map<K, float64>) -> float64",
    name="dot",
    examples={"dot({'jazz': 2, 'pop': 1}, {'jazz': 0.5, 'rock': 3})": 1.0},
)
def sparse_dot(a: Column, b: Column) -> Column:
    """Of maps, the exact sum of the products under the keys that they share. Nulls are skipped."""
    if len(a) == 1:
        a, b = b, a
    found = get_each(b, keys(a))
    left, right = values(a).null_unless(found.valid).children[0], found.children[0]
    with np.errstate(all="ignore"):
        products = Column.floats(left.values * right.values, left.valid & right.valid)
    overflows = _count_per_row(found, left.valid & right.valid & ~products.valid)
    return sum_(Column.lists(found.offsets, products, found.valid)).null_unless(overflows == 0)


_COMBINERS = {"sum": sum_, "mean": mean, "min": min_, "max": max_}


def _combiner(name: Any) -> object:
    if name.value not in _COMBINERS:
        raise SignatureError(f"must be one of {', '.join(map(repr, _COMBINERS))}")
    return _COMBINERS[name.value]


@operator(
    "(map: map<K, float64>, keys: list<K>, combiner: const string = 'sum') -> float64",
    prepare={"combiner": _combiner},
    examples={"lookup({'a': 1, 'b': 4}, ['a', 'b', 'c'], 'mean')": 2.5},
)
def lookup(map: Column, keys: Column, *, combiner: Any) -> Column:
    """The values found under `keys`, combined by `'sum'`, `'mean'`, `'min'` or `'max'`."""
    return combiner(get_each(map, keys))


def exact_totals(numbers: Column) -> Column:
    """Returns the sum of each list as an `exact` number. No element may be null."""
    owners = owner_rows(numbers.offsets)
    return exact.totals(exact.from_column(numbers.children[0]), owners, owners + 1, len(numbers))


def _count_per_row(items: Column, flags: Bools) -> Ints:
    return np.diff(offsets_of(flags.astype(np.int64))[items.offsets])


def _extreme(items: Column, greatest: bool) -> Column:
    elements, positions = items.children[0], np.empty(len(items), np.int64)
    _find_extremes(order_words(elements), elements.valid, items.offsets, greatest, positions)
    return elements.take(positions)


def _of_vectors(a: Column, b: Column, as_cosine: bool) -> Column:
    results = np.empty(row_count(a, b), np.float64)
    (x,), (y,) = a.children, b.children
    _multiply(
        x.values, x.valid, a.offsets, a.valid, y.values, y.valid, b.offsets, b.valid, as_cosine, results
    )
    return Column.floats(results)


@kernel
def _find_extremes(words: Ints, valid: Bools, offsets: Ints, greatest: bool, positions: OutInts) -> None:
    for row in range(len(positions)):
        best = -1
        for at in range(offsets[row], offsets[row + 1]):
            if valid[at] and (best < 0 or (words[at] > words[best]) == greatest):
                best = at
        positions[row] = best


@kernel
def _multiply(
    x: Floats, x_ok: Bools, a_offsets: Ints, a_ok: Bools,
    y: Floats, y_ok: Bools, b_offsets: Ints, b_ok: Bools,
    as_cosine: bool, results: OutFloats,
) -> None:  # fmt: skip
    for row in range(len(results)):
        (a_start, a_stop), (b_start, b_stop) = (
            bounds_in(a_ok, a_offsets, row),
            bounds_in(b_ok, b_offsets, row),
        )
        known = a_ok[row_in(a_ok, row)] & b_ok[row_in(b_ok, row)] & (a_stop - a_start == b_stop - b_start)
        xy = xx = yy = 0.0
        for place in range(a_stop - a_start if known else 0):
            i, j = np.uint64(a_start + place), np.uint64(b_start + place)
            known &= x_ok[i] & y_ok[j]
            xy, xx, yy = xy + x[i] * y[j], xx + x[i] * x[i], yy + y[j] * y[j]
        scale = math.sqrt(xx) * math.sqrt(yy) if as_cosine else 1.0
        results[row] = xy / scale if known and scale < np.inf else np.nan
