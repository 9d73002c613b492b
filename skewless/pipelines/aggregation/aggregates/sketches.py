"""Approximate aggregates. Each sketch depends on the set of values alone, never on their order."""

from dataclasses import dataclass

import numpy as np

from skewless.pipelines.aggregation.aggregates.families import Picking, StateColumns, Tally, ones
from skewless.pipelines.aggregation.aggregates.registry import Option, aggregate, int_option
from skewless.pipelines.aggregation.aggregates.window_view import WindowView
from skewless.pipelines.aggregation.windows import Picks, Spans, nth_least, top_rows
from skewless.pipelines.columns import (
    FLOAT64,
    INT64,
    Column,
    group_codes,
    hash_text,
    list_of,
    offsets_of,
    pack,
    ranked,
    stable_order,
)
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Aggregation

_BIN_BITS = 8
_ALL_BINS = 2 ** (12 + _BIN_BITS)


@dataclass(frozen=True)
class LeastHashes(Picking):
    """Keeps the `size` least 63-bit hashes of the values: the k-minimum-values sketch."""

    def state(self, values: StateColumns, time_ms: Ints) -> StateColumns:
        return (Column.ints(hash_text(pack(values)) & np.iinfo(np.int64).max),)

    def pick(self, state: StateColumns, spans: Spans, k: int) -> Picks:
        return top_rows(spans.only_newest(*group_codes(state)), k, stable_order(~state[0].values))


@dataclass(frozen=True)
class Bins(Tally):
    """Counts values in bins by sign, exponent and leading bits. A bin's value is its bound nearer to zero."""

    def state(self, values: StateColumns, time_ms: Ints) -> StateColumns:
        fractions, exponents = np.frexp(values[0].values.astype(np.float64))
        bounds = np.ldexp(np.trunc(np.ldexp(fractions, _BIN_BITS)), exponents - _BIN_BITS)
        return Column.floats(bounds), ones(len(time_ms))


@aggregate(
    keeps=lambda spec: LeastHashes(max(int_option(spec, "k"), 2)),
    gives=INT64,
    options={"k": Option("count", 1024)},
    example=("of: item", 3),
)
def approx_count_distinct(view: WindowView, spec: Aggregation) -> Column:
    """About how many different values there are: exact below `k`, then with a standard error of
    `1 / sqrt(k)`, which is 3% by default. Keeps at most `k` hashes for each step."""
    k, hashes = max(int_option(spec, "k"), 2), view.state[0]
    distinct = view.spans.only_newest(*group_codes([hashes]))
    kth = hashes.take(top_rows(distinct, k, stable_order(~hashes.values), skip=k - 1).best)
    estimates = np.clip(np.rint((k - 1) * 2.0**63 / (kth.values + 1.0)), k, 2.0**62).astype(np.int64)
    return Column.ints(np.where(kth.valid, estimates, distinct.counts))


@aggregate(
    keeps=lambda spec: Bins(_ALL_BINS),
    takes=(INT64, FLOAT64),
    gives=list_of(FLOAT64),
    options={"quantiles": Option("shares")},
    example=("of: price, quantiles: [0.5, 1.0]", [2.0, 8.0]),
)
def approx_quantiles(view: WindowView, spec: Aggregation) -> Column:
    """For each of `quantiles`, the value of rank `ceil(q * n)`, cut toward zero by less than 0.8%; whole
    numbers up to 256 are exact. Keeps, for each step, at most 128 counts for each doubling of the values."""
    weights, shares = view.state[1].values, np.array(spec.options["quantiles"])
    counts = view.spans.totals(weights)
    offsets = offsets_of((counts > 0) * len(shares))
    totals = counts[counts > 0, None]
    above = np.ceil(totals * shares)
    # The product may round up past a whole number, as 0.55 * 100 does. The quotient 55 / 100 is 0.55.
    places = np.maximum(above - ((above - 1) / totals >= shares), 1).astype(np.int64).ravel()
    ranks, bounds = ranked(view.state[0])
    return Column.lists(offsets, bounds.take(nth_least(view.spans, ranks, weights, offsets, places)))
