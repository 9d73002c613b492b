"""Sweeps that pick the best rows in each query's window: the newest, oldest, greatest or least."""

from typing import NamedTuple

import numpy as np

from skewless.pipelines.aggregation.windows.sweep import Spans
from skewless.pipelines.columns import NO_INTS, offsets_of
from skewless.pipelines.jit import Ints, OutInts, bit_length, index, inline, kernel
from skewless.pipelines.resources import reserve

_LEAST = -(2**63)
_BLOCK = 4096
PICK_BYTES = 26
"""The memory that one pick takes: its row number, its value, and a copy of that in the joined result."""


class Picks(NamedTuple):
    """The rows picked for each query, best first. Query q has `rows[offsets[q]:offsets[q + 1]]`."""

    offsets: Ints
    rows: Ints

    @property
    def best(self) -> Ints:
        """Each query's first pick, or -1."""
        starts = self.offsets[:-1]
        return np.where(self.offsets[1:] > starts, np.append(self.rows, -1)[starts], -1)


def top_rows(spans: Spans, k: int, order: Ints | None = None, skip: int = 0) -> Picks:
    """Picks each query's best `k` rows, and leaves out the first `skip` of those.

    `order` lists all rows from worst to best. By default newer rows are better.
    """
    counts = np.minimum(spans.counts, k)
    offsets = offsets_of(np.maximum(counts - skip, 0) if skip else counts)
    reserve((offsets.item(-1) - spans.queries) * PICK_BYTES)
    ranks = NO_INTS
    if order is not None:
        ranks = np.empty(len(order), np.int64)
        ranks[order] = np.arange(len(order))
    picked = np.empty(offsets[-1], np.int64)
    _top_ranks(*spans.changes, ranks, len(spans.seen_at), offsets, skip, picked)
    return Picks(offsets, picked if order is None else order[picked])


def greatest(spans: Spans, scores: Ints, default: int = _LEAST) -> Ints:
    """Returns the greatest score among each query's rows, or `default`. Unlike `top_rows`, it never sorts."""
    best, longest = _greatest(spans.seen_at, spans.gone_at, scores, spans.queries, default)
    if longest < 2 * _BLOCK:
        return best
    # The kernel covered a block at each end of a long span. The whole blocks between are a smaller problem.
    blocks = Spans(-(-spans.seen_at // _BLOCK), spans.gone_at // _BLOCK, spans.queries // _BLOCK + 1)
    return np.maximum(best, greatest(blocks, scores, default).repeat(_BLOCK)[: spans.queries])


def least(spans: Spans, scores: Ints) -> Ints:
    return ~greatest(spans, ~scores)


def newest_row(spans: Spans) -> Ints:
    """Returns the newest row of each query, or -1 if it has none."""
    return greatest(spans, np.arange(len(spans.seen_at)), -1)


def oldest_row(spans: Spans) -> Ints:
    """Returns the oldest row of each query, or -1 if it has none."""
    return np.where(spans.counts, least(spans, np.arange(len(spans.seen_at))), -1)


@inline
def _toggle(bits: OutInts, levels: OutInts, rank: int) -> None:
    """Adds a rank to the layered bitset, or removes it."""
    for level in levels:
        before = bits[level + (rank >> 6)]
        bits[level + (rank >> 6)] = after = before ^ (1 << (rank & 63))
        if before != 0 and after != 0:
            break
        rank >>= 6


@inline
def _next_below(bits: OutInts, levels: OutInts, rank: int) -> int:
    """Returns the greatest rank in the layered bitset that is below `rank`. There must be one."""
    level = 0
    lower = bits[rank >> 6] & ~(-1 << (rank & 63))
    while lower == 0:
        rank >>= 6
        level += 1
        lower = bits[levels[level] + (rank >> 6)] & ~(-1 << (rank & 63))
    rank = (rank & ~63) + bit_length(lower) - 1
    while level > 0:
        level -= 1
        rank = (rank << 6) + bit_length(bits[levels[level] + rank]) - 1
    return rank


@kernel
def _top_ranks(
    changes: Ints, ends: Ints, ranks: Ints, rows: int, offsets: Ints, skip: int, picked: OutInts
) -> None:
    """Sweeps with a layered bitset of the ranks that are in the window.

    The lowest level has a bit for each rank. Each level above has a bit for each nonzero word below it.
    """
    levels = np.empty(bit_length(rows) // 6 + 1, np.int64)
    size = 0
    for level in range(len(levels)):
        levels[level] = size
        size += (rows >> 6 * (level + 1)) + 1
    bits = np.zeros(size, np.int64)
    done = 0
    for query in range(len(ends)):
        for i in range(done, ends[query]):
            row = changes[i] ^ (changes[i] >> 63)
            _toggle(bits, levels, ranks[row] if len(ranks) else row)
        done = ends[query]
        if offsets[query + 1] > offsets[query]:
            rank = rows
            for i in range(offsets[query] - skip, offsets[query + 1]):
                rank = _next_below(bits, levels, rank)
                picked[max(i, offsets[query])] = rank


@kernel
def _greatest(seen_at: Ints, gone_at: Ints, scores: Ints, queries: int, default: int) -> tuple[Ints, int]:
    """Computes range maxima with a sparse table, filled from the top down.

    It covers each span by two runs of 2**level queries, then hands each run's score down to its halves. No
    branch depends on a score, which makes this several times faster than a heap.
    """
    longest = 1
    for row in range(len(scores)):
        longest = max(longest, gone_at[row] - seen_at[row])
    levels, stride = bit_length(min(longest, _BLOCK)), queries + 1
    runs = np.full(levels * stride, default)
    firsts, lasts = np.empty(len(scores), np.int64), np.empty(len(scores), np.int64)
    for row in range(len(scores)):  # A loop of its own, so that the stores below do not wait for it.
        length = gone_at[row] - seen_at[row]
        level = bit_length(min(max(length, 1), _BLOCK)) - 1
        first = level * stride + seen_at[row]
        firsts[row] = first if length > 0 else queries
        lasts[row] = first + length - (1 << level) if length > 0 else queries
    for row in range(len(scores)):
        at_first, at_last = index(firsts[row]), index(lasts[row])
        runs[at_first], runs[at_last] = max(runs[at_first], scores[row]), max(runs[at_last], scores[row])
    for level in range(levels - 1, 0, -1):
        half = 1 << (level - 1)
        whole, halves = runs[level * stride :], runs[(level - 1) * stride :]
        for query in range(half):
            halves[query] = max(halves[query], whole[query])
        for query in range(stride - half):
            later = index(query + half)
            halves[later] = max(halves[later], whole[later], whole[query])
    return runs[:queries].copy(), longest
