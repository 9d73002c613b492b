"""The families of state that aggregates keep. For example, `count`, `sum` and `mean` all keep `Sums`.

A family turns each event into a row of state, and merges rows that no window can tell apart.

Invariant: an aggregate gives the same result from merged rows as from the rows that they came from. So
backfill, which never merges, and the store, which always does, share every line that computes a value.

Stored states are fingerprinted with these class and field names, so they must not be renamed.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from skewless.pipelines.aggregation.windows import Extent, Picks, Spans, top_rows
from skewless.pipelines.columns import Column, exact, first_rows, group_codes, order_words, stable_order
from skewless.pipelines.jit import Bools, Ints

StateColumns = tuple[Column, ...]
"""The columns of some rows of state. Each family says what its columns are."""


@dataclass(frozen=True)
class Family(ABC):
    """A kind of state that aggregates can share.

    `size` says how much is kept, such as the `k` of `last_k`. State of a greater size also serves every
    aggregate that needs a lesser one.
    """

    size: int

    is_ordered: ClassVar[bool] = False
    """Whether the result depends on the order of events that have the same time."""
    is_stepped: ClassVar[bool] = True
    """Whether only rows of the same step may merge. If not, all of a key's rows merge, whatever the window.
    """

    @property
    def horizon(self) -> Extent:
        """An extra window for every feature. Older events are ignored, and no merge crosses its steps."""
        return ()

    def state(self, values: StateColumns, time_ms: Ints) -> StateColumns:
        """Turns the events' values into one row of state for each event."""
        return values

    @abstractmethod
    def merge(self, state: StateColumns, sets: Spans) -> tuple[Ints, StateColumns | None]:
        """Merges the rows of each set, where a set is the rows that count for one query of `sets`.

        Returns the rows to keep, and their new state, or None if they keep the state that they had.
        """

    def needed(self, state: StateColumns, keys: Spans) -> Bools | None:
        """Returns a mask of the merged rows that are worth keeping under the cap, or None to keep all."""
        return None


@dataclass(frozen=True)
class Sums(Family):
    """Keeps a count, then the exact sums of the values' powers from 1 to `size`."""

    def state(self, values: StateColumns, time_ms: Ints) -> StateColumns:
        powers = [exact.from_column(values[0])] if self.size else []
        while len(powers) < self.size:
            powers.append(exact.product(powers[-1], powers[0]))
        return ones(len(time_ms)), *powers

    def merge(self, state: StateColumns, sets: Spans) -> tuple[Ints, StateColumns | None]:
        sums = (sets.exact_totals(power) for power in state[1:])
        return first_rows(sets.seen_at, sets.queries), (Column.ints(sets.totals(state[0].values)), *sums)


@dataclass(frozen=True)
class Tally(Family):
    """Keeps each distinct value with its count. `size` is the cap on distinct values."""

    def state(self, values: StateColumns, time_ms: Ints) -> StateColumns:
        return values[0], ones(len(time_ms))

    def merge(self, state: StateColumns, sets: Spans) -> tuple[Ints, StateColumns | None]:
        per_value = sets.split(*group_codes(state[:1])).spans
        rows = first_rows(per_value.seen_at, per_value.queries)
        return rows, (state[0].take(rows), Column.ints(per_value.totals(state[1].values)))

    def needed(self, state: StateColumns, keys: Spans) -> Bools | None:
        return within_cap(state[0], keys, self.size)


@dataclass(frozen=True)
class Picking(Family):
    """Keeps the `size` best events unchanged. Subclasses say which are best."""

    @abstractmethod
    def pick(self, state: StateColumns, spans: Spans, k: int) -> Picks:
        """Picks the best `k` rows for each query."""

    def merge(self, state: StateColumns, sets: Spans) -> tuple[Ints, StateColumns | None]:
        return self.pick(state, sets, self.size).rows, None


@dataclass(frozen=True)
class Newest(Picking):
    is_ordered = True
    is_stepped = False

    def pick(self, state: StateColumns, spans: Spans, k: int) -> Picks:
        return top_rows(spans, k)


@dataclass(frozen=True)
class Distinct(Picking):
    """Keeps the newest event of each distinct value."""

    is_stepped = False

    def pick(self, state: StateColumns, spans: Spans, k: int) -> Picks:
        return top_rows(spans.only_newest(*group_codes(state)), k)


@dataclass(frozen=True)
class NewestDistinct(Distinct):
    is_ordered = True


@dataclass(frozen=True)
class Oldest(Picking):
    is_ordered = True

    def pick(self, state: StateColumns, spans: Spans, k: int) -> Picks:
        return top_rows(spans, k, np.arange(len(spans.seen_at) - 1, -1, -1))


@dataclass(frozen=True)
class Greatest(Picking):
    def pick(self, state: StateColumns, spans: Spans, k: int) -> Picks:
        return top_rows(spans, k, stable_order(order_words(state[0])))


@dataclass(frozen=True)
class Least(Picking):
    def pick(self, state: StateColumns, spans: Spans, k: int) -> Picks:
        return top_rows(spans, k, stable_order(~order_words(state[0])))


def ones(length: int) -> Column:
    return Column.ints(np.ones(length, np.int64))


def within_cap(values: Column, keys: Spans, cap: int) -> Bools | None:
    """Returns a mask that drops the rows older than a key's newest `cap + 1` distinct values, or None.

    A window that reaches those rows is over the cap, and so is null whatever they hold.
    """
    if len(values) <= cap:
        return None
    oldest_needed = top_rows(keys.only_newest(*group_codes([values])), cap + 1, skip=cap).best
    return np.arange(len(values)) >= oldest_needed[keys.seen_at]
