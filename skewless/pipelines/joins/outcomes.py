"""Counts what became of the impressions. Each one is a sample, or is left out for exactly one reason."""

from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from skewless.pipelines.jit import Ints


class ImpressionOutcome(IntEnum):
    """What became of an impression. Of the reasons for leaving one out, the first that fits counts."""

    SAMPLE = 0
    BAD_ROW = 1
    NO_WIN = 2
    TOO_EARLY = 3
    TOO_LATE = 4
    DUPLICATE = 5
    PENDING = 6
    LABEL_GAP = 7
    SAMPLED_OUT = 8


def left_out(outcomes: Ints, bad_rows: int) -> dict[str, int]:
    """Returns the number of impressions left out for each reason that occurred."""
    counts = np.bincount(outcomes, minlength=len(ImpressionOutcome))
    counts[ImpressionOutcome.BAD_ROW] += bad_rows
    return {
        outcome.name.lower(): int(counts[outcome])
        for outcome in ImpressionOutcome
        if outcome != ImpressionOutcome.SAMPLE and counts[outcome]
    }


def joined_impressions(impressions: int, reasons: Mapping[str, int]) -> int:
    """Returns how many impressions found their win, given the `reasons` that `left_out` returned."""
    unjoined = (
        ImpressionOutcome.BAD_ROW,
        ImpressionOutcome.NO_WIN,
        ImpressionOutcome.TOO_EARLY,
        ImpressionOutcome.TOO_LATE,
    )
    return impressions - sum(reasons.get(outcome.name.lower(), 0) for outcome in unjoined)
