"""Shrinks a summary's rows to what any request from now on can tell apart."""

from dataclasses import replace

import numpy as np

from skewless.pipelines.aggregates.families import Values, within_cap
from skewless.pipelines.column import Column
from skewless.pipelines.grouping import group_codes
from skewless.pipelines.kernel import Ints
from skewless.pipelines.ordering import stable_order
from skewless.pipelines.stored.entries import Entries
from skewless.pipelines.stored.summaries import Summary
from skewless.pipelines.windows.picks import top_rows
from skewless.pipelines.windows.spans import Spans

EVENT_LAG_MS = 1
"""A request does not see an event of its own millisecond, which may be its own outcome."""


def compacted(summary: Summary, entries: Entries, now_ms: int) -> Entries:
    """Expired rows go and settled ones merge. A row that some request may not see yet stays as it is."""
    expiries = [np.maximum(entries.timeline.expiry_ms(extent), now_ms) for extent in summary.extents]
    alive = np.maximum.reduce(expiries) > now_ms
    settled = entries.timeline.settled(now_ms, EVENT_LAG_MS)
    merging, waiting = np.flatnonzero(alive & settled), np.flatnonzero(alive & ~settled)
    flat, parents = entries.take(merging).flattened(summary)
    origins = merging if parents is None else merging[parents]
    steps = [expiry[origins] for expiry in expiries] if summary.family.is_stepped else []
    rows, state = _merged(summary, flat, steps)
    kept = np.concatenate([origins[rows] if parents is None else np.unique(origins[rows]), waiting])
    order = stable_order(kept)
    if state is None:
        return entries.take(kept[order])
    both = (Column.concat([new, old.take(waiting)]) for new, old in zip(state, entries.state, strict=True))
    return replace(replace(entries, state=()).take(kept[order]), state=tuple(c.take(order) for c in both))


def _merged(summary: Summary, entries: Entries, steps: list[Ints]) -> tuple[Ints, Values | None]:
    keys, key_count = entries.timeline.keys, len(entries.timeline.key_offsets) - 1
    if summary.is_per_event:
        return top_rows(Spans.of_sets(keys, key_count), summary.cap + 1).rows, None
    starts_set = np.zeros(len(keys), np.bool_)
    for marks in (keys, *steps):
        starts_set[1:] |= marks[1:] != marks[:-1]
    codes = np.cumsum(starts_set, dtype=np.int64)
    sets = Spans.of_sets(codes, int(codes[-1]) + 1 if len(codes) else 0)
    rows, state = summary.family.merge(entries.state, _per_category(sets, entries.by))
    if len(rows) <= summary.cap:
        return rows, state
    order = stable_order(rows)
    merged = entries.take(rows[order])
    if state is not None:
        merged = replace(merged, state=tuple(column.take(order) for column in state))
    needed = order[_within_caps(summary, merged, Spans.of_sets(keys[rows[order]], key_count))]
    return rows[needed], None if state is None else tuple(column.take(needed) for column in state)


def _within_caps(summary: Summary, entries: Entries, keys: Spans) -> Ints:
    needed = np.ones(len(entries.timeline), np.bool_)
    limits = [within_cap(categories, keys, summary.cap) for categories in entries.by]
    for limit in (*limits, summary.family.needed(entries.state, _per_category(keys, entries.by))):
        needed &= True if limit is None else limit
    return np.flatnonzero(needed)


def _per_category(sets: Spans, by: Values) -> Spans:
    return sets.split(*group_codes(by)).spans if by else sets
