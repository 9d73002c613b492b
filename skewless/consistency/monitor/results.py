"""The results of `skewless monitor`, and how they are written as JSON and as Prometheus text."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from skewless.files import write_text

RESULTS_VERSION = 1
FILE_NAMES = ("monitor.json", "monitor.prom")


@dataclass(frozen=True)
class ExpectationResult:
    """The outcome of one test of a feature, label, source or scene. `observed` can be written as JSON."""

    subject: str
    test: str
    passed: bool
    expected: str
    observed: Any


@dataclass
class Results:
    """What the monitor measured for one scene and period, and the outcome of each test.

    Times are UTC milliseconds. For each feature, `features` has its `coverage`, and its `psi` and `js` if
    there is a reference period.
    """

    scene: str
    until_ms: int
    samples: int
    reference_samples: int | None = None
    freshness_ms: int | None = None
    source_freshness_ms: dict[str, int | None] = field(default_factory=dict)
    join_rate: float | None = None
    label_rates: dict[str, float | None] = field(default_factory=dict)
    features: dict[str, dict[str, float]] = field(default_factory=dict)
    outcomes: list[ExpectationResult] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return all(outcome.passed for outcome in self.outcomes)

    def to_json(self) -> dict[str, Any]:
        return {"version": RESULTS_VERSION, "passed": self.passed, **asdict(self)}

    def to_prometheus(self) -> str:
        """Returns a gauge for each measure that is known, labelled with the scene."""
        registry = CollectorRegistry()

        def gauge(name: str, meaning: str, labels: list[str], values: Mapping[Any, float | None]) -> None:
            """The keys of `values` are label values: a text for one label, and otherwise a tuple."""
            if known := {key: value for key, value in values.items() if value is not None}:
                series = Gauge(f"skewless_monitor_{name}", meaning, ["scene", *labels], registry=registry)
                for key, value in known.items():
                    series.labels(self.scene, *([key] if len(labels) == 1 else key)).set(value)

        gauge("passed", "1 if every test passed.", [], {(): self.passed})
        gauge("samples", "Samples in the period.", [], {(): self.samples})
        gauge("freshness_seconds", "Age of the newest sample.", [], {(): _seconds(self.freshness_ms)})
        ages = {name: _seconds(age_ms) for name, age_ms in self.source_freshness_ms.items()}
        gauge("source_freshness_seconds", "Age of a source's newest row.", ["source"], ages)
        gauge("join_rate", "Share of impressions that found their win.", [], {(): self.join_rate})
        gauge("label_rate", "Weighted share of positive samples.", ["label"], self.label_rates)
        for measure, meaning in _FEATURE_MEASURES.items():
            values = {name: measures.get(measure) for name, measures in self.features.items()}
            gauge(f"feature_{measure}", meaning, ["feature"], values)
        # A subject may have the same test twice with other arguments. Its one series is 1 only if both pass.
        tests = [(outcome.subject, outcome.test) for outcome in self.outcomes]
        failed = {(outcome.subject, outcome.test) for outcome in self.outcomes if not outcome.passed}
        passed = {test: test not in failed for test in tests}
        gauge("test_passed", "1 if the test passed.", ["subject", "test"], passed)
        return generate_latest(registry).decode()


_FEATURE_MEASURES = {
    "coverage": "Share of values that are not null.",
    "psi": "Population stability index against the reference.",
    "js": "Jensen-Shannon divergence from the reference, in bits.",
}


def write_results(results: Results, folder: Path) -> None:
    texts = json.dumps(results.to_json(), indent=2, allow_nan=False) + "\n", results.to_prometheus()
    for name, text in zip(FILE_NAMES, texts, strict=True):
        write_text(text, folder / name)


def _seconds(age_ms: int | None) -> float | None:
    return None if age_ms is None else age_ms / 1000
