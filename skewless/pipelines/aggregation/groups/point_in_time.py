"""The point-in-time join: computes a group's features for many requests, each as of its own time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from skewless.pipelines.aggregation.groups.by_source_kind import group_engine
from skewless.pipelines.aggregation.groups.interface import GroupValues
from skewless.pipelines.aggregation.groups.sorted_rows import rows_in_order, sort_rows
from skewless.pipelines.aggregation.windows import Queries, by_key_and_time
from skewless.pipelines.columns import (
    NO_INTS,
    Column,
    group_rows,
    is_sorted,
    key_columns,
    match_codes,
    sort_order,
    stable_order,
)
from skewless.pipelines.execution import ColumnBuilder
from skewless.pipelines.jit import Ints
from skewless.pipelines.resources import PIECE_ROWS, parallel_map, reserve, temporary_reservations, unfilled
from skewless.pipelines.specs import Group, SourceRows


class _KeyRange(NamedTuple):
    """A range of keys with their requests, which one thread can compute independently."""

    first_key: int
    end_key: int
    order: Ints
    key_offsets: Ints
    last_correction: int


class _ResultBuilder:
    """Collects the results of key ranges as threads finish them, then restores the requests' order."""

    def __init__(self, length: int) -> None:
        self._columns, self._table = ColumnBuilder(length), dict[str, Column]()
        self._places, self._hits = unfilled(length, np.int64), unfilled(length, np.bool_)
        self._capped: list[Counter[str]] = []

    def put(self, start: int, requests: Ints, reading: GroupValues) -> None:
        if reading.rows is None:
            self._columns.put(start, reading.features)
            self._places[requests] = np.arange(start, start + len(requests))
        else:
            self._table, self._places[requests] = reading.features, reading.rows
        self._hits[requests] = reading.hits
        self._capped.append(Counter(reading.capped))

    def build(self, names: Sequence[str]) -> GroupValues:
        def column(name: str) -> Column:
            return (self._table[name] if self._table else self._columns.pop(name)).take(self._places)

        features = dict(zip(names, parallel_map(column, names, len(self._places)), strict=True))
        capped = sum(self._capped, Counter[str]())
        return GroupValues(features, self._hits, {name: capped[name] for name in names if name in capped})


def read_as_of(
    group: Group,
    names: Sequence[str],
    rows: SourceRows,
    keys: Sequence[Column],
    time_ms: Ints,
    pins: Ints | None = None,
) -> GroupValues:
    """Computes the named features for each request, given its key and time, from all of the source's rows.

    With `pins`, each request sees only the rows of the commits up to its pin, less the rows that
    those commits have taken back.
    """
    rows = rows.standing() if pins is None else rows
    engine = group_engine(group)
    engine.check(rows)
    codes, row_codes, count = match_codes(keys, key_columns(group.key, rows.columns, len(rows)))
    codes[codes < 0], count = count, count + 1  # Null keys get one more code, which no row has.
    row_order, row_offsets = by_key_and_time(row_codes, count, rows.time_ms)
    del row_codes
    pieces = [
        p
        for run in _monotonic_runs(time_ms, pins)
        for correction, part in _between_corrections(run, pins, rows.retracted)
        for p in _pieces(*group_rows(codes, count, part), row_offsets, correction)
    ]
    starts = accumulate((len(piece.order) for piece in pieces[:-1]), initial=0)
    results = _ResultBuilder(len(time_ms))

    def read(placed: tuple[int, _KeyRange]) -> None:
        start, piece = placed
        order, offsets = _of_keys(row_order, row_offsets, piece.first_key, piece.end_key)
        if rows.retracted is not None:
            is_asked = (np.diff(piece.key_offsets) > 0).repeat(np.diff(offsets))
            kept = np.flatnonzero(is_asked & (rows.retracted[order] > piece.last_correction))
            order, offsets = order[kept], kept.searchsorted(offsets)
        sorted_rows = rows_in_order(rows, order, offsets)
        queries = Queries(
            piece.key_offsets, time_ms[piece.order], None if pins is None else pins[piece.order]
        )
        with temporary_reservations():
            reading = engine.read_rows(sorted_rows, queries, names)
        if reading.rows is None:  # The piece is kept, and copied once when the pieces are joined.
            reserve(2 * sum(column.variable_bytes for column in reading.features.values()))
        results.put(start, piece.order, reading)

    parallel_map(read, list(zip(starts, pieces, strict=True)), len(row_order) + len(time_ms))
    row_order = NO_INTS  # Freed before the columns are joined.
    return results.build(names)


def read_one_key(group: Group, rows: SourceRows, time_ms: Ints, earlier: Column) -> GroupValues:
    """Computes all of a group's features for requests and `rows` that all have the same key.

    `earlier` is a state that holds the key's other rows. This lets a hot key be split into ranges of time.
    """
    engine, names, order = group_engine(group), list(group.features), stable_order(time_ms)
    engine.check(rows)
    queries = Queries(np.array([0, len(order)]), time_ms[order], None)
    reading = engine.read_rows(sort_rows(rows, np.zeros(len(rows), np.int64), 1), queries, names, earlier)
    results = _ResultBuilder(len(order))
    results.put(0, order, reading)
    return results.build(names)


def _pieces(order: Ints, key_offsets: Ints, row_offsets: Ints, last_correction: int) -> Iterator[_KeyRange]:
    """Cuts the keys into ranges that each have about `PIECE_ROWS` rows and requests."""
    sizes = key_offsets + row_offsets
    cuts = np.unique([0, *sizes.searchsorted(np.arange(0, sizes[-1], PIECE_ROWS)), len(sizes) - 1])
    for first_key, end_key in pairwise(cuts.tolist()):
        yield _KeyRange(
            first_key, end_key, *_of_keys(order, key_offsets, first_key, end_key), last_correction
        )


def _of_keys(order: Ints, key_offsets: Ints, first_key: int, end_key: int) -> tuple[Ints, Ints]:
    offsets = key_offsets[first_key : end_key + 1]
    return order[offsets[0] : offsets[-1]], offsets - offsets[0]


def _between_corrections(
    run: Ints | None, pins: Ints | None, retracted: Ints | None
) -> Iterator[tuple[int, Ints | None]]:
    """Splits a run wherever its pins pass a retraction. Each part comes with the last retraction before it.

    The sweep needs older rows to stop counting first, so it cannot drop a retracted row by itself.
    """
    if run is None or pins is None or retracted is None:
        yield 0, run
        return
    corrections = np.unique(retracted)
    passed, firsts = np.unique(corrections.searchsorted(pins[run], "right"), return_index=True)
    yield from zip(np.append(0, corrections)[passed].tolist(), np.split(run, firsts[1:]), strict=True)


def _monotonic_runs(time_ms: Ints, pins: Ints | None) -> Iterator[Ints | None]:
    """Splits the requests into runs in which neither time nor pin decreases, as the sweep requires.

    There is only one run, unless some request was served from an older commit than an earlier request was.
    None stands for all requests in their given order.
    """
    if pins is None or not len(pins):
        yield None if is_sorted(time_ms) else stable_order(time_ms)
        return
    left = sort_order([Column.ints(time_ms), Column.ints(pins)])
    while len(left):
        rising = pins[left] == np.maximum.accumulate(pins[left])
        yield left[rising]
        left = left[~rising]
