"""Wins to impressions: which request each impression shows, and which impression stands for its repeats.

An identity is `request_id` and the candidate's key. One with a null in it equals no other.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from skewless.pipelines.columns import Column, match_codes
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins.as_of_search import AsOfIndex, within
from skewless.pipelines.joins.outcomes import ImpressionOutcome
from skewless.pipelines.joins.tie_breaking import order_by, places_in_runs, run_codes
from skewless.pipelines.specs import Impressions, Source


def join_wins(
    spec: Impressions, identity: Sequence[Column], time_ms: Ints, won: Sequence[Column], request_ms: Ints
) -> tuple[Ints, Ints]:
    """For each impression, the row of its win or -1, and its fate so far.

    That win is the latest not after the impression or, failing that, the earliest within `early`.
    Of wins at one time it is the later row, so give them in an order that their content decides.
    """
    win_codes, codes, count = match_codes(won, identity)
    timeline = AsOfIndex(win_codes, count, request_ms)
    before = timeline.latest(codes, time_ms)
    wins = within(before, request_ms, time_ms, spec.early_ms, spec.within_ms)
    missed = np.flatnonzero(wins < 0)
    after = timeline.next(codes[missed], time_ms[missed])
    wins[missed] = within(after, request_ms, time_ms[missed], spec.early_ms, spec.within_ms)
    reasons = [wins >= 0, codes < 0, before < 0]
    return wins, np.select(
        reasons,
        [ImpressionOutcome.SAMPLE, ImpressionOutcome.NO_WIN, ImpressionOutcome.TOO_EARLY],
        ImpressionOutcome.TOO_LATE,
    )


def timing_fates(spec: Impressions, time_ms: Ints, request_ms: Ints) -> Ints:
    """The fate so far of impressions that name their own request's time."""
    elapsed_ms = time_ms - request_ms
    reasons = [elapsed_ms < -spec.early_ms, elapsed_ms >= spec.within_ms]
    return np.select(
        reasons, [ImpressionOutcome.TOO_EARLY, ImpressionOutcome.TOO_LATE], ImpressionOutcome.SAMPLE
    )


def impression_content(source: Source, columns: Mapping[str, Column], arrival_ms: Ints) -> list[Column]:
    """What orders impressions of one time: arrival, `id`, then every column in name order."""
    names = dict.fromkeys([*source.id, *sorted(columns)])
    return [Column.ints(arrival_ms), *(columns[name] for name in names)]


def first_impressions(
    identity: Sequence[Column], time_ms: Ints, content: Sequence[Column], rows: Ints
) -> Ints:
    """Of `rows`, the earliest impression of each identity, in order of identity, time and content."""
    keys = [column.take(rows) for column in identity]
    order = order_by([*keys, Column.ints(time_ms[rows])], [column.take(rows) for column in content])
    is_first = places_in_runs(run_codes(keys, order)) == 0
    is_whole = np.logical_and.reduce([column.valid for column in keys])[order]
    return rows[order[is_first | ~is_whole]]
