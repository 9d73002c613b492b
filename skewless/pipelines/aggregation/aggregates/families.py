"""The kinds of state that aggregates keep.

A family turns events into rows of state, and merges rows that no window can tell apart into fewer. The
invariant: an aggregate reads merged rows exactly as it reads the rows they came from. So backfill, which
never merges, and the store, which always does, share every line that computes a value.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from skewless.pipelines.aggregation.windows import Extent, Picks, Spans, top_rows
from skewless.pipelines.columns import Column, exact, first_rows, group_codes, order_words, stable_order
from skewless.pipelines.jit import Bools, Ints

StateColumns = tuple[Column, ...]


@dataclass(frozen=True)
class Family(ABC):
    """State of a greater `size` serves every aggregate that a lesser one does."""

    size: int

    is_ordered: ClassVar[bool] = False
    """Whether the order of events that have one time matters."""
    is_stepped: ClassVar[bool] = True
    """Whether rows merge only within a step. If not, all of a key's rows merge, whatever the window."""

    @property
    def horizon(self) -> Extent:
        """Events outside it are ignored, and rows never merge across its steps, whatever the window."""
        return ()

    def state(self, values: StateColumns, time_ms: Ints) -> StateColumns:
        """One row of state for each event."""
        return values

    @abstractmethod
    def merge(self, state: StateColumns, sets: Spans) -> tuple[Ints, StateColumns | None]:
        """The rows that stand for each of the sets, and their state if it is not what it was."""

    def needed(self, state: StateColumns, keys: Spans) -> Bools | None:
        """Which merged rows to keep, if some can only ever be read as past the cap."""
        return None


@dataclass(frozen=True)
class Sums(Family):
    """A count, then the exact sums of the values' powers from 1 to `size`."""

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
    """A value and its count. `size` is the cap on distinct values."""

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
    """Keeps the events that it picks, as they are."""

    @abstractmethod
    def pick(self, state: StateColumns, spans: Spans, k: int) -> Picks: ...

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
    """The newest event of each value."""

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
    """Drops the rows behind a key's newest `cap + 1` distinct values: a window that reaches them is null."""
    if len(values) <= cap:
        return None
    oldest_needed = top_rows(keys.only_newest(*group_codes([values])), cap + 1, skip=cap).best
    return np.arange(len(values)) >= oldest_needed[keys.seen_at]
