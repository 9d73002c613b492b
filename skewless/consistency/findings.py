"""What a check found."""

from dataclasses import asdict, dataclass, field
from typing import Any

REPORT_VERSION = 1
MAX_EXAMPLES = 5

Example = dict[str, Any]


@dataclass
class FeatureFindings:
    """Counts of rows. `suspected` are those that do not verify, where this feature may be the reason."""

    compared: int = 0
    mismatched: int = 0
    causes: dict[str, int] = field(default_factory=dict)
    suspected: int = 0
    examples: list[Example] = field(default_factory=list)


@dataclass
class Report:
    """`inputs` are the stored features that the scene reads but does not list.

    `evidence` counts rows by how their served values are known, and `plans` by the plan that served them.
    """

    scene: str
    plan: str
    features: dict[str, FeatureFindings]
    inputs: dict[str, FeatureFindings]
    rows: int = 0
    mismatched_rows: int = 0
    unverified_rows: int = 0
    unverified_examples: list[Example] = field(default_factory=list)
    evidence: dict[str, int] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)
    plans: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def compared_anything(self) -> bool:
        return any(feature.compared for feature in self.features.values())

    @property
    def an_input_differs(self) -> bool:
        return any(feature.mismatched for feature in self.inputs.values())

    @property
    def passed(self) -> bool:
        return self.compared_anything and not self.mismatched_rows and not self.an_input_differs

    @property
    def verdict(self) -> str:
        if self.mismatched_rows:
            return f"Online and offline differ in {self.mismatched_rows:,} of {self.rows:,} rows"
        if self.an_input_differs:
            return "The served rows agree, but stored values behind them differ"
        if not self.compared_anything:
            return "Nothing was compared"
        return f"Online and offline agree in {self.rows:,} of {self.rows:,} rows"

    def to_json(self) -> dict[str, Any]:
        return {"version": REPORT_VERSION, "passed": self.passed, "verdict": self.verdict, **asdict(self)}
