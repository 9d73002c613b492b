"""Records in a day's manifest what the day was made from, and tells from that whether it is up to date."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from skewless.offline.engines import Span
from skewless.offline.index import FEATURES, DayInputs, Dependency, IndexedHistory

_SETTINGS = "definitions or options"


class DayStatus(NamedTuple):
    """`reason` says why a day is not up to date. One that `is_lost` cannot be written as it was."""

    reason: str | None
    is_lost: bool = False


@dataclass(frozen=True)
class DayRecords:
    """`settings` is a fingerprint of all that decides the output, apart from the rows that are read."""

    history: IndexedHistory
    inputs: DayInputs
    settings: str

    def of(self, days: range, *, has_backfilled: bool) -> dict[str, Any]:
        """Returns the record of each input of these days."""
        return {name: find(None) for name, find in self._dependencies(days, has_backfilled).items()}

    def look_ahead(self, days: range) -> None:
        """Indexes the inputs of several days in one go, which is faster than for one day after another.

        If this is done before they are read, a change in between makes the days stale and is not missed.
        """
        self.of(days, has_backfilled=False)

    def status(self, day: int, manifest: Mapping[str, Any] | None) -> DayStatus:
        """Judges a day by its manifest, which is None if the day or one of its files is missing."""
        if manifest is None:
            return DayStatus("missing")
        recorded = manifest.get("inputs", {})
        has_backfilled = any(name.startswith(FEATURES) for name in recorded)
        found = {
            name: find(recorded.get(name) if recorded else {})
            for name, find in self._dependencies(range(day, day + 1), has_backfilled).items()
        }
        is_lost = bool(manifest["rows"]) and any(record.get("lost") for record in found.values())
        if manifest.get("waiting_for"):
            return DayStatus("unfinished", is_lost)
        if not recorded:
            return DayStatus("its inputs were not recorded", is_lost)
        changed = [
            name
            for name in found | recorded
            if found.get(name, {}).get("digest") != recorded.get(name, {}).get("digest")
            and not found.get(name, {}).get("lost")
        ]
        changed = [_SETTINGS] if _SETTINGS in changed else changed
        return DayStatus(f"changed: {', '.join(changed)}" if changed else None, is_lost)

    def _dependencies(self, days: range, has_backfilled: bool) -> dict[str, Dependency]:
        found = self.inputs(self.history, Span.of_days(days), has_backfilled)
        return {_SETTINGS: lambda _: {"digest": self.settings}, **found}
