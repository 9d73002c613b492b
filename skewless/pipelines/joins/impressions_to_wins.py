"""Joins impressions to wins, and picks one impression among repeats. Batch and stream both call this.

They are joined on their identity, which is `request_id` and the candidate's key. An identity with a null in
it equals no other.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from skewless.pipelines.columns import Column, match_codes, sort_order
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins.as_of_search import AsOfIndex, within
from skewless.pipelines.joins.outcomes import ImpressionOutcome
from skewless.pipelines.joins.tie_breaking import order_by, places_in_runs, run_codes
from skewless.pipelines.specs import Impressions, Source


class ServedWins(NamedTuple):
    """Wins to join impressions to. Those of one plan must be in the order that `distinct_wins` gives.

    `plan` sorts as the fingerprints of the plans that served them do.
    """

    identity: Sequence[Column]
    request_ms: Ints
    pin: Column
    plan: Column


def join_wins(
    spec: Impressions, identity: Sequence[Column], time_ms: Ints, served: ServedWins
) -> tuple[Ints, Ints]:
    """Returns, for each impression, the row of its win or -1, and its `ImpressionOutcome` so far.

    An impression joins the latest win that is not after it or, failing that, the earliest within `early`.
    Wins of one identity and time are ordered by pin, then by plan, and then by call and index.
    """
    order = sort_order([served.pin, served.plan])
    request_ms = served.request_ms[order]
    win_codes, codes, count = match_codes(served.identity, identity)
    timeline = AsOfIndex(win_codes[order], count, request_ms)
    before = timeline.latest(codes, time_ms)
    wins = within(before, request_ms, time_ms, spec.early_ms, spec.within_ms)
    missed = np.flatnonzero(wins < 0)
    after = timeline.next(codes[missed], time_ms[missed])
    wins[missed] = within(after, request_ms, time_ms[missed], spec.early_ms, spec.within_ms)
    reasons = [wins >= 0, codes < 0, before < 0]
    return np.append(order, -1)[wins], np.select(
        reasons,
        [ImpressionOutcome.SAMPLE, ImpressionOutcome.NO_WIN, ImpressionOutcome.TOO_EARLY],
        ImpressionOutcome.TOO_LATE,
    )


def timing_outcomes(spec: Impressions, time_ms: Ints, request_ms: Ints) -> Ints:
    """Returns the `ImpressionOutcome` so far of impressions that state the time of their own request."""
    elapsed_ms = time_ms - request_ms
    reasons = [elapsed_ms < -spec.early_ms, elapsed_ms >= spec.within_ms]
    return np.select(
        reasons, [ImpressionOutcome.TOO_EARLY, ImpressionOutcome.TOO_LATE], ImpressionOutcome.SAMPLE
    )


def impression_content(source: Source, columns: Mapping[str, Column], arrival_ms: Ints) -> list[Column]:
    """Returns the columns that order impressions of one time: arrival, `id`, then all others by name."""
    names = dict.fromkeys([*source.id, *sorted(columns)])
    return [Column.ints(arrival_ms), *(columns[name] for name in names)]


def first_impressions(
    identity: Sequence[Column], time_ms: Ints, content: Sequence[Column], rows: Ints
) -> Ints:
    """Returns the earliest of `rows` for each identity, in order of identity, time and content."""
    keys = [column.take(rows) for column in identity]
    order = order_by([*keys, Column.ints(time_ms[rows])], [column.take(rows) for column in content])
    is_first = places_in_runs(run_codes(keys, order)) == 0
    is_whole = np.logical_and.reduce([column.valid for column in keys])[order]
    return rows[order[is_first | ~is_whole]]
