"""Drops repeated events: those that have the id of an earlier one, and arrive within `dedupe_for` of it."""

import numpy as np

from skewless.pipelines.columns import Column, group_codes, owner_rows, pack, sort_order
from skewless.pipelines.jit import Bools, Ints, OutBools, kernel
from skewless.pipelines.specs import Source, SourceRows


def has_repeats(leaf: Source) -> bool:
    """Whether the source has what it takes to recognise a repeat: events, an id and a `dedupe_for`."""
    return leaf.kind == "events" and bool(leaf.id) and leaf.dedupe_ms > 0


def deduplicated(leaf: Source, rows: SourceRows) -> SourceRows:
    if not has_repeats(leaf):
        return rows
    counted = counted_rows(leaf, rows)
    return rows if len(counted) == len(rows) else rows.take(counted)


def counted_rows(leaf: Source, rows: SourceRows) -> Ints:
    """Returns the positions of the rows that are not repeats, in order.

    The row that arrived first is kept. Ties are broken by event time, and then by the columns in name order.
    """
    keep = np.ones(len(rows), np.bool_)
    if has_repeats(leaf):
        codes, count = group_codes([rows.columns[name] for name in leaf.id])
        if count < np.count_nonzero(codes >= 0):
            shared = np.flatnonzero((codes >= 0) & (np.bincount(codes + 1)[codes + 1] > 1))
            rivals = rows.take(shared)
            firsts = map(Column.ints, (codes[shared], rivals.arrival_ms, rivals.time_ms))
            order = sort_order([*firsts, *(rivals.columns[name] for name in sorted(rivals.columns))])
            _drop_repeats(shared[order], codes, rows.arrival_ms, leaf.dedupe_ms, keep)
    return np.flatnonzero(keep)


def repeats_of(leaf: Source, arrival_ms: Ints, counted_arrivals: Column) -> Bools:
    """Finds the events that repeat an earlier one. Each has a list of the arrivals counted under its id."""
    owners = owner_rows(counted_arrivals.offsets)
    near = np.abs(counted_arrivals.children[0].values - arrival_ms[owners]) < leaf.dedupe_ms
    return np.bincount(owners[near], minlength=len(arrival_ms)) > 0


def row_contents(rows: SourceRows) -> Column:
    """Packs each row into bytes, which are equal only for equal rows."""
    times = map(Column.ints, (rows.time_ms, rows.arrival_ms))
    return pack(
        [*times, Column.bools(rows.are_deleted), *(rows.columns[name] for name in sorted(rows.columns))]
    )


@kernel
def _drop_repeats(order: Ints, codes: Ints, arrival_ms: Ints, dedupe_ms: int, keep: OutBools) -> None:
    first = order[0]
    for row in order[1:]:
        if codes[row] == codes[first] and arrival_ms[row] - arrival_ms[first] < dedupe_ms:
            keep[row] = False
        else:
            first = row
