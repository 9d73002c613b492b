"""One group's features under each suspected explanation."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from skewless.consistency.differences import differing, rounded
from skewless.feature_defs.parsing.schema import Cause
from skewless.offline.lookup import RemoteRows, features_at
from skewless.pipelines.columns import Column
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import GroupRead, Scene, SourceRows

Outcome = Callable[[Sequence[Cause]], dict[str, Column]]
"""A group's features for some requests, from the offline rows as these causes alone would edit them."""


def read_group(
    read: GroupRead,
    keys: Mapping[str, Column],
    time_ms: Ints,
    rows: SourceRows | RemoteRows,
    pins: Ints | None = None,
) -> dict[str, Column]:
    """`keys` has what the scene supplies for the group's key."""
    alone = Scene(read.group.name, {}, {}, (), {}, (read,))
    given = {name: keys[name] for name in read.group.bindings}
    stored = (lambda _: rows) if isinstance(rows, SourceRows) else rows
    return features_at(alone, given, time_ms, stored, pins=pins).columns


def pins_under(causes: Sequence[Cause], pins: Ints) -> Ints:
    return pins if "late_data" in causes else np.maximum(pins, 0)


class GroupTrial:
    """Recomputes the group for some requests. A set of causes costs one sweep for all rows and features."""

    def __init__(self, suspects: Sequence[Cause], outcome: Outcome) -> None:
        self._suspects, self._outcome_under = suspects, outcome
        self._outcomes: dict[int, dict[str, Column]] = {}

    def offline(self, name: str) -> Column:
        return self._outcome(0)[name]

    def causes(self, name: str, served: Column, degraded: Bools) -> dict[Cause, Bools]:
        """The rows in which each cause takes the value from what the files give to what was served."""
        offline, replayed = self.offline(name), self._outcome(self._all)[name]
        differs = differing(offline, served)
        last_bits = differs & rounded(offline, served)
        differs &= ~last_bits
        needed = self._needed(name, differs & ~degraded & differing(offline, replayed))
        found = {cause: (needed >> bit) & 1 == 1 for bit, cause in enumerate(self._suspects)}
        unfounded, nearly = differs & differing(replayed, served), rounded(replayed, served)
        return found | {
            "degraded": differs & degraded & differing(offline, replayed),
            "store_fault": unfounded & ~nearly,
            "rounding": last_bits | (unfounded & nearly) | found.get("rounding", False),
        }

    @property
    def _all(self) -> int:
        return (1 << len(self._suspects)) - 1

    def _needed(self, name: str, rows: Bools) -> Ints:
        """For each row, suspects as bits: together they give the archive's value, and none can be spared."""
        needed, target = np.where(rows, self._all, 0), self._outcome(self._all)[name]
        before = np.zeros_like(needed)
        while (before != needed).any():
            before = needed.copy()
            for bit in (1 << place for place in range(len(self._suspects))):
                for causes in np.unique(needed[needed & bit != 0]).tolist():
                    spared = ~differing(self._outcome(causes & ~bit)[name], target)
                    needed[spared & (needed == causes)] &= ~bit
        return needed

    def _outcome(self, causes: int) -> dict[str, Column]:
        if causes not in self._outcomes:
            self._outcomes[causes] = self._outcome_under(chosen_by(causes, self._suspects))
        return self._outcomes[causes]


def chosen_by(bits: int, suspects: Sequence[Cause]) -> list[Cause]:
    return [cause for bit, cause in enumerate(suspects) if bits >> bit & 1]
