"""One run of the sample join, from impressions to the training table."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from skewless.clock import wall_clock_ms
from skewless.feature_defs.plan import Plan
from skewless.offline.lookup import History, StateReader
from skewless.offline.samples.impression_log import ImpressionLog
from skewless.offline.samples.labelling import Labelling
from skewless.offline.samples.logged import LoggedRequests
from skewless.offline.samples.requests import Requests
from skewless.offline.samples.shortfalls import shortfall_records, shortfall_warnings
from skewless.offline.samples.table import described, sample_columns, selected_labels
from skewless.offline.samples.unlogged import UnloggedRequests
from skewless.pipelines.columns import Column, stable_order, to_table
from skewless.pipelines.intake.values import iso_time
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.joins import (
    REQUEST_ID,
    ImpressionOutcome,
    first_impressions,
    is_positive,
    joined_leaves,
    left_out,
    needed_labels,
    scene_weights,
)
from skewless.pipelines.joins.completeness import Activity, Completeness
from skewless.pipelines.specs import Scene


@dataclass(frozen=True)
class Samples:
    """`summary` is ready for JSON. `warnings` leave out those of reading the sources, which History keeps."""

    table: pa.Table
    summary: dict[str, Any]
    warnings: list[str]


def build_samples(
    plan: Plan,
    scene: str,
    history: History,
    *,
    state: Path | str | None,
    until_ms: int | None,
    labels: Sequence[str] | None = None,
    clock: Callable[[], int] = wall_clock_ms,
) -> Samples:
    """The scene's closed samples, in order of impression time, request id and key.

    With no `state`, features are backfilled for the impression log alone. `until_ms` states that the logs are
    complete up to that time; without it, each label source has to show how far it is.
    `labels` selects labels, by default all.
    """
    spec = plan.scene(scene)
    selected = selected_labels(spec, labels)
    assert spec.impressions is not None
    reader = None if state is None else StateReader(state)
    if reader is not None:
        history.allow_for(reader.plans())
    log = ImpressionLog.read(spec.impressions, history)
    requests: Requests = (
        UnloggedRequests(spec, log, history) if reader is None else LoggedRequests(spec, log, reader, history)
    )
    needed, now_ms = needed_labels(spec, selected), clock()
    activity = {
        leaf.name: Activity.of(leaf, history.read(leaf), now_ms) for leaf in joined_leaves(spec, needed)
    }
    completeness = Completeness.of(
        needed, spec.impressions.source, activity, plan.may_be_silent, now_ms=now_ms, until_ms=until_ms
    )
    run = SampleRun(spec, selected, log, requests, history, completeness)
    summary = {"scene": scene, "plan": plan.fingerprint, **run.summary()}
    warnings = [*run.features.warnings, *run.warnings(), *count_warnings(summary)]
    summary["incomplete"] = shortfall_records(run.concerned)
    warnings += shortfall_warnings(completeness, run.concerned)
    table = summarized(to_table(run.columns()), plan, summary)
    return Samples(table, summary, list(dict.fromkeys(warnings)))


def summarized(table: pa.Table, plan: Plan, summary: Mapping[str, Any]) -> pa.Table:
    """The samples, with what they are in the schema's metadata."""
    description = {key: summary[key] for key in ("scene", "plan", "plans", "backfilled")}
    return described(table, plan.scene(summary["scene"]), list(summary["labels"]), description)


def count_warnings(summary: Mapping[str, Any]) -> Iterator[str]:
    if summary["missing"]:
        yield f"null for samples whose logs do not hold them: {', '.join(summary['missing'])}"
    if summary["plans"] and (unverified := summary["samples"] - summary["verified"]):
        yield f"{unverified:,} of {summary['samples']:,} samples do not verify against what was served"


class SampleRun:
    """Labels are settled among all joined impressions; only those that are kept get their features.

    Impressions that are not `wanted` take part in the joins, but give no samples.
    """

    def __init__(
        self,
        scene: Scene,
        selected: Sequence[str],
        log: ImpressionLog,
        requests: Requests,
        history: History,
        completeness: Completeness,
        wanted: Bools | None = None,
        labelling: Callable[..., Labelling] = Labelling,
    ) -> None:
        self._scene, self._selected, self._log, self._requests = scene, selected, log, requests
        self._until_ms = completeness.until_ms
        identity = [log.request_id, *(log.rows.columns[name] for name in scene.key)]
        joined = requests.outcomes == ImpressionOutcome.SAMPLE
        shown = first_impressions(
            identity, log.rows.time_ms, log.content, np.flatnonzero(joined & ~log.is_repeat)
        )
        time_ms = log.rows.time_ms[shown]

        labels = needed_labels(scene, selected)
        self.labelling = labelling(
            scene, labels, log, shown, functools.partial(self._column, rows=shown), history
        )
        self._closes_ms = time_ms + completeness.closing_ms
        self.is_over = self._closes_ms <= completeness.until_ms
        self._weights = scene_weights(
            scene, selected, self.labelling.outcomes, [column.take(shown) for column in identity], time_ms
        )

        self.outcomes = np.where(joined, ImpressionOutcome.DUPLICATE, requests.outcomes)
        outcomes = completeness.outcomes(time_ms)
        self.outcomes[shown] = np.where(
            (outcomes == ImpressionOutcome.SAMPLE) & (self._weights == 0),
            ImpressionOutcome.SAMPLED_OUT,
            outcomes,
        )
        is_wanted = True if wanted is None else wanted[shown]
        self.concerned = completeness.concerned(time_ms if wanted is None else time_ms[is_wanted])
        kept = np.flatnonzero((self.outcomes[shown] == ImpressionOutcome.SAMPLE) & is_wanted)
        self._kept = kept[stable_order(time_ms[kept])]
        self._rows = shown[self._kept]
        self.features = requests.features(self._rows, shown)

    def columns(self) -> dict[str, Column]:
        return sample_columns(
            self._scene,
            functools.partial(self._column, rows=self._rows),
            request_ms=self._requests.request_ms[self._rows],
            impression_ms=self._log.rows.time_ms[self._rows],
            features=self.features.columns,
            labels={name: self._label(name) for name in self._selected},
            weights=self._weights[self._kept],
            verified=self.features.verified,
            degraded=self.features.degraded,
        )

    def summary(self) -> dict[str, Any]:
        features = self.features
        return {
            "until_ms": self._until_ms,
            "impressions": len(self.outcomes) + self._log.bad_rows,
            "samples": len(self._rows),
            "verified": int(np.count_nonzero(features.verified)),
            "left_out": left_out(self.outcomes, self._log.bad_rows),
            "labels": {name: self._label_counts(name) for name in self._selected},
            "hit_rates": dict(features.hit_rates),
            "capped": dict(features.capped),
            "wins": dict(features.wins),
            "plans": dict(features.plans),
            "backfilled": list(features.backfilled),
            "missing": list(features.missing),
        }

    def warnings(self) -> Iterator[str]:
        negatives = self._scene.negatives
        if not len(self.outcomes):
            yield f"source {self._log.spec.source.name!r} has no impressions"
        if len(self.is_over):
            yield from self.labelling.unmatched_warnings()
        if len(self.is_over) and not self.is_over.any():
            yield (
                f"every joined impression is pending at {iso_time(self._until_ms)}; the first closes at "
                f"{iso_time(int(self._closes_ms.min()))}"
            )
        if negatives is not None and negatives.label not in self.labelling.outcomes:
            yield f"no negatives were sampled out, because label {negatives.label!r} is not selected"

    def _column(self, name: str, rows: Ints) -> Column:
        if name in self._scene.columns or name in self._scene.win:
            return self._requests.column(name, rows)
        return (self._log.request_id if name == REQUEST_ID else self._log.rows.columns[name]).take(rows)

    def _label(self, name: str) -> Column:
        return self.labelling.outcomes[name].values.take(self._kept)

    def _label_counts(self, name: str) -> dict[str, int]:
        counts = {"positives": int(np.count_nonzero(is_positive(self._label(name))))}
        if self._scene.labels[name].source is not None:
            outcome = self.labelling.outcomes[name]
            counts |= {"matched": outcome.matched, "unmatched": outcome.events - outcome.matched}
        return counts
