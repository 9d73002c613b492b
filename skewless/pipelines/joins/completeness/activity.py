"""Counts a source's rows minute by minute, which is all that is needed to judge whether it is complete."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from skewless.pipelines.columns import NO_INTS
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import DAY_MS, Source, SourceRows

MINUTE_MS = 60_000
DAY_MINUTES = DAY_MS // MINUTE_MS

# A lag from event to arrival is rounded up to one of these. A longer one is taken for a broken clock.
_LAGS_MS = np.append(0, np.geomspace(10, 90 * DAY_MS, 256)).astype(np.int64)
_SHARE_AWAITED = 0.999


@dataclass(frozen=True)
class Activity:
    """Holds, for each minute that has rows, the times of its first and last row and its number of rows.

    Where the source declares `arrival`, `arrived_ms` is the latest one, and `lags` counts the rows by how
    long they took to arrive. The activities of batches add up to the same whole in any order.
    """

    first_ms: Ints
    last_ms: Ints
    rows: Ints
    arrived_ms: int = 0
    lags: Ints = field(default_factory=lambda: np.zeros(len(_LAGS_MS), np.int64))

    @staticmethod
    def of(leaf: Source, rows: SourceRows, now_ms: int) -> Activity:
        """Counts the rows that have arrived by `now_ms`. No row counts as later than its arrival."""
        time_ms, arrival_ms = rows.time_ms, rows.arrival_ms
        if not (has_arrived := arrival_ms <= now_ms).all():
            time_ms, arrival_ms = time_ms[has_arrived], arrival_ms[has_arrived]
        if leaf.arrival is None:
            return Activity.at(time_ms)
        seen = Activity.at(np.minimum(time_ms, arrival_ms))
        lags = np.bincount(_LAGS_MS.searchsorted(arrival_ms - time_ms), minlength=len(_LAGS_MS))
        arrived_ms = int(arrival_ms.max(initial=0))
        return Activity(seen.first_ms, seen.last_ms, seen.rows, arrived_ms, lags[: len(_LAGS_MS)])

    @staticmethod
    def at(time_ms: Ints) -> Activity:
        """Returns the activity of rows with these times."""
        time_ms = np.sort(time_ms)
        starts = _run_starts(time_ms // MINUTE_MS)
        rows = np.diff(starts, append=len(time_ms))
        return Activity(time_ms[starts], time_ms[starts + rows - 1], rows)

    @staticmethod
    def total(parts: Iterable[Activity]) -> Activity:
        parts = [Activity(NO_INTS, NO_INTS, NO_INTS), *parts]
        first_ms = np.concatenate([part.first_ms for part in parts])
        order = np.argsort(first_ms, kind="stable")
        starts = _run_starts(first_ms[order] // MINUTE_MS)
        return Activity(
            first_ms[order[starts]],
            np.maximum.reduceat(np.concatenate([part.last_ms for part in parts])[order], starts),
            np.add.reduceat(np.concatenate([part.rows for part in parts])[order], starts),
            max(part.arrived_ms for part in parts),
            np.sum([part.lags for part in parts], axis=0),
        )

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def minutes(self) -> Ints:
        return self.first_ms // MINUTE_MS

    @property
    def complete_ms(self) -> int | None:
        """The time before which the source has all of its rows, apart from gaps, or None if it has none.

        That is the time of its newest row. If rows arrive out of order, it is early enough for all but one
        in a thousand to have arrived.
        """
        if not len(self):
            return None
        newest_ms, totals = int(self.last_ms[-1]), np.cumsum(self.lags)
        if not totals[-1]:
            return newest_ms
        lag_ms = int(_LAGS_MS[totals.searchsorted(totals[-1] * _SHARE_AWAITED)])
        return min(newest_ms, self.arrived_ms - lag_ms)

    def rows_before(self, minutes: Ints) -> Ints:
        """Returns the number of rows before each of these minutes."""
        return self._totals[self.minutes.searchsorted(minutes)]

    @cached_property
    def _totals(self) -> Ints:
        return np.append(0, np.cumsum(self.rows))

    def where(self, keep: Bools | slice) -> Activity:
        """Returns the activity of only some of the minutes."""
        return Activity(self.first_ms[keep], self.last_ms[keep], self.rows[keep], self.arrived_ms, self.lags)


def _run_starts(ordered: Ints) -> Ints:
    return np.flatnonzero(np.diff(ordered, prepend=ordered[:1] - 1))
