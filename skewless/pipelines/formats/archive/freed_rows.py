"""The record of which rows `gc` has freed from the archive."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from skewless.pipelines.aggregation.state import lifetime_ms
from skewless.pipelines.specs import DAY_MS, TIMELESS_MS, Group


@dataclass
class FreedRows:
    """Records which rows of one source are no longer in the archive.

    Each of the `periods` is a list of four numbers: its first and last millisecond, the time of its newest
    freed row, and how many rows the archive had in it. For a table, `keys` lists the keys, as columns, under
    which the archive still has every latest row.
    """

    periods: list[list[int]] = field(default_factory=list)
    keys: list[list[str]] = field(default_factory=list)

    def note_day(self, day: int, newest_ms: int, rows: int) -> None:
        """Records that rows of one day were freed. Days are counted from the start of 1970."""
        bounds = [day * DAY_MS, (day + 1) * DAY_MS - 1]
        known = next((period for period in self.periods if period[:2] == bounds), None)
        if known is None:
            self.periods.append([*bounds, newest_ms, rows])
        else:
            known[2:] = max(known[2], newest_ms), max(known[3], rows)

    def covered_by(self, group: Group, time_ms: int) -> list[list[int]]:
        """Returns the periods with a freed event that the group's windows reach at `time_ms`."""
        return [period for period in self.periods if period[2] > time_ms - lifetime_ms(group)]


def freed_by_source(notes: Mapping[str, Any]) -> dict[str, FreedRows]:
    """Parses the content of `trimmed.json`, which is keyed by each source's `rows_fingerprint`.

    Release 0.1.0 stored only the time of the newest freed event, which becomes a period of its own.
    """
    return {
        source: FreedRows([[noted, noted, noted, 1]]) if isinstance(noted, int) else FreedRows(**noted)
        for source, noted in notes.items()
        if noted != TIMELESS_MS
    }
