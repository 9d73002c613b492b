"""The run of queries in which each row counts. Keys, windows, arrivals and pins all come down to this.

Every aggregate is a sweep over spans, in time linear in rows plus queries. Merging stored rows is the same
sweep, with one query for each set of rows to be merged.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from skewless.pipelines.columns import NO_INTS, Column, exact, group_rows
from skewless.pipelines.jit import Ints, OutInts, index, kernel
from skewless.pipelines.resources import lazy, reserve

_PAIR_BYTES = 100
"""The working memory of an aggregate for each pair of a query and a category."""


class Changes(NamedTuple):
    """`row` where a row starts to count and `~row` where it stops. `ends` has how many precede each query."""

    rows: Ints
    ends: Ints


class CategorySpans(NamedTuple):
    """Spans over pairs of a query and a code, which are in order of code and then of query."""

    spans: Spans
    queries: Ints
    rows: Ints
    """For each pair, some row that has its code."""


class Spans:
    """Row r counts for the queries `seen_at[r] <= q < gone_at[r]`.

    Of two rows that count for one query, the later row is the newer, and stops counting no sooner.
    """

    def __init__(self, seen_at: Ints, gone_at: Ints, queries: int) -> None:
        self.seen_at = seen_at
        self.gone_at = gone_at
        self.queries = queries

    @staticmethod
    def of_sets(codes: Ints, count: int) -> Spans:
        """One query for each code, which its rows alone count for."""
        return Spans(codes, codes + 1, count)

    @lazy
    def counts(self) -> Ints:
        """How many rows count for each query."""
        return self.totals(NO_INTS)

    def totals(self, weights: Ints) -> Ints:
        totals = np.zeros(self.queries + 1, np.int64)
        _add_up(self.seen_at, self.gone_at, weights, totals)
        return totals[:-1]

    def exact_totals(self, numbers: Column) -> Column:
        return exact.totals(numbers, self.seen_at, self.gone_at, self.queries)

    @lazy
    def changes(self) -> Changes:
        rows, ends = np.empty(2 * len(self.seen_at), np.int64), np.zeros(self.queries + 2, np.int64)
        _list_changes(self.seen_at, self.gone_at, rows, ends)
        return Changes(rows, ends[: self.queries])

    def only_newest(self, codes: Ints, count: int) -> Spans:
        """Spans in which a row stops counting once a newer row of its code does count."""
        gone_at = self.gone_at.copy()
        _supersede(*self.changes, codes, np.full(count, -1), gone_at)
        return Spans(self.seen_at, gone_at, self.queries)

    def split(self, codes: Ints, count: int) -> CategorySpans:
        """Gives each query one of its own for every code that has a row counting for it."""
        seen_at = np.where(self.seen_at < self.gone_at, self.seen_at, -1)
        order, _ = group_rows(codes, count, group_rows(seen_at, self.queries)[0])
        seen_at, gone_at, pairs = _renumber(order, codes, self.seen_at, self.gone_at)
        reserve((pairs - len(codes)) * _PAIR_BYTES)
        queries, rows = _list_pairs(order, self.seen_at, seen_at, gone_at, pairs)
        return CategorySpans(Spans(seen_at, gone_at, len(queries)), queries, rows)


@kernel
def _add_up(seen_at: Ints, gone_at: Ints, weights: Ints, totals: OutInts) -> None:
    for row in range(len(seen_at)):
        start, stop = index(seen_at[row]), index(gone_at[row])
        weight = (weights[row] if len(weights) else 1) * (start < stop)
        totals[start] += weight
        totals[stop] -= weight
    total = 0
    for query in range(len(totals)):
        totals[query] = total = total + totals[query]


@kernel
def _list_changes(seen_at: Ints, gone_at: Ints, rows: OutInts, ends: OutInts) -> None:
    for row in range(len(seen_at)):
        ends[seen_at[row] + 1] += seen_at[row] < gone_at[row]
        ends[gone_at[row] + 1] += seen_at[row] < gone_at[row]
    for query in range(1, len(ends)):
        ends[query] += ends[query - 1]
    for row in range(len(seen_at)):
        if seen_at[row] < gone_at[row]:
            rows[ends[seen_at[row]]] = row
            ends[seen_at[row]] += 1
            rows[ends[gone_at[row]]] = ~row
            ends[gone_at[row]] += 1


@kernel
def _supersede(changes: Ints, ends: Ints, codes: Ints, newest: OutInts, gone_at: OutInts) -> None:
    for query in range(len(ends)):
        for row in changes[ends[query - 1] if query else 0 : ends[query]]:
            if row >= 0:
                rival = newest[codes[row]]
                if rival >= 0 and gone_at[rival] > query:
                    gone_at[min(row, rival)] = query
                    newest[codes[row]] = max(row, rival)
                else:
                    newest[codes[row]] = row


@kernel
def _renumber(order: Ints, codes: Ints, seen_at: Ints, gone_at: Ints) -> tuple[Ints, Ints, int]:
    """`order` has the rows by code, then by `seen_at`. Queries that no row of a code covers drop out."""
    new_seen_at, new_gone_at = np.zeros(len(codes), np.int64), np.zeros(len(codes), np.int64)
    code = -1
    covered = shift = pairs = 0
    for row in order:
        if codes[row] != code or seen_at[row] > covered:
            code, covered, shift = codes[row], seen_at[row], pairs - seen_at[row]
        covered = max(covered, gone_at[row])
        new_seen_at[row], new_gone_at[row], pairs = (
            seen_at[row] + shift,
            gone_at[row] + shift,
            covered + shift,
        )
    return new_seen_at, new_gone_at, pairs


@kernel
def _list_pairs(
    order: Ints, seen_at: Ints, new_seen_at: Ints, new_gone_at: Ints, pairs: int
) -> tuple[Ints, Ints]:
    """The query of each pair that `_renumber` counted, and a row that has its code."""
    queries, rows = np.empty(pairs, np.int64), np.empty(pairs, np.int64)
    pair = 0
    for row in order:
        while pair < new_gone_at[row]:
            queries[pair], rows[pair] = pair - new_seen_at[row] + seen_at[row], row
            pair += 1
    return queries, rows
