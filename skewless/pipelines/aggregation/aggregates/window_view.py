"""The input of an aggregate's finishing function: rows of state, and the queries that each counts for."""

from skewless.pipelines.aggregation.aggregates.families import Family, StateColumns
from skewless.pipelines.aggregation.windows import Spans
from skewless.pipelines.columns import Column, exact, group_codes, order_words
from skewless.pipelines.jit import Floats, Ints
from skewless.pipelines.resources import lazy


class FamilyRows:
    """Holds a family's rows of state, and caches what is the same for every window over them."""

    def __init__(self, family: Family, state: StateColumns, time_ms: Ints) -> None:
        self.family = family
        self.state = state
        self.time_ms = time_ms

    @lazy
    def are_single_events(self) -> bool:
        """Whether every row of a `Sums` state stands for just one event."""
        return bool(self.state[0].values.max(initial=1) == 1)

    @lazy
    def order_words(self) -> Ints:
        return order_words(self.state[0])


class WindowView:
    """Holds rows of state together with their spans in one window.

    All aggregates over that window get the same view, so a sweep that several of them need runs once.
    """

    def __init__(self, rows: FamilyRows, spans: Spans, query_time_ms: Ints) -> None:
        self.rows = rows
        self.family, self.state, self.time_ms = rows.family, rows.state, rows.time_ms
        self.spans = spans
        self.query_time_ms = query_time_ms
        self._power_sums: dict[int, Column] = {}

    @lazy
    def count(self) -> Ints:
        """The number of events that each query sees, for a `Sums` state."""
        return self.spans.counts if self.rows.are_single_events else self.spans.totals(self.state[0].values)

    def power_sum(self, power: int) -> Column:
        """Returns each query's exact sum of the values to that power, for a `Sums` state."""
        if power not in self._power_sums:
            self._power_sums[power] = self.spans.exact_totals(self.state[power])
        return self._power_sums[power]

    @lazy
    def float_sum(self) -> Floats:
        """Each query's sum, rounded to a float, for a `Sums` state."""
        return exact.to_floats(self.power_sum(1))

    @lazy
    def distinct(self) -> Ints:
        """The number of distinct values that each query sees in the state's first column."""
        return self.spans.only_newest(*group_codes(self.state[:1])).counts
