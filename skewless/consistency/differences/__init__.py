"""Compares values, and holds what a check or the monitor has found.

`values` says whether two values differ, `measures` by how much, and `distributions` how two histograms do.
`findings` is the report, `verdicts` judges it by the definitions, and `remedies` says what to do about it.
"""

from skewless.consistency.differences.distributions import HistogramBins, binned_values, jensen_shannon, psi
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
from skewless.consistency.differences.measures import Differences, exact_sum, period_for, periods
from skewless.consistency.differences.remedies import MEANINGS
from skewless.consistency.differences.typed_files import TypedRows, read_typed, scan_typed
from skewless.consistency.differences.values import differing, json_value, numbers, patched, rounded, within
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
    "TypedRows",
    "binned_values",
    "differing",
    "exact_sum",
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
    "scan_typed",
    "tolerance_of",
    "within",
]
