"""What a run tells the user about the label sources that held samples back."""

from collections.abc import Iterator, Mapping
from typing import Any

from skewless.pipelines.joins import ImpressionOutcome
from skewless.pipelines.joins.completeness import Completeness, Shortfall

_MOST_WARNINGS = 10


def shortfall_records(concerned: Mapping[Shortfall, int]) -> list[dict[str, Any]]:
    """The summary's `incomplete`, from the number of impressions that each shortfall concerns."""
    return [
        {"source": each.source, "after_ms": each.after_ms, "before_ms": each.before_ms, "impressions": count}
        for each, count in concerned.items()
        if count
    ]


def shortfall_warnings(completeness: Completeness, concerned: Mapping[Shortfall, int]) -> Iterator[str]:
    found = [(shortfall, count) for shortfall, count in concerned.items() if count]
    for shortfall, count in found[:_MOST_WARNINGS]:
        if completeness.is_stated:
            yield f"{shortfall}, but --until calls it complete, so {count:,} impressions closed over it"
        elif shortfall.outcome == ImpressionOutcome.PENDING:
            yield (
                f"{shortfall}, so {count:,} impressions are pending; run again once it has later rows, or if "
                "it is complete, say up to when with --until"
            )
        else:
            yield (
                f"{shortfall}, while impressions went on, so {count:,} of them are held back; run again once "
                "it is filled, or if the silence is real, accept it with --until or `silence: normal`"
            )
    if len(found) > _MOST_WARNINGS:
        yield f"the label sources have {len(found) - _MOST_WARNINGS:,} more gaps; --json lists them"
