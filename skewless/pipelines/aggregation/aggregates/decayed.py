"""Counts and sums in which an event's weight halves with every half-life.

Multiplying a running total by a decay factor would make the result depend on the order of events. Here time
is cut into eras of 64 half-lives, an event's weight is fixed against the end of its era, and each era has an
exact sum. A request scales the sums of its own era and the one before to its time.
"""

from dataclasses import dataclass

import numpy as np

from skewless.pipelines.aggregation.aggregates.families import StateColumns, Sums, ones
from skewless.pipelines.aggregation.aggregates.registry import NUMBERS, Option, aggregate, int_option
from skewless.pipelines.aggregation.aggregates.window_view import WindowView
from skewless.pipelines.aggregation.windows import Extent, Spans
from skewless.pipelines.columns import FLOAT64, Column, exact
from skewless.pipelines.jit import Floats, Ints, kernel
from skewless.pipelines.specs import Aggregation, Window

_HALF_LIVES_IN_ERA = 64
_LN_2 = 0.6931471805599453
_HALF_LIFE = {"half_life": Option("duration")}


@dataclass(frozen=True)
class DecayedSums(Sums):
    """Keeps a count and an exact sum of decayed weights, each weight taken at the end of its event's era."""

    half_life_ms: int
    is_count: bool

    @property
    def era_ms(self) -> int:
        return _HALF_LIVES_IN_ERA * self.half_life_ms

    @property
    def horizon(self) -> Extent:
        return (Window(self.era_ms, self.era_ms),)

    def state(self, values: StateColumns, time_ms: Ints) -> StateColumns:
        halvings, fractions = self.halvings(self.era_ms - time_ms % self.era_ms)
        weights = exact.from_column(Column.floats(np.ldexp(fractions, -halvings)))
        return ones(len(time_ms)), weights if self.is_count else exact.product(
            weights, exact.from_column(values[0])
        )

    def halvings(self, elapsed_ms: Ints) -> tuple[Ints, Floats]:
        """Returns the decay over `elapsed_ms`, as whole halvings and a factor from 1 down to a half."""
        whole, rest_ms = np.divmod(elapsed_ms, self.half_life_ms)
        return whole, _half_to_the(rest_ms / self.half_life_ms)


@aggregate(
    keeps=lambda spec: DecayedSums(1, int_option(spec, "half_life"), is_count=True),
    gives=FLOAT64,
    requires_of=False,
    options=_HALF_LIFE,
    changes_with_time=True,
    example=("half_life: 1s", 0.96875),
)
def decayed_count(view: WindowView, spec: Aggregation) -> Column:
    """The sum of `0.5 ** (age / half_life)` over events, or with `of`, over values. Events are ignored from
    some age between 64 and 128 half-lives."""
    return _decayed(view)


@aggregate(
    keeps=lambda spec: DecayedSums(1, int_option(spec, "half_life"), is_count=False),
    takes=NUMBERS,
    gives=FLOAT64,
    options=_HALF_LIFE,
    changes_with_time=True,
    example=("of: price, half_life: 1s", 2.6875),
)
def decayed_sum(view: WindowView, spec: Aggregation) -> Column:
    """The sum of the values, each weighed as in `decayed_count`."""
    return _decayed(view)


def _decayed(view: WindowView) -> Column:
    family, spans = view.family, view.spans
    assert isinstance(family, DecayedSums)
    row_eras, (eras, into_era_ms) = (
        view.time_ms // family.era_ms,
        np.divmod(view.query_time_ms, family.era_ms),
    )
    halvings, fractions = family.halvings(into_era_ms)
    total = np.zeros(spans.queries)
    # A query sees two eras, so one is even and the other odd.
    for parity in (0, 1):
        era = Spans(spans.seen_at, np.where(row_eras & 1 == parity, spans.gone_at, 0), spans.queries)
        shifts = np.where(eras & 1 == parity, _HALF_LIVES_IN_ERA, 0) - halvings
        # Halved and doubled again, so that a sum which fits does not overflow before it is scaled.
        halves = exact.to_floats(era.exact_totals(view.state[1]), shifts=shifts - 1)
        with np.errstate(all="ignore"):
            total += halves * (2 * fractions)
    return Column.floats(total)


@kernel
def _half_to_the(powers: Floats) -> Floats:
    """Returns `0.5**power` for powers from 0 to 1. It sums a series, as `exp2` differs between platforms."""
    results = np.empty(len(powers), np.float64)
    for row in range(len(powers)):
        series = 1.0
        for term in range(18, 0, -1):
            series = 1.0 + series * (powers[row] * _LN_2) / term
        results[row] = 1.0 / series
    return results
