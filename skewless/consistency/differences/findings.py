"""What a check found. Reports on different requests merge into one."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from typing import Any, TypeVar

from skewless.consistency.differences.measures import Measures, period_for
from skewless.feature_defs.parsing.schema import Cause

REPORT_VERSION = 1
MAX_EXAMPLES = 5

Example = dict[str, Any]
Merged = TypeVar("Merged")


@dataclass(frozen=True)
class Histogram:
    labels: list[str]
    online: list[int]
    offline: list[int]

    def merged(self, other: Histogram) -> Histogram:
        """Bins follow their rows and so cannot be added up. The larger part stands for the whole."""
        return max(self, other, key=lambda histogram: sum(histogram.online))


@dataclass(frozen=True)
class Lag:
    """From event time to commit, over `events`. Of `late_rows`, `rows_left` stay off with the suggestion."""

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
    """Counts of rows. `tolerated` differ within the tolerance, and are not `mismatched`.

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
    examples: list[Example] = field(default_factory=list)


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
    examples: list[Example] = field(default_factory=list)
    changes: tuple[str, ...] = ()
    lags: dict[str, Lag] = field(default_factory=dict)
    advice: str = ""
    allowed: bool = False

    @property
    def title(self) -> str:
        return f"{self.cause} in {self.subject}"


@dataclass
class ScoreFindings:
    """Counts of winners that were scored again, in all and by model."""

    compared: int = 0
    mismatched: int = 0
    models: dict[str, int] = field(default_factory=dict)
    examples: list[Example] = field(default_factory=list)


@dataclass
class PeriodCounts:
    rows: int = 0
    mismatched_rows: int = 0
    causes: dict[str, int] = field(default_factory=dict)


@dataclass
class Report:
    """`inputs` are the stored features that the scene reads but does not list.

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
    period_ms: int = 0
    over_time: dict[int, PeriodCounts] = field(default_factory=dict)
    funnel: dict[str, int] = field(default_factory=dict)
    evidence: dict[str, int] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)
    plans: dict[str, int] = field(default_factory=dict)
    scores: ScoreFindings | None = None
    warnings: list[str] = field(default_factory=list)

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

    def merged(self, other: Report) -> Report:
        starts = [*self.over_time, *other.over_time]
        period_ms = max(
            self.period_ms, other.period_ms, period_for(max(starts) - min(starts)) if starts else 0
        )
        both = _merged_fields(self._in_periods(period_ms), other._in_periods(period_ms))
        return replace(
            both, period_ms=period_ms, warnings=list(dict.fromkeys(self.warnings + other.warnings))
        )

    def to_json(self) -> dict[str, Any]:
        document = asdict(self)
        for timed in (document, *document["features"].values(), *document["inputs"].values()):
            timed["over_time"] = [
                {"start_ms": start, **one} for start, one in sorted(timed["over_time"].items())
            ]
        document["findings"] = list(document["findings"].values())
        return {"version": REPORT_VERSION, "passed": self.passed, "verdict": self.verdict, **document}

    def _in_periods(self, period_ms: int) -> Report:
        def coarser(over_time: dict[int, Merged]) -> dict[int, Merged]:
            periods: dict[int, Merged] = {}
            for start_ms, one in over_time.items():
                start_ms -= start_ms % period_ms
                periods[start_ms] = _merged(periods.get(start_ms), one)
            return periods

        def each(features: dict[str, FeatureFindings]) -> dict[str, FeatureFindings]:
            return {name: replace(one, over_time=coarser(one.over_time)) for name, one in features.items()}

        return replace(
            self, over_time=coarser(self.over_time), features=each(self.features), inputs=each(self.inputs)
        )


def _merged(one: Any, other: Any) -> Any:
    """Counts add up, the earliest examples stay, and text is the same on both sides."""
    if one is None or other is None:
        return other if one is None else one
    if is_dataclass(one):
        return one.merged(other) if hasattr(one, "merged") else _merged_fields(one, other)
    if isinstance(one, dict):
        return {key: _merged(one.get(key), other.get(key)) for key in one | other}
    if isinstance(one, tuple):
        return tuple(dict.fromkeys(one + other))
    if isinstance(one, list) and any(isinstance(item, dict) for item in one + other):
        return sorted(one + other, key=lambda example: example["request_time"])[:MAX_EXAMPLES]
    return one + other if type(one) is int else one


def _merged_fields(one: Any, other: Any) -> Any:
    return replace(
        one, **{f.name: _merged(getattr(one, f.name), getattr(other, f.name)) for f in fields(one)}
    )
