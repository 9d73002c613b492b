"""Sweeps that track how often each value occurs, for the most frequent values and for quantiles.

A value is given as its rank among the distinct values, and a row's weight is its number of events.
"""

import numpy as np

from skewless.pipelines.aggregation.windows.pick_sweeps import PICK_BYTES
from skewless.pipelines.aggregation.windows.sweep import Spans
from skewless.pipelines.jit import Ints, OutInts, inline, kernel
from skewless.pipelines.resources import reserve


def most_frequent(spans: Spans, ranks: Ints, weights: Ints, offsets: Ints) -> Ints:
    """Returns each query's most frequent ranks, as many as `offsets` allots. Ties go to the lesser rank."""
    reserve(offsets.item(-1) * PICK_BYTES)
    picked = np.empty(offsets[-1], np.int64)
    _most_frequent(*spans.changes, ranks, weights, _leaves(ranks), offsets, picked)
    return picked


def nth_least(spans: Spans, ranks: Ints, weights: Ints, offsets: Ints, places: Ints) -> Ints:
    """Returns the rank that would be at each of a query's `places`, from 1, if its values were sorted."""
    picked = np.empty(len(places), np.int64)
    _nth_least(*spans.changes, ranks, weights, _leaves(ranks), offsets, places, picked)
    return picked


def _leaves(ranks: Ints) -> int:
    return 1 << int(ranks.max(initial=0)).bit_length()


@inline
def _set_weight(heaviest: OutInts, node: int, weight: int) -> None:
    heaviest[node] = weight
    while node > 1:
        node >>= 1
        heaviest[node] = max(heaviest[2 * node], heaviest[2 * node + 1])


@kernel
def _most_frequent(
    changes: Ints, ends: Ints, ranks: Ints, weights: Ints, leaves: int, offsets: Ints, picked: OutInts
) -> None:
    """Sweeps with a binary tree over the ranks, in which each node holds the greatest weight below it."""
    heaviest, totals = np.zeros(2 * leaves, np.int64), np.zeros(leaves, np.int64)
    for query in range(len(ends)):
        for change in changes[ends[query - 1] if query else 0 : ends[query]]:
            row = change if change >= 0 else ~change
            totals[ranks[row]] += weights[row] if change >= 0 else -weights[row]
            _set_weight(heaviest, leaves + ranks[row], totals[ranks[row]])
        for i in range(offsets[query], offsets[query + 1]):
            node = 1
            while node < leaves:
                node = 2 * node + (heaviest[2 * node] < heaviest[node])
            picked[i] = node - leaves
            _set_weight(heaviest, node, 0)
        for i in range(offsets[query], offsets[query + 1]):
            _set_weight(heaviest, leaves + picked[i], totals[picked[i]])


@kernel
def _nth_least(
    changes: Ints,
    ends: Ints,
    ranks: Ints,
    weights: Ints,
    leaves: int,
    offsets: Ints,
    places: Ints,
    picked: OutInts,
) -> None:
    """Sweeps with a binary tree over the ranks, in which each node holds the total weight below it."""
    totals = np.zeros(2 * leaves, np.int64)
    for query in range(len(ends)):
        for change in changes[ends[query - 1] if query else 0 : ends[query]]:
            row = change if change >= 0 else ~change
            node = leaves + ranks[row]
            while node:
                totals[node] += weights[row] if change >= 0 else -weights[row]
                node >>= 1
        for i in range(offsets[query], offsets[query + 1]):
            node, place = 1, places[i]
            while node < leaves:
                node *= 2
                if totals[node] < place:
                    place -= totals[node]
                    node += 1
            picked[i] = node - leaves
