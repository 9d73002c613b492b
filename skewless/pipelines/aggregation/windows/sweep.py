"""The window sweep: computes a windowed aggregate for all requests at once.

Aggregating each request's window separately would cost rows times requests. The sweep turns the question
round, and asks which requests each row counts for. Here a request is called a *query*.

1. Sort the rows, and the queries, by key and then by time (`timeline`).
2. For each row, find the first query that sees it, `seen_at`, and the first query for which it is too old,
   `gone_at` (`window_edges`). The queries between the two are the row's *span*.
3. Walk the queries in order. Add each row to the running result where its span starts, and take it out where
   its span ends (this module, `pick_sweeps` and `frequency_sweeps`).

Invariant: row r counts for query q exactly when `seen_at[r] <= q < gone_at[r]`. Keys, windows, late arrivals
and pins are all folded into those two numbers, so step 3 knows nothing of time. For a count or a sum it is
linear in rows plus queries.

For example, one key has purchases of 1, 2 and 4 at times 10, 20 and 30, and the window is 25 long:

    query at time         15     30     35     50
    1 at time 10          [================]
    2 at time 20                 [=========]
    4 at time 30                        [=========]
    sum                    1      3      7      4

>>> from skewless.pipelines.aggregation.windows import Queries, Timeline, WindowEdges
>>> from skewless.pipelines.specs import Window
>>> time_ms = np.array([10, 20, 30])
>>> rows = Timeline(key_offsets=np.array([0, 3]), time_ms=time_ms, arrival_ms=time_ms)
>>> queries = Queries(key_offsets=np.array([0, 4]), time_ms=np.array([15, 30, 35, 50]))
>>> (spans,) = rows.spans(queries, WindowEdges([(Window(25),)], lag_ms=1))
>>> spans.seen_at.tolist(), spans.gone_at.tolist()
([0, 1, 2], [3, 3, 4])
>>> spans.totals(np.array([1, 2, 4])).tolist()
[1, 3, 7, 4]

The store compacts its rows with the same sweep, using one query for each set of rows to be merged.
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
    """The starts and ends of all spans, in the order of the queries.

    `rows` has `row` where a row starts to count and `~row` where it stops. Query q comes after the first
    `ends[q]` of those.
    """

    rows: Ints
    ends: Ints


class CategorySpans(NamedTuple):
    """The result of `Spans.split`, in which each pair of a query and a code is a query of its own.

    Pairs are sorted by code and then by query. `queries` has each pair's original query.
    """

    spans: Spans
    queries: Ints
    rows: Ints
    """For each pair, some row that has its code."""


class Spans:
    """Says which queries each row counts for: row r counts for `seen_at[r] <= q < gone_at[r]`.

    `queries` is the number of queries. If two rows count for one query, the one with the higher number is the
    newer, and its span ends no sooner.
    """

    def __init__(self, seen_at: Ints, gone_at: Ints, queries: int) -> None:
        self.seen_at = seen_at
        self.gone_at = gone_at
        self.queries = queries

    @staticmethod
    def of_sets(codes: Ints, count: int) -> Spans:
        """Returns spans with one query for each code, for which just the rows of that code count."""
        return Spans(codes, codes + 1, count)

    @lazy
    def counts(self) -> Ints:
        """The number of rows that count for each query."""
        return self.totals(NO_INTS)

    def totals(self, weights: Ints) -> Ints:
        """Returns, for each query, the sum of its rows' integer weights. Empty `weights` count as all 1."""
        totals = np.zeros(self.queries + 1, np.int64)
        _add_up(self.seen_at, self.gone_at, weights, totals)
        return totals[:-1]

    def exact_totals(self, numbers: Column) -> Column:
        """Returns, for each query, the sum of its rows' `exact` numbers."""
        return exact.totals(numbers, self.seen_at, self.gone_at, self.queries)

    @lazy
    def changes(self) -> Changes:
        rows, ends = np.empty(2 * len(self.seen_at), np.int64), np.zeros(self.queries + 2, np.int64)
        _list_changes(self.seen_at, self.gone_at, rows, ends)
        return Changes(rows, ends[: self.queries])

    def only_newest(self, codes: Ints, count: int) -> Spans:
        """Returns spans in which a row stops counting as soon as a newer row with its code starts.

        Each query then sees one row for each distinct code.
        """
        gone_at = self.gone_at.copy()
        _supersede(*self.changes, codes, np.full(count, -1), gone_at)
        return Spans(self.seen_at, gone_at, self.queries)

    def split(self, codes: Ints, count: int) -> CategorySpans:
        """Splits each query into one query for every code that it sees, as a `GROUP BY` would."""
        seen_at = np.where(self.seen_at < self.gone_at, self.seen_at, -1)
        order, _ = group_rows(codes, count, group_rows(seen_at, self.queries)[0])
        seen_at, gone_at, pairs = _renumber(order, codes, self.seen_at, self.gone_at)
        reserve((pairs - len(codes)) * _PAIR_BYTES)
        queries, rows = _list_pairs(order, self.seen_at, seen_at, gone_at, pairs)
        return CategorySpans(Spans(seen_at, gone_at, len(queries)), queries, rows)


@kernel
def _add_up(seen_at: Ints, gone_at: Ints, weights: Ints, totals: OutInts) -> None:
    """Adds each weight at its span's start and subtracts it at the end, then takes the running sum."""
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
    """Sorts the starts and ends of the spans by query, with a counting sort."""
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
    """Ends a row's span at the query where a newer row with the same code starts to count."""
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
    """Numbers the pairs of a query and a code. Returns each row's span in those numbers, and their count.

    `order` has the rows by code, then by `seen_at`. A query that sees no row of a code gets no pair for it.
    """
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
    """Returns the query of each pair that `_renumber` counted, and a row that has the pair's code."""
    queries, rows = np.empty(pairs, np.int64), np.empty(pairs, np.int64)
    pair = 0
    for row in order:
        while pair < new_gone_at[row]:
            queries[pair], rows[pair] = pair - new_seen_at[row] + seen_at[row], row
            pair += 1
    return queries, rows
