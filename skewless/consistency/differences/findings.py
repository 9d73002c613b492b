"""The report of a check. Reports on different rows add up to one, with `add_up`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from fractions import Fraction
from itertools import chain
from typing import Any

from skewless.consistency.differences.measures import Measures
from skewless.feature_defs.parsing.schema import CAUSES, Cause
from skewless.offline.engines import merged_by

REPORT_VERSION = 1
MAX_EXAMPLES = 5


class Example(dict[str, Any]):
    """One row as the report shows it.

    `order` has its time, call and index, by which the earliest are kept.
    """

    order: tuple[int, ...] = ()


def earliest(lists: Iterable[Iterable[Example]]) -> list[Example]:
    return sorted(chain(*lists), key=lambda example: example.order)[:MAX_EXAMPLES]


def _earliest_of_each_time(lists: Iterable[Iterable[Example]]) -> list[Example]:
    latest_first = sorted(chain(*lists), key=lambda example: example.order, reverse=True)
    return earliest([{example.order[0]: example for example in latest_first}.values()])


def _distinct(lists: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(chain(*lists)))


@dataclass(frozen=True)
class Histogram:
    labels: list[str]
    online: list[int]
    offline: list[int]

    def merged(self, other: Histogram) -> Histogram:
        """Each plan that served has bins of its own, so the one with the most rows stands for all."""
        return max(self, other, key=lambda histogram: sum(histogram.online))


@dataclass(frozen=True)
class Lag:
    """Measures the time from event to commit over so many `events`.

    A backfill is off in `late_rows`, and with the `suggested_delay` it would still be off in `rows_left`.
    """

    source: str
    events: int
    median_ms: int
    p99_ms: int
    max_ms: int
    late_rows: int
    suggested_delay: str | None
    rows_left: int

    def merged(self, other: Lag) -> Lag:
        return max(self, other, key=lambda lag: lag.late_rows)


@dataclass
class FeatureFindings(Measures):
    """Counts the rows of one feature. `tolerated` differ within the tolerance, and are not `mismatched`.

    `roots` are the features at fault. `suspected` rows do not verify, and this feature may be the reason.
    `exceeded` has the allowed share of each cause that passed it.
    """

    compared: int = 0
    tolerated: int = 0
    suspected: int = 0
    causes: dict[str, int] = field(default_factory=dict)
    roots: dict[str, int] = field(default_factory=dict)
    exceeded: dict[str, float] = field(default_factory=dict)
    over_time: dict[int, Measures] = field(default_factory=dict)
    histogram: Histogram | None = None
    examples: list[Example] = field(default_factory=list, metadata=merged_by(_earliest_of_each_time))


@dataclass
class Finding:
    """One root problem. Its `subject` is a source, group, feature or scene, as in "source clicks".

    `features` counts rows by the feature at fault, and `affected` by those that follow from one.
    """

    cause: Cause
    subject: str
    rows: int = 0
    features: dict[str, int] = field(default_factory=dict)
    affected: dict[str, int] = field(default_factory=dict)
    examples: list[Example] = field(default_factory=list, metadata=merged_by(earliest))
    changes: tuple[str, ...] = field(default=(), metadata=merged_by(lambda found: tuple(_distinct(found))))
    lags: dict[str, Lag] = field(default_factory=dict)
    advice: str = ""
    allowed: bool = field(default=False, metadata=merged_by(all))

    @property
    def title(self) -> str:
        return f"{self.cause} in {self.subject}"


@dataclass
class ScoreFindings:
    """Counts the winners that were scored again, in all and by model."""

    compared: int = 0
    mismatched: int = 0
    models: dict[str, int] = field(default_factory=dict)
    examples: list[Example] = field(default_factory=list, metadata=merged_by(earliest))


@dataclass
class PeriodCounts:
    rows: int = 0
    mismatched_rows: int = 0
    causes: dict[str, int] = field(default_factory=dict)


@dataclass
class Report:
    """What a check found. `inputs` are the stored features that the scene reads but does not list.

    `evidence` counts rows by how their served values are known, and `plans` by the plan that served them.
    `untraced_rows` do not verify, and no feature shows why. `against` names another system's values, if they
    take the online side.
    """

    scene: str
    plan: str
    features: dict[str, FeatureFindings] = field(default_factory=dict)
    inputs: dict[str, FeatureFindings] = field(default_factory=dict)
    against: str | None = None
    rows: int = 0
    mismatched_rows: int = 0
    unverified_rows: int = 0
    untraced_rows: int = 0
    findings: dict[str, Finding] = field(default_factory=dict)
    period_ms: int = field(default=0, metadata=merged_by(max))
    over_time: dict[int, PeriodCounts] = field(default_factory=dict)
    funnel: dict[str, int] = field(default_factory=dict)
    evidence: dict[str, int] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)
    plans: dict[str, int] = field(default_factory=dict)
    scores: ScoreFindings | None = None
    warnings: list[str] = field(default_factory=list, metadata=merged_by(_distinct))

    @property
    def all_features(self) -> dict[str, FeatureFindings]:
        return self.features | self.inputs

    @property
    def compared_anything(self) -> bool:
        return any(feature.compared for feature in self.features.values())

    @property
    def passed(self) -> bool:
        if self.scores and self.scores.mismatched:
            return False
        return self.compared_anything and all(finding.allowed for finding in self.findings.values())

    @property
    def verdict(self) -> str:
        sides = "Online and offline" if self.against is None else "Their values and ours"
        allowed = ", within the allowed rates" if self.passed else ""
        if self.mismatched_rows:
            return f"{sides} differ in {self.mismatched_rows:,} of {self.rows:,} rows{allowed}"
        if self.scores and self.scores.mismatched:
            return f"The served rows agree, but {self.scores.mismatched:,} of their scores differ"
        if self.findings:
            return "The served rows agree, but stored values behind them differ"
        if not self.compared_anything:
            return "Nothing was compared"
        return f"{sides} agree in {self.rows:,} of {self.rows:,} rows"

    def to_json(self) -> dict[str, Any]:
        document = asdict(
            self, dict_factory=lambda pairs: {k: v for k, v in pairs if not isinstance(v, Fraction)}
        )
        for timed in (document, *document["features"].values(), *document["inputs"].values()):
            timed["over_time"] = [{"start_ms": start, **one} for start, one in timed["over_time"].items()]
        document["findings"] = list(document["findings"].values())
        return {"version": REPORT_VERSION, "passed": self.passed, "verdict": self.verdict, **document}

    def sort(self) -> None:
        """Puts the counts in an order that does not depend on which partition found them first."""
        for feature in self.all_features.values():
            feature.causes, feature.roots = _by_cause(feature.causes), _by_key(feature.roots)
            feature.over_time = _by_key(feature.over_time)
        for finding in self.findings.values():
            finding.features, finding.affected = _by_key(finding.features), _by_key(finding.affected)
        self.over_time = _by_key(self.over_time)
        for period in self.over_time.values():
            period.causes = _by_cause(period.causes)
        if self.scores:
            self.scores.models = _by_key(self.scores.models)


def _by_key(counts: dict[Any, Any]) -> dict[Any, Any]:
    return {key: counts[key] for key in sorted(counts)}


def _by_cause(counts: dict[str, int]) -> dict[str, int]:
    return {cause: counts[cause] for cause in CAUSES if cause in counts}
