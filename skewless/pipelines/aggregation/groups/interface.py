"""The interface of a group's engine, which is the same for a source of events and for a table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from skewless.pipelines.aggregation.groups.sorted_rows import SortedRows
from skewless.pipelines.aggregation.windows import Queries
from skewless.pipelines.columns import Column
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import SourceRows


@dataclass(frozen=True)
class GroupValues:
    """The features of one group, with one row for each query.

    Attributes:
        hits: A mask of the queries for which some row of the source counted.
        capped: For each feature, the number of queries in which a cap made it null.
        rows: If set, `features` holds a table's whole columns, and this is each query's row in them.
        until_ms: When states were read, the first time at which each might give another result.
    """

    features: dict[str, Column]
    hits: Bools
    capped: dict[str, int] = field(default_factory=dict)
    rows: Ints | None = None
    until_ms: Ints | None = None


class GroupEngine(Protocol):
    """Computes one group's features, and maintains its states.

    A *state* is the bytes that the store keeps for one key, or null if the key has none. Reading a state at
    or after the time of its last merge gives the same features as reading all of the key's rows.
    """

    def check(self, rows: SourceRows) -> None:
        """Raises `InputError` if the rows contradict each other."""

    def read_rows(
        self, sorted_rows: SortedRows, queries: Queries, names: Sequence[str], earlier: Column | None = None
    ) -> GroupValues:
        """Computes the named features for each query, from the source's rows. This is the offline path.

        `earlier` may hold a state for each key with the rest of its rows. That must have been merged no later
        than the key's first query.
        """

    def combine(self, states: Column, now_ms: int) -> Column:
        """Combines states that were built from different rows of one key into a single state."""

    def merge(self, states: Column, sorted_rows: SortedRows, now_ms: int) -> Column:
        """Adds new rows to each key's state, drops what has expired by `now_ms`, and returns the states."""

    def read_states(self, states: Column, time_ms: int | Ints, names: Sequence[str]) -> GroupValues:
        """Computes the named features from each state, as of `time_ms`. This is the online path."""
