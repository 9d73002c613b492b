"""Across a request's candidates"""

import numpy as np

from skewless.pipelines.columns import (
    FLOAT64,
    INT64,
    Column,
    exact,
    group_codes,
    group_rows,
    order_words,
    owner_rows,
    stable_order,
)
from skewless.pipelines.jit import Floats, Ints
from skewless.pipelines.operators.framework import operator
from skewless.pipelines.operators.library.list_reductions import exact_totals


@operator(
    "(x: N, descending: const bool = False) -> int64",
    across=True,
    examples={"request_rank(x)": ([30, 10, 10, None], [3, 1, 1, None])},
)
def request_rank(requests: Column, x: Column, *, descending: bool) -> Column:
    """1 plus the number of candidates with a smaller `x`, or a greater one if `descending`."""
    rows, groups = _by_request(requests, x)
    numbers, owners, places = groups.children[0], owner_rows(groups.offsets), np.arange(len(rows))
    words = order_words(Column.floats(numbers.values + 0.0) if x.type == FLOAT64 else numbers)  # No -0.0.
    order, _ = group_rows(owners, len(groups), stable_order(~words if descending else words))
    is_tie = np.append(False, words[order[1:]] == words[order[:-1]])[: len(rows)]
    starts = groups.offsets[owners]
    first_equal = np.maximum(np.maximum.accumulate(np.where(is_tie, 0, places)), starts)
    return _placed(Column(INT64, numbers.valid, first_equal - starts + 1), rows[order], len(requests))


@operator("(x: N) -> float64", across=True, examples={"request_share(x)": ([1, 3, None], [0.25, 0.75, None])})
def request_share(requests: Column, x: Column) -> Column:
    """`x` over the exact sum of `x` for all candidates."""
    rows, groups = _by_request(requests, x)
    totals = exact.to_floats(exact_totals(groups)).repeat(groups.lengths)
    return _placed(_quotients(groups.children[0].values.astype(np.float64), totals), rows, len(requests))


@operator(
    "(x: float64) -> float64", across=True, examples={"request_zscore(x)": ([1, 3, None], [-1.0, 1.0, None])}
)
def request_zscore(requests: Column, x: Column) -> Column:
    """How many standard deviations `x` lies above the candidates' mean. Null if they are all equal."""
    rows, groups = _by_request(requests, x)
    with np.errstate(over="ignore"):
        deviations = groups.children[0].values - _means(groups)
        squares = deviations * deviations
    owners, overflows = owner_rows(groups.offsets), np.isinf(squares)
    variances = _means(Column.lists(groups.offsets, Column.floats(np.where(overflows, 0.0, squares))))
    variances[np.isin(owners, owners[overflows])] = np.inf
    return _placed(_quotients(deviations, np.sqrt(variances)), rows, len(requests))


def _by_request(requests: Column, x: Column) -> tuple[Ints, Column]:
    """Returns the rows that have a request and a value, sorted by request, and each request's values."""
    x = x.broadcast(len(requests))
    rows, offsets = group_rows(*group_codes([requests.null_unless(x.valid & (requests.values >= 0))]))
    return rows, Column.lists(offsets, x.take(rows))


def _means(groups: Column) -> Floats:
    """Returns, for each element, the float nearest to the true mean of its list."""
    return exact.to_floats(exact_totals(groups), groups.lengths, 1).repeat(groups.lengths)


def _quotients(dividends: Floats, divisors: Floats) -> Column:
    with np.errstate(all="ignore"):
        return Column.floats(dividends / divisors, np.isfinite(divisors))


def _placed(results: Column, rows: Ints, length: int) -> Column:
    """Returns a column of `length` rows that has each result at its row, and null elsewhere."""
    sources = np.full(length, -1)
    sources[rows] = np.arange(len(rows))
    return results.take(sources)
