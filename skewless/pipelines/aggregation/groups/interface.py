"""What the engine does for a group of stored features, whether its source holds events or a table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from skewless.pipelines.aggregation.windows import Queries, Timeline
from skewless.pipelines.columns import Column
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import SourceRows


@dataclass(frozen=True)
class GroupValues:
    """One row for each query. `hits` is where a row of the source counted; `capped` where a cap gave null.

    With `rows`, the features are a table's whole columns, and each query's values are those of its row.
    A reading of states has `until_ms`: the first time at which each state might read otherwise.
    """

    features: dict[str, Column]
    hits: Bools
    capped: dict[str, int] = field(default_factory=dict)
    rows: Ints | None = None
    until_ms: Ints | None = None


@dataclass(frozen=True)
class SortedRows:
    """A source's `rows`, of which those in `order` make up the timeline."""

    rows: SourceRows
    order: Ints
    timeline: Timeline

    def column(self, name: str) -> Column:
        return self.rows.columns[name].take(self.order)


class GroupEngine(Protocol):
    """A state is one packed value for a key, and null where the key has none.

    Reading a state at or after the time it was merged gives what reading all of its rows would.
    """

    def check(self, rows: SourceRows) -> None:
        """Refuses rows that contradict each other."""

    def read_rows(
        self, arranged: SortedRows, queries: Queries, names: Sequence[str], earlier: Column | None = None
    ) -> GroupValues:
        """`earlier` has the state of each key's other rows, merged no later than its first query."""

    def combine(self, states: Column, now_ms: int) -> Column:
        """One state, from states that were merged from different rows of one key."""

    def merge(self, states: Column, arranged: SortedRows, now_ms: int) -> Column:
        """The state of each key once it has taken in its new rows."""

    def read_states(self, states: Column, time_ms: int | Ints, names: Sequence[str]) -> GroupValues: ...
