"""The record of which rows `gc` has freed from the archive."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from skewless.pipelines.aggregation.state import lifetime_ms
from skewless.pipelines.specs import DAY_MS, TIMELESS_MS, Group


@dataclass
class FreedRows:
    """What is gone of one source.

    Each of the `periods` is its first and last millisecond, the time of its newest freed row, and how many
    rows the archive had in it. A table still has its latest rows under each of the `keys`.
    """

    periods: list[list[int]] = field(default_factory=list)
    keys: list[list[str]] = field(default_factory=list)

    def note_day(self, day: int, newest_ms: int, rows: int) -> None:
        bounds = [day * DAY_MS, (day + 1) * DAY_MS - 1]
        known = next((period for period in self.periods if period[:2] == bounds), None)
        if known is None:
            self.periods.append([*bounds, newest_ms, rows])
        else:
            known[2:] = max(known[2], newest_ms), max(known[3], rows)

    def covered_by(self, group: Group, time_ms: int) -> list[list[int]]:
        """The periods with a freed event that the group's windows cover for a request at that time."""
        return [period for period in self.periods if period[2] > time_ms - lifetime_ms(group)]


def freed_by_source(notes: Mapping[str, Any]) -> dict[str, FreedRows]:
    """Reads the notes of `trimmed.json`, which go by the meaning of a source's rows.

    Release 0.1.0 noted only the time of the newest freed event, so that one stands for them all.
    """
    return {
        meaning: FreedRows([[noted, noted, noted, 1]]) if isinstance(noted, int) else FreedRows(**noted)
        for meaning, noted in notes.items()
        if noted != TIMELESS_MS
    }
