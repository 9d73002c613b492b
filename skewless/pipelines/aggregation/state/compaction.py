"""Shrinks a summary's rows to what any request from now on can tell apart."""

from dataclasses import replace

import numpy as np

from skewless.pipelines.aggregation.aggregates import StateColumns, within_cap
from skewless.pipelines.aggregation.state.summaries import Summary
from skewless.pipelines.aggregation.state.summary_rows import SummaryRows
from skewless.pipelines.aggregation.windows import Spans, top_rows
from skewless.pipelines.columns import Column, group_codes, stable_order
from skewless.pipelines.jit import Bools, IntMatrix, Ints, OutInts, index, kernel

EVENT_LAG_MS = 1
"""A request does not see an event of its own millisecond, which may be its own outcome."""

_EXPIRED, _UNCHANGED = -2, -1


def compact(summary: Summary, entries: SummaryRows, now_ms: int) -> SummaryRows:
    """Expired rows go and settled ones merge. A row that some request may not see yet stays as it is."""
    timeline, sets = entries.timeline, np.empty(len(entries.timeline), np.int64)
    extents, family = summary.extents, summary.family
    expiries_ms = timeline.expiries_ms([*extents, family.horizon] if family.horizon else extents, now_ms)
    settled = timeline.settled(now_ms, EVENT_LAG_MS)
    count = _number_sets(
        timeline.key_offsets, expiries_ms, len(extents), settled, now_ms, family.is_stepped, summary.cap, sets
    )
    merging = np.flatnonzero(sets >= 0)
    flat, parents = entries.take(merging).flattened(summary)
    origins = merging if parents is None else merging[parents]
    rows, state = _merged(summary, flat, Spans.of_sets(sets[origins], count))
    stays = sets == _UNCHANGED
    stays[origins[rows]] = True
    kept = np.flatnonzero(stays)
    if state is None:
        return entries.take(kept)
    places = kept.copy()
    places[kept.searchsorted(origins[rows])] = np.arange(len(sets), len(sets) + len(rows))
    both = (Column.concat(pair).take(places) for pair in zip(entries.state, state, strict=True))
    return replace(replace(entries, state=()).take(kept), state=tuple(both))


def _merged(summary: Summary, entries: SummaryRows, sets: Spans) -> tuple[Ints, StateColumns | None]:
    keys, key_count = entries.timeline.keys, len(entries.timeline.key_offsets) - 1
    if summary.is_per_event:
        return top_rows(Spans.of_sets(keys, key_count), summary.cap + 1).rows, None
    rows, state = summary.family.merge(entries.state, _per_category(sets, entries.by))
    if len(rows) <= summary.cap:
        return rows, state
    order = stable_order(rows)
    merged = entries.take(rows[order])
    if state is not None:
        merged = replace(merged, state=tuple(column.take(order) for column in state))
    needed = order[_within_caps(summary, merged, Spans.of_sets(keys[rows[order]], key_count))]
    return rows[needed], None if state is None else tuple(column.take(needed) for column in state)


def _within_caps(summary: Summary, entries: SummaryRows, keys: Spans) -> Ints:
    needed = np.ones(len(entries.timeline), np.bool_)
    limits = [within_cap(categories, keys, summary.cap) for categories in entries.by]
    for limit in (*limits, summary.family.needed(entries.state, _per_category(keys, entries.by))):
        needed &= True if limit is None else limit
    return np.flatnonzero(needed)


def _per_category(sets: Spans, by: StateColumns) -> Spans:
    return sets.split(*group_codes(by)).spans if by else sets


@kernel
def _number_sets(
    key_offsets: Ints, expiries_ms: IntMatrix, extents_read: int, settled: Bools, now_ms: int,
    is_stepped: bool, cap: int, sets: OutInts,
) -> int:  # fmt: skip
    """Numbers the sets of a key's rows that merge, and gives their count.

    Most rows have a step to themselves, and are left alone, unless their key has so many that a cap may bite.
    Extents after the first `extents_read` keep rows apart, but keep none alive.
    """
    count = 0
    for key in range(len(key_offsets) - 1):
        first, is_over_cap = -1, key_offsets[key + 1] - key_offsets[key] > cap
        for row in range(key_offsets[key], key_offsets[key + 1]):
            is_alive, joins = False, first >= 0
            for extent in range(len(expiries_ms)):
                expiry_ms = expiries_ms[extent, index(row)]
                is_alive |= extent < extents_read and expiry_ms > now_ms
                joins &= not is_stepped or expiry_ms == expiries_ms[extent, index(max(first, 0))]
            sets[index(row)] = _UNCHANGED if is_alive else _EXPIRED
            if is_alive and settled[index(row)]:
                first = first if joins else row
                if joins or is_over_cap:
                    if sets[first] == _UNCHANGED:
                        sets[first] = count
                        count += 1
                    sets[index(row)] = sets[first]
    return count
