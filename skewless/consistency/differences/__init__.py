"""Compares values, and holds what a check has found."""

from skewless.consistency.differences.distributions import HistogramBins, jensen_shannon, psi
from skewless.consistency.differences.findings import (
    MAX_EXAMPLES,
    Example,
    FeatureFindings,
    Finding,
    Histogram,
    Lag,
    PeriodCounts,
    Report,
    ScoreFindings,
)
from skewless.consistency.differences.measures import Differences, period_for, periods
from skewless.consistency.differences.remedies import MEANINGS
from skewless.consistency.differences.typed_files import read_typed
from skewless.consistency.differences.values import (
    differing,
    json_value,
    numbers,
    patched,
    rounded,
    taken,
    within,
)
from skewless.consistency.differences.verdicts import Rates, judge, tolerance_of

__all__ = [
    "MAX_EXAMPLES",
    "MEANINGS",
    "Differences",
    "Example",
    "FeatureFindings",
    "Finding",
    "Histogram",
    "HistogramBins",
    "Lag",
    "PeriodCounts",
    "Rates",
    "Report",
    "ScoreFindings",
    "differing",
    "jensen_shannon",
    "json_value",
    "judge",
    "numbers",
    "patched",
    "period_for",
    "periods",
    "psi",
    "read_typed",
    "rounded",
    "taken",
    "tolerance_of",
    "within",
]
