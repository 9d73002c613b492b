"""The warnings that follow from the total counts of a run of samples."""

from collections.abc import Iterator, Mapping

from skewless.feature_defs.parsing import format_duration
from skewless.offline.samples.counts import SampleCounts
from skewless.offline.samples.joined import CLOCK_SKEW_MS
from skewless.pipelines.intake.values import iso_time
from skewless.pipelines.joins import ImpressionOutcome
from skewless.pipelines.joins.completeness import Completeness, Shortfall
from skewless.pipelines.specs import Scene

_MOST_SHORTFALLS = 10
_NOTABLE_SHARE = 0.01


def count_warnings(scene: Scene, counts: SampleCounts, completeness: Completeness) -> Iterator[str]:
    assert scene.impressions is not None
    outcomes, negatives = counts.outcomes, scene.negatives
    if outcomes.impressions == outcomes.left_out.get("bad_row", 0):
        yield f"source {scene.impressions.source.name!r} has no impressions"
    if counts.barely_early and counts.barely_early >= _NOTABLE_SHARE * counts.in_span:
        yield (
            f"{counts.barely_early:,} of {counts.in_span:,} impressions are too_early by under "
            f"{format_duration(CLOCK_SKEW_MS)}, so a server's clock may be fast; set it right, or raise "
            "`early` in the scene's `impressions`"
        )
    if (
        counts.joined
        and (closes_ms := counts.first_joined_ms + completeness.closing_ms) > completeness.until_ms
    ):
        yield (
            f"every joined impression is pending at {iso_time(completeness.until_ms)}; the first closes at "
            f"{iso_time(closes_ms)}"
        )
    if negatives is not None and negatives.label not in counts.labels:
        yield f"no negatives were sampled out, because label {negatives.label!r} is not selected"
    if counts.missing:
        yield f"null for samples whose logs do not hold them: {', '.join(counts.missing)}"
    if counts.plans and (total := outcomes.samples + outcomes.unverified) > outcomes.verified:
        yield f"{total - outcomes.verified:,} of {total:,} samples do not verify against what was served"
    yield from _shortfall_warnings(completeness, counts.concerned)


def _shortfall_warnings(completeness: Completeness, concerned: Mapping[Shortfall, int]) -> Iterator[str]:
    found = [(shortfall, count) for shortfall, count in concerned.items() if count]
    for shortfall, count in found[:_MOST_SHORTFALLS]:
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
    if len(found) > _MOST_SHORTFALLS:
        yield f"the label sources have {len(found) - _MOST_SHORTFALLS:,} more gaps; --json lists them"
