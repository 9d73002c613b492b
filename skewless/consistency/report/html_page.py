"""The report as one HTML page, which loads nothing and runs no script but its own."""

import json

from skewless.consistency.differences import MEANINGS, Report
from skewless.consistency.report.charts import bin_pairs, time_chart
from skewless.consistency.report.rendering import rendered
from skewless.feature_defs.parsing import format_duration

_MAX_SHOWN_CHARACTERS = 300
_MAX_CHARTED_FEATURES = 100


def page(report: Report) -> str:
    features = sorted(report.all_features.items(), key=lambda item: (-item[1].mismatched, -item[1].suspected))
    values = {
        "report": report,
        "features": features,
        "anchors": {name: f"feature-{at}" for at, (name, found) in enumerate(features) if found.mismatched},
        "max_charted": _MAX_CHARTED_FEATURES,
        "period": format_duration(report.period_ms),
        "meanings": MEANINGS,
        "time_chart": time_chart,
        "bin_pairs": bin_pairs,
    }
    return rendered(
        __package__,
        "page.html.jinja",
        values,
        script="table.js",
        filters={"size": "{:.4g}".format, "share": _share, "literal": _literal, "lag": _lag},
    )


def _share(part: float, whole: float = 1) -> str:
    """Never rounds a few rows down to none, or most of them up to all."""
    share = part / whole if whole else 0
    return "<0.1%" if 0 < share < 0.001 else ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def _literal(value: object) -> str:
    """Shows a value as JSON, so that null, "null" and "" look different."""
    text = json.dumps(value, ensure_ascii=False)
    return (
        text if len(text) <= _MAX_SHOWN_CHARACTERS else f"{text[:_MAX_SHOWN_CHARACTERS]}… (see report.json)"
    )


def _lag(lag_ms: int) -> str:
    units = (("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1000))
    return next((f"{lag_ms / size:.3g} {unit}" for unit, size in units if lag_ms >= size), f"{lag_ms} ms")
