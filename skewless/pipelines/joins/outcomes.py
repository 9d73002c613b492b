"""The books: every impression read is a sample, or is counted under one reason."""

from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from skewless.pipelines.jit import Ints


class Fate(IntEnum):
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


def left_out(fates: Ints, bad_rows: int) -> dict[str, int]:
    """How many impressions each reason took, for the reasons that occurred."""
    counts = np.bincount(fates, minlength=len(Fate))
    counts[Fate.BAD_ROW] += bad_rows
    return {fate.name.lower(): int(counts[fate]) for fate in Fate if fate != Fate.SAMPLE and counts[fate]}


def joined_impressions(impressions: int, reasons: Mapping[str, int]) -> int:
    """How many impressions found their win, given those `left_out`."""
    unjoined = (Fate.BAD_ROW, Fate.NO_WIN, Fate.TOO_EARLY, Fate.TOO_LATE)
    return impressions - sum(reasons.get(fate.name.lower(), 0) for fate in unjoined)
