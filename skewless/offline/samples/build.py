"""One run of the sample join, from impressions to the training table."""

import functools
import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from skewless.errors import InputError, suggest
from skewless.feature_defs.plan import Plan
from skewless.offline.history import History
from skewless.offline.samples.impression_log import ImpressionLog
from skewless.offline.samples.labelling import Labelling, time_text
from skewless.offline.samples.logged import LoggedRequests
from skewless.offline.samples.requests import Requests
from skewless.offline.samples.unlogged import UnloggedRequests
from skewless.offline.state_reader import StateReader
from skewless.pipelines.arrow import to_table
from skewless.pipelines.column import Column
from skewless.pipelines.datatypes import TIMESTAMP
from skewless.pipelines.joins.books import Fate, left_out
from skewless.pipelines.joins.impressions import first_impressions
from skewless.pipelines.joins.labels import REQUEST_ID, closing_delay_ms, is_positive, needed_labels
from skewless.pipelines.joins.sampling import sample_weights
from skewless.pipelines.kernel import Floats, Ints
from skewless.pipelines.ordering import stable_order
from skewless.pipelines.specs import Scene

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Samples:
    """`summary` is ready for JSON. `warnings` leave out those of reading the sources, which History keeps."""

    table: pa.Table
    summary: dict[str, Any]
    warnings: list[str]


def _wall_clock_ms() -> int:
    return time.time_ns() // 1_000_000


def build_samples(
    plan: Plan,
    scene: str,
    history: History,
    *,
    state: Path | None,
    until_ms: int | None,
    labels: Sequence[str] | None = None,
    clock: Callable[[], int] = _wall_clock_ms,
) -> Samples:
    """The scene's closed samples, in order of impression time, request id and key.

    With no `state`, features are backfilled for the impression log alone. The logs are taken to be complete
    up to `until_ms`, by default now. `labels` selects labels, by default all.
    """
    spec = plan.scene(scene)
    if spec.impressions is None:
        raise InputError(f"scene {scene!r} has no `impressions`, so it has no samples")
    selected = _selected(spec, labels)
    reader = None if state is None else StateReader(state)
    log = ImpressionLog.read(spec.impressions, history)
    requests: Requests = (
        UnloggedRequests(spec, log, history) if reader is None else LoggedRequests(spec, log, reader, history)
    )
    run = _Run(spec, selected, log, requests, history, clock() if until_ms is None else until_ms)
    summary = {"scene": scene, "plan": plan.fingerprint, **run.summary()}
    warnings = [*run.features.warnings, *run.warnings()]
    if until_ms is None:
        warnings += run.labelling.early_end_warnings(run.is_closed)
    described = {key: summary[key] for key in ("scene", "plan", "plans", "backfilled")}
    metadata = {"skewless": json.dumps({"format": FORMAT_VERSION, **described, "labels": selected})}
    table = to_table(run.columns()).replace_schema_metadata(metadata)
    return Samples(table, summary, list(dict.fromkeys(warnings)))


def _selected(scene: Scene, labels: Sequence[str] | None) -> list[str]:
    for name in labels or ():
        if name not in scene.labels:
            raise InputError(f"scene {scene.name!r} has no label {name!r}{suggest(name, scene.labels)}")
    return [name for name in scene.labels if labels is None or name in labels]


class _Run:
    """Labels are settled among all joined impressions; only those that are kept get their features."""

    def __init__(
        self,
        scene: Scene,
        selected: Sequence[str],
        log: ImpressionLog,
        requests: Requests,
        history: History,
        until_ms: int,
    ) -> None:
        self._scene, self._selected, self._log, self._requests = scene, selected, log, requests
        self._until_ms = until_ms
        identity = [log.request_id, *(log.rows.columns[name] for name in scene.key)]
        joined = requests.fates == Fate.SAMPLE
        shown = first_impressions(
            identity, log.rows.time_ms, log.content, np.flatnonzero(joined & ~log.is_repeat)
        )
        time_ms = log.rows.time_ms[shown]

        labels = needed_labels(scene, selected)
        self.labelling = Labelling(
            scene, labels, log, shown, functools.partial(self._column, rows=shown), history
        )
        self._closes_ms = time_ms + closing_delay_ms(labels)
        self.is_closed = self._closes_ms <= until_ms
        self._weights = self._sampled([column.take(shown) for column in identity], time_ms)

        self._fates = np.where(joined, Fate.DUPLICATE, requests.fates)
        reasons = [~self.is_closed, self._weights == 0]
        self._fates[shown] = np.select(reasons, [Fate.PENDING, Fate.SAMPLED_OUT], Fate.SAMPLE)
        kept = np.flatnonzero(self._fates[shown] == Fate.SAMPLE)
        self._kept = kept[stable_order(time_ms[kept])]
        self._rows = shown[self._kept]
        self.features = requests.features(self._rows, shown)

    def columns(self) -> dict[str, Column]:
        scene, log, rows = self._scene, self._log, self._rows
        return {
            REQUEST_ID: log.request_id.take(rows),
            "request_time": Column.ints(self._requests.request_ms[rows], type=TIMESTAMP),
            "impression_time": Column.ints(log.rows.time_ms[rows], type=TIMESTAMP),
            **{name: self._column(name, rows) for name in (*scene.columns, *log.spec.keep, *scene.win)},
            **{name: self.features.columns[name] for name in scene.features},
            **{name: self._label(name) for name in self._selected},
            "weight": Column.floats(self._weights[self._kept]),
            "verified": Column.bools(self.features.verified),
        }

    def summary(self) -> dict[str, Any]:
        features = self.features
        return {
            "until_ms": self._until_ms,
            "impressions": len(self._fates) + self._log.bad_rows,
            "samples": len(self._rows),
            "verified": int(np.count_nonzero(features.verified)),
            "left_out": left_out(self._fates, self._log.bad_rows),
            "labels": {name: self._label_counts(name) for name in self._selected},
            "hit_rates": dict(features.hit_rates),
            "capped": dict(features.capped),
            "wins": dict(features.wins),
            "plans": dict(features.plans),
            "backfilled": list(features.backfilled),
            "missing": list(features.missing),
        }

    def warnings(self) -> Iterator[str]:
        features, negatives = self.features, self._scene.negatives
        if not len(self._fates):
            yield f"source {self._log.spec.source.name!r} has no impressions"
        if len(self.is_closed):
            yield from self.labelling.unmatched_warnings()
        if len(self.is_closed) and not self.is_closed.any():
            yield (
                f"every joined impression is pending at {time_text(self._until_ms)}; the first closes at "
                f"{time_text(int(self._closes_ms.min()))}"
            )
        if negatives is not None and negatives.label not in self.labelling.outcomes:
            yield f"no negatives were sampled out, because label {negatives.label!r} is not selected"
        if features.missing:
            yield f"null for samples whose logs do not hold them: {', '.join(features.missing)}"
        if features.plans and (unverified := np.count_nonzero(~features.verified)):
            yield f"{unverified:,} of {len(self._rows):,} samples do not verify against what was served"

    def _column(self, name: str, rows: Ints) -> Column:
        if name in self._scene.columns or name in self._scene.win:
            return self._requests.column(name, rows)
        return (self._log.request_id if name == REQUEST_ID else self._log.rows.columns[name]).take(rows)

    def _sampled(self, identity: Sequence[Column], time_ms: Ints) -> Floats:
        negatives, outcomes = self._scene.negatives, self.labelling.outcomes
        if negatives is None or negatives.label not in outcomes:
            return np.ones(len(time_ms))
        positives = [is_positive(outcomes[name].values) for name in {negatives.label, *self._selected}]
        return sample_weights(identity, time_ms, np.logical_or.reduce(positives), negatives.rate)

    def _label(self, name: str) -> Column:
        return self.labelling.outcomes[name].values.take(self._kept)

    def _label_counts(self, name: str) -> dict[str, int]:
        counts = {"positives": int(np.count_nonzero(is_positive(self._label(name))))}
        if self._scene.labels[name].source is not None:
            outcome = self.labelling.outcomes[name]
            counts |= {"matched": outcome.matched, "unmatched": outcome.events - outcome.matched}
        return counts
