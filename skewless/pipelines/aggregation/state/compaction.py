"""Compacts a summary's rows, so that a key's state grows with its windows' steps and not with its events.

1. Rows that have left every window are dropped.
2. Rows that some future request may not see yet, because of their time or arrival, stay as they are.
3. Of the rest, rows that will leave each window at the same moment are merged by their family.
4. Rows that could only be read by a window that is over its cap are dropped.

Invariant: every request at or after `now_ms` gets the same features as it would have without compaction.
"""

from dataclasses import replace

import numpy as np

from skewless.pipelines.aggregation.aggregates import StateColumns, within_cap
from skewless.pipelines.aggregation.state.summaries import Summary
from skewless.pipelines.aggregation.state.summary_rows import SummaryRows
from skewless.pipelines.aggregation.windows import EVENT_LAG_MS, Spans, top_rows
from skewless.pipelines.columns import Column, group_codes, stable_order
from skewless.pipelines.jit import Bools, IntMatrix, Ints, OutInts, index, kernel

_EXPIRED, _UNCHANGED = -2, -1


def compact(summary: Summary, entries: SummaryRows, now_ms: int) -> SummaryRows:
    """Returns fewer rows that give the same features to every request from `now_ms` on."""
    timeline, sets = entries.timeline, np.empty(len(entries.timeline), np.int64)
    extents, family = summary.extents, summary.family
    expiries_ms = timeline.expiries_ms([*extents, family.horizon] if family.horizon else extents, now_ms)
    visible = timeline.visible(now_ms, EVENT_LAG_MS)
    count = _number_sets(
        timeline.key_offsets, expiries_ms, len(extents), visible, now_ms, family.is_stepped, summary.cap, sets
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
    """Merges each set. Returns the rows to keep, and their new state, or None if that is unchanged."""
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
    """Returns the rows that the caps on categories and on distinct values still allow to be read."""
    needed = np.ones(len(entries.timeline), np.bool_)
    limits = [within_cap(categories, keys, summary.cap) for categories in entries.by]
    for limit in (*limits, summary.family.needed(entries.state, _per_category(keys, entries.by))):
        needed &= True if limit is None else limit
    return np.flatnonzero(needed)


def _per_category(sets: Spans, by: StateColumns) -> Spans:
    return sets.split(*group_codes(by)).spans if by else sets


@kernel
def _number_sets(
    key_offsets: Ints, expiries_ms: IntMatrix, extents_read: int, visible: Bools, now_ms: int,
    is_stepped: bool, cap: int, sets: OutInts,
) -> int:  # fmt: skip
    """Writes each row's set into `sets`, or else `_EXPIRED` or `_UNCHANGED`. Returns the number of sets.

    Most rows are alone in their step and stay unchanged, unless their key has more rows than the cap. A row
    has expired when it has left the first `extents_read` extents. Any further extent only keeps rows from
    merging.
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
            if is_alive and visible[index(row)]:
                first = first if joins else row
                if joins or is_over_cap:
                    if sets[first] == _UNCHANGED:
                        sets[first] = count
                        count += 1
                    sets[index(row)] = sets[first]
    return count
