"""The monitor job: measures a period's samples, and tests them against what the definitions expect."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from skewless.clock import wall_clock_ms
from skewless.consistency.differences import HistogramBins, jensen_shannon, psi
from skewless.consistency.monitor.expectations import Suite, declared
from skewless.consistency.monitor.profiles import SampleProfile, profile
from skewless.consistency.monitor.results import ExpectationResult, Results
from skewless.consistency.monitor.tables import SampleTable
from skewless.errors import InputError, suggest
from skewless.feature_defs.plan import Plan
from skewless.offline.engines import Compute, Span
from skewless.offline.lookup import History, StateReader, last_commit, scan_archive
from skewless.offline.samples import build_samples
from skewless.pipelines.columns import BOOL, FLOAT64, INT64, Column
from skewless.pipelines.joins import joined_impressions
from skewless.pipelines.operators.framework import id_count
from skewless.pipelines.specs import Source, direct_inputs, sources_read

_ROWS_FOR_BINS = 200_000

Range = tuple[float | None, float | None]


@dataclass(frozen=True)
class MonitoredSamples:
    """Says which samples to monitor: those at `path`, or else those that are built from `state`.

    `summary` is a file of what `samples --json` printed for `path`. Requests from `since_ms` up to `until_ms`
    are monitored. The reference for drift is `reference`, or else the earlier requests. `before_ms` also ends
    the period, but does not state that the logs are complete.
    """

    path: str | None = None
    state: Path | None = None
    summary: Path | None = None
    since_ms: int | None = None
    until_ms: int | None = None
    reference: str | None = None
    reference_since_ms: int | None = None
    before_ms: int | None = None

    @property
    def end_ms(self) -> int | None:
        return min(
            (time_ms for time_ms in (self.until_ms, self.before_ms) if time_ms is not None), default=None
        )


class Monitor:
    """Monitors one scene. Its expectations are checked when it is made, so a mistake in them costs no run."""

    def __init__(self, plan: Plan, scene: str) -> None:
        self._plan, self._scene = plan, plan.scene(scene)
        self._expect = plan.standards("scene", scene).expect
        self._labels = [
            name for name, label in self._scene.labels.items() if label.type in (INT64, FLOAT64, BOOL)
        ]
        for label in self._expect.get("label_rate", {}):
            if label not in self._labels:
                raise InputError(
                    f"`label_rate`: scene {scene!r} has no label {label!r}{suggest(label, self._labels)}"
                )
        self._suite = Suite(declared(plan, scene))

    def run(self, history: History, compute: Compute, given: MonitoredSamples) -> Results:
        """Measures and tests the samples. Only on Spark are they not all held in memory."""
        with compute.open(in_memory=compute.engine == "local") as engine:
            return self._run(history.on(engine), given)

    def _run(self, history: History, given: MonitoredSamples) -> Results:
        scene, engine, warnings = self._scene, history.engine, []
        if given.path is None:
            built = build_samples(self._plan, scene.name, history, state=given.state, until_ms=given.until_ms)
            table, warnings = SampleTable.of(built.table), built.warnings
            summary: Mapping[str, Any] | None = built.summary
        else:
            table, summary = SampleTable.read(engine, given.path, scene), _read_summary(given.summary)
        earlier = None if given.since_ms is None else table.between(None, given.since_ms)
        earlier = SampleTable.read(engine, given.reference, scene) if given.reference else earlier
        earlier, table = (
            earlier and earlier.between(given.reference_since_ms, None),
            table.between(given.since_ms, given.end_ms),
        )

        now_ms = wall_clock_ms()
        until_ms = now_ms if given.until_ms is None else given.until_ms
        until_ms = until_ms if given.before_ms is None else min(until_ms, given.before_ms)
        present_ms = min(until_ms, now_ms)  # A row stamped later is from the future, and makes nothing fresh.
        measure = partial(profile, self._bins(earlier), self._labels, present_ms)
        current = table.rows.map(measure).total()
        reference = earlier.rows.map(measure).total() if earlier else None
        results = Results(scene.name, until_ms, current.rows, reference.rows if reference else None)
        results.freshness_ms = _age_ms(current.past, until_ms)
        reader = None if given.state is None else StateReader(given.state)
        results.source_freshness_ms = {
            leaf.name: _age_ms(self._past_of(leaf, history, reader, present_ms), until_ms)
            for leaf in self._watched_sources()
        }
        if summary and summary["impressions"]:
            results.join_rate = (
                joined_impressions(summary["impressions"], summary["left_out"]) / summary["impressions"]
            )
        results.label_rates = {name: weights.rate for name, weights in current.labels.items()}
        results.features = _feature_measures(current, reference) if current.rows else {}
        results.outcomes = [*self._suite.run(table.data_frame()), *self._outcomes(results)]
        results.warnings = [
            *warnings,
            *self._warnings(table, has_reference=earlier is not None, has_summary=summary is not None),
        ]
        return results

    def _bins(self, reference: SampleTable | None) -> dict[str, HistogramBins]:
        """The reference sets the bins. Without one, only the count of nulls is used."""
        derived, known = (
            self._scene.derived,
            reference.sample(self._scene, _ROWS_FOR_BINS) if reference else {},
        )
        return {
            name: HistogramBins.of(
                known.get(name) or Column.nulls(type, 0),
                is_id=name in derived and id_count(derived[name], derived) is not None,
            )
            for name, type in self._scene.features.items()
        }

    def _watched_sources(self) -> list[Source]:
        sources = sources_read(self._scene, with_labels=True)
        leaves = {leaf.name: leaf for source in sources for leaf in source.leaves if not leaf.is_timeless}
        return [leaf for name, leaf in leaves.items() if self._plan.standards("source", name).expect]

    def _past_of(self, leaf: Source, history: History, reader: StateReader | None, present_ms: int) -> Span:
        """Returns the times of a source's rows: in the archive if it is stored, and else in its files."""
        if reader and any(leaf in read.group.source.leaves for read in self._scene.reads):
            scan = scan_archive(history.engine, reader, leaf, Span(), last_commit(reader))
        else:
            scan = history.scan(leaf)
        # A row that arrived before its own time came from a fast clock, and is as old as its arrival.
        return scan.rows.map(
            lambda own: Span.of(
                np.minimum(own.time_ms, own.arrival_ms)[own.stands & (own.time_ms <= present_ms)]
            )
        ).total()

    def _outcomes(self, results: Results) -> Iterator[ExpectationResult]:
        scene, expect = f"scene {results.scene}", self._expect
        if results.reference_samples is not None and self._drift_limits():
            yield _within(scene, "reference_samples", results.reference_samples, (1, None))
        if "freshness" in expect:
            yield _within(scene, "freshness", results.freshness_ms, (None, expect["freshness"]), " ms")
        if "join_rate" in expect:
            yield _within(scene, "join_rate", results.join_rate, expect["join_rate"])
        for label, bounds in expect.get("label_rate", {}).items():
            yield _within(f"label {label}", "label_rate", results.label_rates.get(label), bounds)
        for name, age_ms in results.source_freshness_ms.items():
            limit_ms = self._plan.standards("source", name).expect["freshness"]
            yield _within(f"source {name}", "freshness", age_ms, (None, limit_ms), " ms")
        for name, measure, limit in self._drift_limits() if results.reference_samples else ():
            drift = results.features.get(name, {}).get(measure)
            yield _within(f"feature {name}", f"max_{measure}", drift, (None, limit))

    def _drift_limits(self) -> list[tuple[str, str, float]]:
        expects = {
            name: {**self._expect, **self._plan.standards("feature", name).expect}
            for name in self._scene.features
        }
        return [
            (name, measure, expect[f"max_{measure}"])
            for name, expect in expects.items()
            for measure in ("psi", "js")
            if f"max_{measure}" in expect
        ]

    def _warnings(self, table: SampleTable, *, has_reference: bool, has_summary: bool) -> Iterator[str]:
        scene = self._scene
        if not has_reference and self._drift_limits():
            yield "drift was not tested, as there is no reference; give --since or --reference"
        if not has_summary and "join_rate" in self._expect:
            yield "a file of samples does not hold the join rate; give --summary"
        if absent := [name for name in scene.features if name not in table.types]:
            yield f"the samples lack these features: {', '.join(absent)}"
        unlisted = (name for name in direct_inputs(scene) if name not in scene.features)
        if untested := [name for name in unlisted if self._plan.standards("feature", name).expect]:
            yield f"not tested, as the scene does not list them: {', '.join(untested)}"


def _read_summary(path: Path | None) -> dict[str, Any] | None:
    if path is None:
        return None
    try:
        summary = json.loads(path.read_bytes())
        left_out = {reason: int(count) for reason, count in summary["left_out"].items()}
        return {"impressions": int(summary["impressions"]), "left_out": left_out}
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise InputError(f"{path} is not what `skewless samples --json` prints") from None


def _age_ms(past: Span, until_ms: int) -> int | None:
    return None if past.is_empty else until_ms - past.last_ms


def _feature_measures(current: SampleProfile, reference: SampleProfile | None) -> dict[str, dict[str, float]]:
    features = {}
    for name, counts in current.bins.items():
        features[name] = {"coverage": 1 - int(counts[-1]) / current.rows}
        if reference is not None and reference.rows and name in reference.bins:
            before, after = reference.bins[name], counts
            features[name] |= {"psi": psi(before, after), "js": jensen_shannon(before, after)}
    return features


def _within(subject: str, test: str, value: float | None, bounds: Range, unit: str = "") -> ExpectationResult:
    """What could not be measured does not pass."""
    least, most = bounds
    passed = value is not None and (least is None or value >= least) and (most is None or value <= most)
    ends = (
        f"{word} {bound:,}{unit}"
        for word, bound in (("at least", least), ("at most", most))
        if bound is not None
    )
    return ExpectationResult(subject, test, passed, ", ".join(ends), {"observed_value": value})
