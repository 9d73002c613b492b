"""Records in a day's manifest what the day was made from, and tells from that whether it is up to date."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from skewless.offline.engines import Span
from skewless.offline.index import FEATURES, TRUNCATED, DayInputs, Dependency, IndexedHistory

_SETTINGS = "definitions or options"


class DayStatus(NamedTuple):
    """`reason` says why a day is not up to date. It cannot be written again if inputs of it are `lost`."""

    reason: str | None
    lost: str | None = None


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
        lost = _lost_inputs(manifest, found)
        if manifest.get("waiting_for"):
            return DayStatus("unfinished", lost)
        if not recorded:
            return DayStatus("its inputs were not recorded", lost)
        changed = [
            name
            for name in found | recorded
            if found.get(name, {}).get("digest") != recorded.get(name, {}).get("digest")
            and not found.get(name, {}).get("lost")
        ]
        changed = [_SETTINGS] if _SETTINGS in changed else changed
        return DayStatus(f"changed: {', '.join(changed)}" if changed else None, lost)

    def _dependencies(self, days: range, has_backfilled: bool) -> dict[str, Dependency]:
        found = self.inputs(self.history, Span.of_days(days), has_backfilled)
        return {_SETTINGS: lambda _: {"digest": self.settings}, **found}


def _lost_inputs(manifest: Mapping[str, Any], found: Mapping[str, Mapping[str, Any]]) -> str | None:
    """Names what a day was made from and is gone, for a message.

    An unfinished day is finished with the features that are left, since retention takes some of a window of
    `all` every day.
    """
    if not manifest["rows"]:
        return None
    if any(record.get("lost") for record in found.values()):
        return "stage logs"
    names = [
        name
        for name, record in found.items()
        if record.get(TRUNCATED) and not (manifest.get("waiting_for") and name.startswith(FEATURES))
    ]
    return f"the oldest {' and '.join(names)}" if names else None
