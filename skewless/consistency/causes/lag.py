"""Measures how late a source's rows reach the store, and finds the `delay` that best matches that."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from skewless.consistency.causes.replays import bits_by_row, look_up_by_key
from skewless.consistency.causes.row_differences import SUSPECTS, RowDifferences, RowStatus
from skewless.consistency.causes.sources import SourceComparison
from skewless.consistency.differences import Lag, differing
from skewless.feature_defs.parsing import format_duration
from skewless.offline.engines import Partitioned, stable_sample, take_rows
from skewless.offline.lookup import KeyTimes, SceneRows, Winners
from skewless.pipelines.aggregation.groups import read_as_of
from skewless.pipelines.columns import INT64_MAX, NO_INTS, Column
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import GroupRead, Scene, Source

_MOST_ROWS_TRIED, _MOST_LAGS_MEASURED = 50_000, 500_000
_SHARES_TRIED = (0.1, 0.25, 0.5, 0.75, 0.9, 1.0)
_UNITS_MS = (3_600_000, 60_000, 1_000, 100, 1)


def lags(
    scene: Scene, source: Source, winners: Partitioned[Winners], count: int, sources: SourceComparison
) -> list[Lag]:
    """Returns the lag of each leaf whose late rows changed a value. There are about `count` winners.

    Only rows committed since serving began are measured, as history that was loaded before is not late.
    """
    if source.is_timeless:
        return []
    reads = [read for read in scene.reads if read.group.source.name == source.name]
    tried, first_pins = winners.map(partial(_rows_to_try, reads, count)).persist()
    commit_ms, found = winners.engine.broadcast(sources.commit_ms(source)), []
    for member, leaf in enumerate(source.leaves):
        events, lag_ms, longest = _measure(
            sources.by_key(reads[0].group).map(partial(_live_lags, member, min(first_pins), commit_ms))
        )
        if not events:
            continue
        median, p99 = np.quantile(lag_ms, (0.5, 0.99), method="nearest").tolist()
        delays = _delays_to_try(lag_ms)
        late, *left = _mismatches(reads, tried, sources, member, [None, *delays])
        if late:
            delay = format_duration(delays[left.index(min(left))]) if min(left) < late else None
            found.append(Lag(leaf.name, events, median, p99, longest, late, delay, min(*left, late)))
    return found


def _rows_to_try(reads: Sequence[GroupRead], count: int, winners: Winners) -> tuple[SceneRows, int]:
    """Returns a sample of the winners that the store answered for, and the first pin of all of those."""
    rows = stable_sample([Column.ints(winners.call), Column.ints(winners.index)], _MOST_ROWS_TRIED, count)
    keys = {name: winners.columns[name] for read in reads for name in read.group.bindings}
    tried = take_rows(SceneRows(keys, winners.time_ms, winners.pin), rows[~winners.degraded[rows]])
    return tried, int(winners.pin[~winners.degraded].min(initial=INT64_MAX))


def _live_lags(
    member: int, first_pin: int, commit_ms: Callable[[], Ints], entries: RowDifferences
) -> list[Ints]:
    """Returns the lags of a leaf's rows committed after `first_pin`, and the times of those rows."""
    is_own = entries.is_online & (entries.member == member) & (entries.status != RowStatus.CORRECTION)
    live = np.flatnonzero(is_own & (entries.commit > first_pin))
    time_ms = entries.rows.time_ms[live]
    return [np.maximum(commit_ms()[entries.commit[live]] - time_ms, 0), time_ms]


def _measure(live: Partitioned[list[Ints]]) -> tuple[int, Ints, int]:
    """Returns the number of lags, a sample of them, and the longest."""
    counts, longest = zip(
        *live.map(lambda own: (len(own[0]), int(own[0].max(initial=0)))).collect(), strict=True
    )
    samples = live.map(
        lambda own: own[0][stable_sample(list(map(Column.ints, own)), _MOST_LAGS_MEASURED, sum(counts))]
    )
    lag_ms = np.concatenate(samples.collect())
    return sum(counts), lag_ms if len(lag_ms) else np.array([max(longest)]), max(longest)


def _delays_to_try(lag_ms: Ints) -> list[int]:
    """Round delays come first, and so win a tie."""
    exact = np.quantile(lag_ms, _SHARES_TRIED, method="nearest").tolist()
    units = [next(unit for unit in _UNITS_MS if unit == 1 or lag >= 5 * unit) for lag in exact]
    return list(
        dict.fromkeys([*(round(lag / unit) * unit for lag, unit in zip(exact, units, strict=True)), *exact])
    )


def _mismatches(
    reads: Sequence[GroupRead],
    tried: Partitioned[SceneRows],
    sources: SourceComparison,
    member: int,
    delays: Sequence[int | None],
) -> list[int]:
    """Counts the rows that a backfill gets wrong under each delay. None stands for the declared arrival."""
    by_read = [
        tried.combine(
            look_up_by_key(
                read, tried, sources.by_key(read.group), partial(_wrong_under, read, member, delays), NO_INTS
            ),
            partial(bits_by_row, read),
        )
        for read in reads
    ]

    def count(*bits: Ints) -> Ints:
        wrong = reduce(np.bitwise_or, bits)
        return np.array([np.count_nonzero(wrong >> place & 1) for place in range(len(delays))])

    return Partitioned.together(by_read, count).total().tolist()


def _wrong_under(
    read: GroupRead, member: int, delays: Sequence[int | None], entries: RowDifferences, keys: KeyTimes
) -> Ints:
    """Sets a bit for each delay that gives another value.

    Both sides read the archive, so only lateness counts.
    """
    rows, is_own = entries.under(SUSPECTS), entries.member[entries.is_online] == member
    served, wrong = (
        read_as_of(read.group, read.features, rows, *keys).features,
        np.zeros(len(keys.time_ms), np.int64),
    )
    is_own &= entries.status[entries.is_online] != RowStatus.CORRECTION  # No delay stands for a correction.
    commit = np.where(is_own, 0, entries.commit[entries.is_online])
    for place, delay_ms in enumerate(delays):
        arrival_ms = (
            rows.arrival_ms
            if delay_ms is None
            else np.where(is_own, rows.time_ms + delay_ms, rows.arrival_ms)
        )
        backfilled = read_as_of(
            read.group, read.features, replace(rows, arrival_ms=arrival_ms, commit=commit), *keys
        ).features
        for name in read.features:
            wrong[differing(backfilled[name], served[name])] |= 1 << place
    return wrong
