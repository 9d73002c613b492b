"""Describes where a source lacks rows, either in a gap or after its end, and whose samples that affects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skewless.pipelines.intake.values import iso_time
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins.completeness.activity import Activity
from skewless.pipelines.joins.completeness.gaps import Gap, gaps_in_labels
from skewless.pipelines.joins.completeness.trickles import LASTING_HOURS, without_trickle
from skewless.pipelines.joins.outcomes import ImpressionOutcome
from skewless.pipelines.specs import Label

_RATE_FELL = (
    "its rate fell to under a twentieth of the usual, which is accepted once it has had rows at that rate in "
    f"{LASTING_HOURS} different hours"
)

_FOREVER_MS = 2**62


class LabelReach(NamedTuple):
    """Events can count for a sample from `early_ms` before its impression to `within_ms` after it."""

    early_ms: int
    within_ms: int


@dataclass(frozen=True)
class Shortfall:
    """A time span in which `source` lacks rows: after `after_ms` and before `before_ms`.

    With no `before_ms`, the source has not gone on yet, and with neither time it has no rows at all. The
    impressions from `first_ms` to `last_ms` are affected. If `is_trickle`, the span has a few rows, but too
    few to count.
    """

    source: str
    after_ms: int | None
    before_ms: int | None
    first_ms: int
    last_ms: int = _FOREVER_MS
    is_trickle: bool = False

    @staticmethod
    def of_gap(source: str, gap: Gap, reach: LabelReach) -> Shortfall:
        first_ms, last_ms = gap.after_ms - reach.within_ms + 1, gap.before_ms + reach.early_ms - 1
        return Shortfall(source, *gap, first_ms, last_ms)

    @staticmethod
    def of_end(source: str, complete_ms: int | None, within_ms: int) -> Shortfall:
        first_ms = -_FOREVER_MS if complete_ms is None else complete_ms - within_ms + 1
        return Shortfall(source, complete_ms, None, first_ms)

    @property
    def outcome(self) -> ImpressionOutcome:
        return ImpressionOutcome.PENDING if self.before_ms is None else ImpressionOutcome.LABEL_GAP

    def __str__(self) -> str:
        if self.after_ms is None:
            return f"source {self.source!r} has no rows up to now"
        if self.before_ms is None:
            lack = f"is known to be complete only up to {iso_time(self.after_ms)}"
        else:
            lack = f"has a gap from {iso_time(self.after_ms)} to {iso_time(self.before_ms)}"
        return f"source {self.source!r} {lack}" + (f" ({_RATE_FELL})" if self.is_trickle else "")


def reaches_of(labels: Mapping[str, Label]) -> dict[str, LabelReach]:
    """Returns the reach of each label source, or each member of a union. Windows add up along `after`."""
    chains: dict[str | None, LabelReach] = {None: LabelReach(0, 0)}
    reaches: dict[str, LabelReach] = {}
    for name, label in labels.items():
        early_ms, within_ms = chains[label.after]
        chains[name] = chain = LabelReach(early_ms + label.early_ms, within_ms + label.within_ms)
        for leaf in label.source.leaves if label.source else ():
            reaches[leaf.name] = LabelReach(*map(max, chain, reaches.get(leaf.name, chain)))
    return reaches


def label_shortfalls(
    source: str, events: Activity, impressions: Activity, reach: LabelReach
) -> tuple[list[Shortfall], Shortfall]:
    """Returns the gaps in a label source, and the end after which it is not known to be complete."""
    counted = without_trickle(events, impressions)
    strays_ms = np.append(np.setdiff1d(events.first_ms, counted.first_ms), _FOREVER_MS)

    def explained(shortfall: Shortfall) -> Shortfall:
        next_stray_ms = strays_ms[strays_ms.searchsorted(shortfall.after_ms or 0, "right")]
        return replace(shortfall, is_trickle=bool(next_stray_ms < (shortfall.before_ms or _FOREVER_MS)))

    gaps = gaps_in_labels(counted, impressions, reach.within_ms)
    end = Shortfall.of_end(source, counted.complete_ms, reach.within_ms)
    return [explained(Shortfall.of_gap(source, gap, reach)) for gap in gaps], explained(end)


def concerned_by(shortfalls: Sequence[Shortfall], time_ms: Ints) -> Ints:
    """Returns, for each impression time, the index of a shortfall that affects it, or -1."""
    firsts = np.array([-_FOREVER_MS - 1, *(shortfall.first_ms for shortfall in shortfalls)])
    lasts = np.array([-_FOREVER_MS - 1, *(shortfall.last_ms for shortfall in shortfalls)])
    order = np.argsort(firsts, kind="stable")
    furthest = np.maximum.accumulate(lasts[order])
    owners = order[furthest.searchsorted(furthest)] - 1
    begun = firsts[order].searchsorted(time_ms, "right") - 1
    return np.where(time_ms <= furthest[begun], owners[begun], -1)
