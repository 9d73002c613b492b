"""The counts and warnings of a run of samples, put together from those of its parts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skewless.feature_defs.plan import Plan
from skewless.offline.engines import Finished, Span, added
from skewless.offline.lookup import Served, tallied
from skewless.offline.output import Done, DoneSoFar
from skewless.offline.samples.build import SampleRun, count_warnings, summarized
from skewless.offline.samples.impression_log import ImpressionLog
from skewless.offline.samples.label_join import Matched
from skewless.offline.samples.logged import loss_warnings
from skewless.offline.samples.shortfalls import shortfall_records, shortfall_warnings
from skewless.pipelines.columns import Column
from skewless.pipelines.joins import REQUEST_ID, is_positive, left_out
from skewless.pipelines.joins.completeness import Completeness, DailyCompleteness, Shortfall
from skewless.pipelines.specs import DAY_MS, Scene


class Books(NamedTuple):
    """One part's. `tally` has what the summary lacks for judging the parts' `warnings`."""

    summary: dict[str, Any]
    tally: dict[str, Any]
    days: dict[int, dict[str, Any]]
    warnings: list[str]
    concerned: dict[Shortfall, int]


@dataclass(frozen=True)
class Ledger:
    scene: Scene
    selected: Sequence[str]
    span: Span
    completeness: Completeness

    def closed(self, finished: Finished, plan: Plan, bad_rows: int, judge: DailyCompleteness | None) -> Done:
        """Only a daily run has a `judge`."""
        books, matches = finished.notes(Books), finished.notes(Matched)
        bad = {"impressions": bad_rows, "left_out": {"bad_row": bad_rows} if bad_rows else {}}
        counts = [{m.name: {"matched": m.matched, "unmatched": m.events - m.matched}} for m in matches]
        labels = [{"labels": count} for count in counts if count.keys() <= set(self.selected)]
        summary = added([*(part.summary for part in books), bad, *labels])
        if summary["plans"]:  # In the order that one process gives them.
            summary |= {name: sorted(summary[name]) for name in ("backfilled", "missing")}
            summary["plans"] = dict(sorted(summary["plans"].items()))
        tally = added(
            [*(part.tally for part in books), *({"happened": {m.name: m.matched}} for m in matches)]
        )
        computed = tallied(finished.notes(Served))
        # The logs hold no hits, so each part has worked out a rate for the groups that they served.
        as_served = {group: hits / summary["samples"] for group, hits in tally["hits"].items()}
        concerned = added(part.concerned for part in books)
        summary |= {
            "until_ms": self.completeness.until_ms,
            "incomplete": shortfall_records(concerned),
            "hit_rates": as_served | computed.hit_rates,
            "capped": computed.capped,
        }
        summary = {"scene": self.scene.name, "plan": plan.fingerprint, **summary}
        said = [m.warning for m in sorted(matches, key=lambda m: -min(m.events, m.impressions))]
        said += [text for part in sorted(books, key=lambda b: -b.tally["joined"]) for text in part.warnings]
        warnings = [*computed.warnings, *self._warnings(summary, tally, said, computed.hit_rates)]
        warnings += shortfall_warnings(self.completeness, concerned)
        schema = summarized(Done.schema_in(finished).empty_table(), plan, summary).schema
        days = added(part.days for part in books)
        blank = _day_counts(self.selected, np.empty(0, np.int64), {})
        ties = (REQUEST_ID, *self.scene.key)
        waiting_for = self._waiting_for(judge, days) if judge else {}
        return DoneSoFar(finished, schema, summary, warnings, ties, days, blank, waiting_for=waiting_for)

    def _waiting_for(self, judge: DailyCompleteness, days: Mapping[int, Any]) -> dict[int, Sequence[object]]:
        open_days = {
            day for day, counts in days.items() if counts["left_out"].keys() & {"pending", "label_gap"}
        }
        every = range(self.span.first_ms // DAY_MS, self.span.last_ms // DAY_MS + 1)
        return {day: judge.waiting_for(day, has_open_samples=day in open_days) for day in every}

    def _warnings(
        self,
        summary: Mapping[str, Any],
        tally: Mapping[str, Any],
        said: Sequence[str],
        read: Mapping[str, float],
    ) -> Iterator[str]:
        """A part warns of whatever it has none of. Its words are kept where no part has any."""
        joined, wins = tally["joined"], summary["wins"]
        holds = {
            " has no impressions": not summary["impressions"],
            " holds no wins of ": wins.get("logged") == 0,
            "no impression joined": not joined,
            "no impression is in": not joined,
            "every joined impression is pending": not tally["closed"],
            "no negatives were sampled out": True,
            **{f"label {name!r} ": not count for name, count in tally["happened"].items()},
        }
        for words in (words for words, is_so in holds.items() if is_so):
            yield from [text for text in said if words in text][:1]
        for group, rate in summary["hit_rates"].items():
            if not rate and group not in read:
                yield f"group {group!r} has a hit rate of 0 as served"
        yield from loss_warnings(wins) if wins else ()
        yield from count_warnings(summary)


def books_of(ledger: Ledger, run: SampleRun, log: ImpressionLog, columns: Mapping[str, Column]) -> Books:
    summary, labelling = run.summary(), run.labelling
    rates = summary.pop("hit_rates")
    tally = {
        "joined": len(run.is_over),
        "closed": int(np.count_nonzero(run.is_over)),
        "hits": {group: rate * summary["samples"] for group, rate in rates.items() if summary["samples"]},
        "happened": {name: int(outcome.first.valid.sum()) for name, outcome in labelling.outcomes.items()},
    }
    days = {}
    if ledger.span != Span():
        shown_on, sampled_on = log.rows.time_ms // DAY_MS, columns["impression_time"].values // DAY_MS
        for day in np.unique(shown_on[ledger.span.holds(log.rows.time_ms)]).tolist():
            rows = np.flatnonzero(sampled_on == day)
            counted = {name: columns[name].take(rows) for name in ("verified", *ledger.selected)}
            days[day] = _day_counts(ledger.selected, run.outcomes[shown_on == day], counted)
    return Books(summary, tally, days, [*run.features.warnings, *run.warnings()], run.concerned)


def _day_counts(labels: Sequence[str], outcomes: np.ndarray, columns: Mapping[str, Column]) -> dict[str, Any]:
    def positives(name: str) -> int:
        return int(np.count_nonzero(is_positive(columns[name]))) if columns else 0

    return {
        "impressions": len(outcomes),
        "samples": len(columns["verified"]) if columns else 0,
        "verified": positives("verified"),
        "left_out": left_out(outcomes, 0),
        "labels": {name: {"positives": positives(name)} for name in labels},
    }
