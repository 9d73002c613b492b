"""Sweeps that pick, for each query, the rows that rank highest among those that count."""

from typing import NamedTuple

import numpy as np

from skewless.pipelines.column import NO_INTS, offsets_of
from skewless.pipelines.kernel import Ints, OutInts, inline, kernel
from skewless.pipelines.machine import bit_length
from skewless.pipelines.windows.spans import Spans


class Picks(NamedTuple):
    """The rows picked for each query, best first."""

    offsets: Ints
    rows: Ints

    @property
    def best(self) -> Ints:
        """Each query's first pick, or -1."""
        starts = self.offsets[:-1]
        return np.where(self.offsets[1:] > starts, np.append(self.rows, -1)[starts], -1)


def top_rows(spans: Spans, k: int, order: Ints | None = None, skip: int = 0) -> Picks:
    """The first `k` picks, less the first `skip`. `order` has the rows worst first: by default, oldest."""
    counts = np.minimum(spans.counts, k)
    offsets = offsets_of(np.maximum(counts - skip, 0) if skip else counts)
    ranks = NO_INTS
    if order is not None:
        ranks = np.empty(len(order), np.int64)
        ranks[order] = np.arange(len(order))
    picked = np.empty(offsets[-1], np.int64)
    _top_ranks(*spans.changes, ranks, len(spans.seen_at), offsets, skip, picked)
    return Picks(offsets, picked if order is None else order[picked])


def best_row(spans: Spans, scores: Ints) -> Ints:
    """For each query, a row with the greatest score, or -1. Unlike `top_rows`, it needs no sort."""
    best = np.empty(spans.queries, np.int64)
    _best_rows(*spans.changes, spans.gone_at, scores, best)
    return best


def newest_row(spans: Spans) -> Ints:
    return best_row(spans, np.arange(len(spans.seen_at)))


def oldest_row(spans: Spans) -> Ints:
    return best_row(spans, ~np.arange(len(spans.seen_at)))


@inline
def _toggle(bits: OutInts, levels: OutInts, rank: int) -> None:
    for level in levels:
        before = bits[level + (rank >> 6)]
        bits[level + (rank >> 6)] = after = before ^ (1 << (rank & 63))
        if before != 0 and after != 0:
            break
        rank >>= 6


@inline
def _next_below(bits: OutInts, levels: OutInts, rank: int) -> int:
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
    """Keeps a bit for each rank that counts. Each level above has a bit for each word that is not zero."""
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
def _best_rows(changes: Ints, ends: Ints, gone_at: Ints, scores: Ints, best: OutInts) -> None:
    """A heap by score. A row that has stopped counting leaves it only on reaching the top."""
    heap = np.empty(len(scores), np.int64)
    size = done = last_gone = 0
    for query in range(len(ends)):
        if last_gone <= query:
            size = 0
        while size and gone_at[heap[0]] <= query:
            size -= 1
            row, at = heap[size], 0
            while 2 * at + 1 < size:
                child = 2 * at + 1
                child += child + 1 < size and scores[heap[child + 1]] > scores[heap[child]]
                if scores[heap[child]] <= scores[row]:
                    break
                heap[at], at = heap[child], child
            heap[at] = row
        for i in range(done, ends[query]):
            row = changes[i]
            if row < 0 or (size and scores[heap[0]] >= scores[row] and gone_at[heap[0]] >= gone_at[row]):
                continue
            if size and scores[row] >= scores[heap[0]] and gone_at[row] >= last_gone:
                size = 0  # It outlasts and beats them all.
            last_gone = max(last_gone, gone_at[row])
            at = size
            size += 1
            while at and scores[heap[(at - 1) >> 1]] <= scores[row]:
                heap[at], at = heap[(at - 1) >> 1], (at - 1) >> 1
            heap[at] = row
        done = ends[query]
        best[query] = heap[0] if size else -1
