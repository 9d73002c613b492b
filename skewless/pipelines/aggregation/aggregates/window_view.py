"""What an aggregate is given to finish."""

from skewless.pipelines.aggregation.aggregates.families import Family, StateColumns
from skewless.pipelines.aggregation.windows import Spans
from skewless.pipelines.columns import Column, exact, group_codes, order_words
from skewless.pipelines.jit import Floats, Ints
from skewless.pipelines.resources import lazy


class FamilyRows:
    """A family's rows, and what holds of them in every window."""

    def __init__(self, family: Family, state: StateColumns, time_ms: Ints) -> None:
        self.family = family
        self.state = state
        self.time_ms = time_ms

    @lazy
    def are_single_events(self) -> bool:
        """Of `Sums`."""
        return bool(self.state[0].values.max(initial=1) == 1)

    @lazy
    def order_words(self) -> Ints:
        return order_words(self.state[0])


class WindowView:
    """A family's rows as one window shows them to each query. Aggregates of one window share its sweeps."""

    def __init__(self, rows: FamilyRows, spans: Spans, query_time_ms: Ints) -> None:
        self.rows = rows
        self.family, self.state, self.time_ms = rows.family, rows.state, rows.time_ms
        self.spans = spans
        self.query_time_ms = query_time_ms
        self._power_sums: dict[int, Column] = {}

    @lazy
    def count(self) -> Ints:
        """The count that `Sums` holds."""
        return self.spans.counts if self.rows.are_single_events else self.spans.totals(self.state[0].values)

    def power_sum(self, power: int) -> Column:
        """An exact sum that `Sums` holds."""
        if power not in self._power_sums:
            self._power_sums[power] = self.spans.exact_totals(self.state[power])
        return self._power_sums[power]

    @lazy
    def float_sum(self) -> Floats:
        return exact.to_floats(self.power_sum(1))

    @lazy
    def distinct(self) -> Ints:
        """How many values the state's first column has."""
        return self.spans.only_newest(*group_codes(self.state[:1])).counts
