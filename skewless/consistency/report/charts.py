"""Computes the geometry of the report's charts, as percentages for the page to draw."""

from collections.abc import Mapping
from typing import NamedTuple

from skewless.consistency.differences import FeatureFindings, Histogram, Report
from skewless.pipelines.intake.values import iso_time


class Bar(NamedTuple):
    """One period's bar. `parts` are the heights of its causes, which add up to its share of mismatches."""

    left: float
    start: str
    rows: int
    mismatched: int
    parts: list[tuple[str, float]]


class TimeChart(NamedTuple):
    bars: list[Bar]
    bar_width: float
    top: float
    start: str
    end: str


class BinPair(NamedTuple):
    label: str
    online: int
    offline: int
    online_width: float
    offline_width: float


def time_chart(report: Report, feature: FeatureFindings | None = None) -> TimeChart:
    """Charts the share of rows that mismatch in each period: in all features by cause, or in one."""
    counts: dict[int, tuple[int, Mapping[str, int]]]
    if feature is None:
        counts = {start: (one.mismatched_rows, one.causes) for start, one in report.over_time.items()}
    else:
        counts = {start: (one.mismatched, {"all": 1}) for start, one in feature.over_time.items()}
    first_ms, end_ms = min(report.over_time), max(report.over_time) + report.period_ms
    shares = {start: count / report.over_time[start].rows for start, (count, _) in counts.items() if count}
    top = max(shares.values(), default=1.0)
    bars = []
    for start, share in sorted(shares.items()):
        mismatched, causes = counts[start]
        scale = max(100 * share / top, 1.5) / max(sum(causes.values()), 1)
        parts = [(cause, round(causes[cause] * scale, 2)) for cause in sorted(causes)]
        left = round(100 * (start - first_ms) / (end_ms - first_ms), 2)
        bars.append(Bar(left, _moment(start), report.over_time[start].rows, mismatched, parts))
    width = round(100 * report.period_ms / (end_ms - first_ms), 2)
    return TimeChart(bars, width, top, _moment(first_ms), _moment(end_ms))


def bin_pairs(histogram: Histogram) -> list[BinPair]:
    scale = 100 / max(*histogram.online, *histogram.offline)
    return [
        BinPair(label, online, offline, round(online * scale, 1), round(offline * scale, 1))
        for label, online, offline in zip(histogram.labels, histogram.online, histogram.offline, strict=True)
        if online or offline
    ]


def _moment(time_ms: int) -> str:
    return iso_time(time_ms)[:-5].replace("T", " ").removesuffix(":00")
