"""What each partition counts of its samples. The counts add up to those of the whole job."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from skewless.offline.engines import FOREVER_MS, Span, add_up, merged_by, take_rows
from skewless.offline.lookup import LookupCounts
from skewless.offline.samples.joined import SelectedSamples
from skewless.pipelines.columns import Column
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.joins import ImpressionOutcome, is_positive, left_out
from skewless.pipelines.joins.completeness import Completeness, Shortfall
from skewless.pipelines.specs import DAY_MS, Scene


@dataclass(frozen=True)
class FeatureCounts:
    """Counts the lookups for the samples that one plan served, or for all samples if there are no logs.

    A group is `rebuilt` from the archive, `backfilled` from history, or taken as it was `logged`. `missing`
    has the columns that are null for want of a record.
    """

    samples: int
    backfilled: LookupCounts
    missing: frozenset[str]
    rebuilt: LookupCounts = field(default_factory=LookupCounts)
    logged: LookupCounts = field(default_factory=LookupCounts)
    degraded: int = 0

    @property
    def lookups(self) -> LookupCounts:
        parts = (self.logged, self.rebuilt, self.backfilled)
        return LookupCounts(
            *(
                {name: n for part in parts for name, n in getattr(part, of).items()}
                for of in ("keys", "hits", "capped")
            )
        )


@dataclass(frozen=True)
class WinCounts:
    logged: int
    request_lost: int
    values_gone: int


class SampleFeatures(NamedTuple):
    """The scene's features for a partition's samples.

    `counts` are by the fingerprint of the plan that served.
    """

    columns: Mapping[str, Column]
    verified: Bools
    degraded: Bools
    counts: Mapping[str, FeatureCounts]
    wins: WinCounts | None = None


@dataclass(frozen=True)
class OutcomeCounts:
    """Counts what became of some impressions. `unverified` samples were left out of a trainer's file."""

    impressions: int
    samples: int
    verified: int
    unverified: int
    left_out: Mapping[str, int]
    positives: Mapping[str, int]

    @staticmethod
    def of(
        outcomes: Ints, bad_rows: int, verified: Bools, is_written: Bools, labels: Mapping[str, Bools]
    ) -> "OutcomeCounts":
        samples, proved = int(is_written.sum()), int(verified.sum())
        positives = {name: int((positive & is_written).sum()) for name, positive in labels.items()}
        reasons = left_out(outcomes, bad_rows)
        return OutcomeCounts(
            len(outcomes) + bad_rows, samples, proved, len(is_written) - samples, reasons, positives
        )

    def to_json(self) -> dict[str, Any]:
        reasons = (outcome.name.lower() for outcome in ImpressionOutcome)
        return {
            "impressions": self.impressions,
            "samples": self.samples,
            "verified": self.verified,
            "left_out": {reason: self.left_out[reason] for reason in reasons if reason in self.left_out}
            | ({"unverified": self.unverified} if self.unverified else {}),
            "labels": {name: {"positives": count} for name, count in self.positives.items()},
        }


@dataclass(frozen=True)
class LabelCounts:
    """Counts a label's `events` and those `matched`, and impressions where it `started` and `happened`."""

    events: int
    matched: int
    started: int
    happened: int


@dataclass(frozen=True)
class SampleCounts:
    """All that the summary and the warnings are made from. `days` are counted only in a daily run.

    `in_span` counts the impressions that the run is for, and `barely_early` those of them that a fast clock
    may have cost. `concerned` counts them by each shortfall of a label source.
    """

    outcomes: OutcomeCounts
    days: Mapping[int, OutcomeCounts]
    labels: Mapping[str, LabelCounts]
    features: Mapping[str, FeatureCounts]
    wins: WinCounts | None
    concerned: Mapping[Shortfall, int]
    in_span: int
    barely_early: int
    joined: int
    first_joined_ms: int = field(metadata=merged_by(min))

    @staticmethod
    def of(
        samples: SelectedSamples,
        features: SampleFeatures,
        is_written: Bools,
        selected: Sequence[str],
        completeness: Completeness,
        span: Span,
    ) -> "SampleCounts":
        joined, log, outcomes = samples.joined, samples.joined.log, samples.outcomes
        joined_ms, in_span = joined.time_ms, span.holds(log.rows.time_ms)
        positive = {name: is_positive(samples.labels[name].values)[samples.kept] for name in selected}
        days = {}
        if span != Span():
            shown_on, sampled_on = log.rows.time_ms // DAY_MS, joined_ms[samples.kept] // DAY_MS
            for day in span.days:
                rows = np.flatnonzero(sampled_on == day)
                own = features.verified[rows], is_written[rows], take_rows(positive, rows)
                days[day] = OutcomeCounts.of(outcomes[shown_on == day], 0, *own)
        return SampleCounts(
            OutcomeCounts.of(outcomes, log.bad_rows, features.verified, is_written, positive),
            days,
            {
                name: LabelCounts(
                    one.events, one.matched, int(one.start.valid.sum()), int(one.first.valid.sum())
                )
                for name, one in samples.labels.items()
            },
            features.counts,
            features.wins,
            completeness.concerned(joined_ms[span.holds(joined_ms)]),
            int(in_span.sum()),
            int((joined.requests.is_barely_early & in_span).sum()),
            len(joined_ms),
            int(joined_ms.min(initial=FOREVER_MS)),
        )

    @property
    def plans(self) -> dict[str, int]:
        """The number of samples that each plan served."""
        served = self.features if self.wins else {}
        return {plan: served[plan].samples for plan in sorted(served) if served[plan].samples}

    @property
    def missing(self) -> list[str]:
        return sorted({name for counts in self.features.values() for name in counts.missing})

    def to_json(self, scene: Scene, backfilled: Sequence[str]) -> dict[str, Any]:
        summary = self.outcomes.to_json()
        for name, counts in summary["labels"].items():
            if scene.labels[name].source is not None:
                label = self.labels[name]
                counts |= {"matched": label.matched, "unmatched": label.events - label.matched}
        lookups = add_up([LookupCounts(), *(counts.lookups for counts in self.features.values())])
        rates = lookups.hit_rates
        return summary | {
            "hit_rates": {name: rates[name] for read in scene.reads if (name := read.group.name) in rates},
            "capped": dict(sorted(lookups.capped.items())),
            "wins": vars(self.wins) if self.wins else {},
            "plans": self.plans,
            "backfilled": list(backfilled),
            "missing": self.missing,
            "incomplete": [
                {
                    "source": each.source,
                    "after_ms": each.after_ms,
                    "before_ms": each.before_ms,
                    "impressions": count,
                }
                for each, count in self.concerned.items()
                if count
            ],
        }
