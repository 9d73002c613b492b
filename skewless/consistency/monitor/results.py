"""What monitoring found, as JSON and as Prometheus text."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from skewless.offline.io.writers import write_text
from skewless.prometheus import heading, sample_line

RESULTS_VERSION = 1
FILE_NAMES = ("monitor.json", "monitor.prom")


@dataclass(frozen=True)
class ExpectationResult:
    """One test of a feature, label, source or scene. `observed` is ready for JSON."""

    subject: str
    test: str
    passed: bool
    expected: str
    observed: Any


@dataclass
class Results:
    """Times are UTC milliseconds. `features` has `coverage`, and `psi` and `js` if there is a reference."""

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
        lines = []
        for name, meaning, values in self._gauges():
            if known := [(labels, value) for labels, value in values if value is not None]:
                metric = f"skewless_monitor_{name}"
                lines.append(heading(metric, meaning))
                lines += [
                    sample_line(metric, {"scene": self.scene, **its}, float(value)) for its, value in known
                ]
        return "".join(lines)

    def _gauges(self) -> Iterator[tuple[str, str, list[tuple[dict[str, str], float | None]]]]:
        def by(label: str, values: Mapping[str, float | None]) -> list[tuple[dict[str, str], float | None]]:
            return [({label: name}, value) for name, value in values.items()]

        yield "passed", "1 if every test passed.", [({}, self.passed)]
        yield "samples", "Samples in the period.", [({}, self.samples)]
        yield "freshness_seconds", "Age of the newest sample.", [({}, _seconds(self.freshness_ms))]
        ages = {name: _seconds(age_ms) for name, age_ms in self.source_freshness_ms.items()}
        yield "source_freshness_seconds", "Age of a source's newest row.", by("source", ages)
        yield "join_rate", "Share of impressions that found their win.", [({}, self.join_rate)]
        yield "label_rate", "Weighted share of positive samples.", by("label", self.label_rates)
        for measure, meaning in _FEATURE_MEASURES.items():
            values = {name: found.get(measure) for name, found in self.features.items()}
            yield f"feature_{measure}", meaning, by("feature", values)
        tests = [{"subject": outcome.subject, "test": outcome.test} for outcome in self.outcomes]
        passed: list[float | None] = [outcome.passed for outcome in self.outcomes]
        yield "test_passed", "1 if the test passed.", list(zip(tests, passed, strict=True))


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
