"""One run of the monitor: measures a period's samples, and holds them to what the definitions expect."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from skewless.consistency.differences import HistogramBins, jensen_shannon, psi
from skewless.consistency.monitor.expectations import Suite, declared
from skewless.consistency.monitor.profiles import Profiler, SampleProfile
from skewless.consistency.monitor.results import ExpectationResult, Results
from skewless.consistency.monitor.tables import SampleTable
from skewless.errors import InputError, suggest
from skewless.feature_defs.plan import Plan
from skewless.offline.lookup import History, StateReader
from skewless.pipelines.columns import BOOL, FLOAT64, INT64, Column
from skewless.pipelines.joins import joined_impressions
from skewless.pipelines.operators.framework import id_count
from skewless.pipelines.specs import Source, direct_inputs, sources_read

_ROWS_FOR_BINS = 200_000

Range = tuple[float | None, float | None]


@dataclass(frozen=True)
class Watched:
    """`summary` is that of the run that built the samples. Ages are counted up to `until_ms`."""

    samples: SampleTable
    reference: SampleTable | None
    summary: Mapping[str, Any] | None
    history: History
    reader: StateReader | None
    until_ms: int
    now_ms: int

    @property
    def present_ms(self) -> int:
        """A row stamped later than this is from the future, and makes nothing fresh."""
        return min(self.until_ms, self.now_ms)


class Monitor:
    """Building it checks the expectations, so that a mistake in them costs no run."""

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

    def run(self, watched: Watched) -> Results:
        profiler = self._profiler(watched)
        current = watched.samples.profile(profiler)
        reference = watched.reference.profile(profiler) if watched.reference else None
        results = Results(
            self._scene.name, watched.until_ms, current.rows, reference.rows if reference else None
        )
        if current.newest_ms is not None:
            results.freshness_ms = watched.until_ms - current.newest_ms
        results.source_freshness_ms = {
            leaf.name: self._age_ms(leaf, watched) for leaf in self._watched_sources()
        }
        if (books := watched.summary) and books["impressions"]:
            results.join_rate = (
                joined_impressions(books["impressions"], books["left_out"]) / books["impressions"]
            )
        results.label_rates = {
            name: yes / total if total else None for name, (yes, total) in current.labels.items()
        }
        results.features = _feature_measures(current, reference) if current.rows else {}
        results.outcomes = [*self._suite.run(watched.samples), *self._outcomes(results)]
        results.warnings = list(self._warnings(results, watched))
        return results

    def _profiler(self, watched: Watched) -> Profiler:
        """The reference sets the bins. Without one, only the count of nulls is used."""
        derived = self._scene.derived
        known = watched.reference.some(_ROWS_FOR_BINS) if watched.reference else {}
        bins = {
            name: HistogramBins.of(
                known.get(name) or Column.nulls(type, 0),
                is_id=name in derived and id_count(derived[name], derived) is not None,
            )
            for name, type in self._scene.features.items()
        }
        return Profiler(bins, self._labels, watched.present_ms)

    def _watched_sources(self) -> list[Source]:
        sources = sources_read(self._scene, with_labels=True)
        leaves = {leaf.name: leaf for source in sources for leaf in source.leaves if not leaf.is_timeless}
        return [leaf for name, leaf in leaves.items() if self._plan.standards("source", name).expect]

    def _age_ms(self, leaf: Source, watched: Watched) -> int | None:
        """A source that feeds the store is as fresh as its archive; any other, as its files."""
        is_stored = any(leaf in read.group.source.leaves for read in self._scene.reads)
        rows = watched.reader.archived(leaf) if watched.reader and is_stored else watched.history.rows(leaf)
        # A row that arrived before its own time came from a fast clock, and is as old as its arrival.
        past_ms = np.minimum(rows.time_ms, rows.arrival_ms)[rows.time_ms <= watched.present_ms]
        return watched.until_ms - int(past_ms.max()) if len(past_ms) else None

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

    def _warnings(self, results: Results, watched: Watched) -> Iterator[str]:
        scene = self._scene
        if watched.reference is None and self._drift_limits():
            yield "drift was not tested, as there is no reference; give --since or --reference"
        if watched.summary is None and "join_rate" in self._expect:
            yield "a file of samples does not hold the join rate; give --summary"
        if absent := [name for name in scene.features if name not in watched.samples.types]:
            yield f"the samples lack these features: {', '.join(absent)}"
        unlisted = (name for name in direct_inputs(scene) if name not in scene.features)
        if untested := [name for name in unlisted if self._plan.standards("feature", name).expect]:
            yield f"not tested, as the scene does not list them: {', '.join(untested)}"


def _feature_measures(current: SampleProfile, reference: SampleProfile | None) -> dict[str, dict[str, float]]:
    features = {}
    for name, counts in current.bins.items():
        features[name] = {"coverage": 1 - counts[-1] / current.rows}
        if reference is not None and reference.rows and name in reference.bins:
            before, after = np.array(reference.bins[name]), np.array(counts)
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
