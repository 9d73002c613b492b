"""A group's features for many requests, each as of its own time, from all of the source's rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skewless.pipelines.column import Column
from skewless.pipelines.grouping import group_rows, match_codes
from skewless.pipelines.kernel import Ints
from skewless.pipelines.ordering import is_sorted, sort_order, stable_order
from skewless.pipelines.source_rows import SourceRows
from skewless.pipelines.specs import Group
from skewless.pipelines.stored import Reading, stored_group
from skewless.pipelines.stored.keys import arrange, in_order, key_columns
from skewless.pipelines.threads import PIECE_ROWS, each
from skewless.pipelines.windows.timeline import Queries, by_key_and_time


class _Piece(NamedTuple):
    """A range of keys and their requests, which can be read apart from all others."""

    first_key: int
    end_key: int
    order: Ints
    key_offsets: Ints


def read_as_of(
    group: Group,
    names: Sequence[str],
    rows: SourceRows,
    keys: Sequence[Column],
    time_ms: Ints,
    pins: Ints | None = None,
) -> Reading:
    """With `pins`, a request sees only the rows of commits up to its own."""
    return _joined(*_read_in_pieces(group, names, rows, keys, time_ms, pins), names)


def _read_in_pieces(
    group: Group,
    names: Sequence[str],
    rows: SourceRows,
    keys: Sequence[Column],
    time_ms: Ints,
    pins: Ints | None,
) -> tuple[list[Reading], Ints]:
    """The readings, and each request's place among them. The rows' order is freed before they are joined."""
    engine = stored_group(group)
    engine.check(rows)
    codes, row_codes, count = match_codes(keys, key_columns(group.key, rows.columns, len(rows)))
    codes[codes < 0], count = count, count + 1  # Null keys get one more code, which no row has.
    row_order, row_offsets = by_key_and_time(row_codes, count, rows.time_ms)
    del row_codes

    def read(piece: _Piece) -> Reading:
        arranged = in_order(rows, *_of_keys(row_order, row_offsets, piece.first_key, piece.end_key))
        queries = Queries(
            piece.key_offsets, time_ms[piece.order], None if pins is None else pins[piece.order]
        )
        return engine.read_rows(arranged, queries, names)

    pieces = [
        p for chain in _chains(time_ms, pins) for p in _pieces(*group_rows(codes, count, chain), row_offsets)
    ]
    readings = each(read, pieces, len(row_order) + len(time_ms))
    places = np.empty(len(time_ms), np.int64)
    places[np.concatenate([piece.order for piece in pieces])] = np.arange(len(time_ms))
    return readings, places


def read_carried(group: Group, rows: SourceRows, time_ms: Ints, earlier: Column) -> Reading:
    """For requests and `rows` that all have one key, whose other rows are merged in the state `earlier`."""
    engine, names, order = stored_group(group), list(group.features), stable_order(time_ms)
    engine.check(rows)
    queries = Queries(np.array([0, len(order)]), time_ms[order], None)
    reading = engine.read_rows(arrange(rows, np.zeros(len(rows), np.int64), 1), queries, names, earlier)
    return _joined([reading], stable_order(order), names)


def _pieces(order: Ints, key_offsets: Ints, row_offsets: Ints) -> Iterator[_Piece]:
    sizes = key_offsets + row_offsets
    cuts = np.unique([0, *sizes.searchsorted(np.arange(0, sizes[-1], PIECE_ROWS)), len(sizes) - 1])
    for first_key, end_key in pairwise(cuts.tolist()):
        yield _Piece(first_key, end_key, *_of_keys(order, key_offsets, first_key, end_key))


def _of_keys(order: Ints, key_offsets: Ints, first_key: int, end_key: int) -> tuple[Ints, Ints]:
    offsets = key_offsets[first_key : end_key + 1]
    return order[offsets[0] : offsets[-1]], offsets - offsets[0]


def _joined(readings: list[Reading], places: Ints, names: Sequence[str]) -> Reading:
    """The readings end to end, taken at `places`."""
    picks = [part.rows for part in readings if part.rows is not None]
    rows = np.concatenate(picks)[places] if picks else places

    def column(name: str) -> Column:
        parts = [part.features.pop(name) for part in readings]
        return (parts[0] if picks else Column.concat(parts)).take(rows)

    return Reading(
        dict(zip(names, each(column, names, len(places)), strict=True)),
        np.concatenate([part.hits for part in readings])[places],
        dict(sum((Counter(part.capped) for part in readings), Counter())),
    )


def _chains(time_ms: Ints, pins: Ints | None) -> Iterator[Ints | None]:
    """The requests in runs along which neither time nor pin falls. None is all of them, as they stand.

    There is one run, unless some request was served from an older commit than an earlier request was.
    """
    if pins is None or not len(pins):
        yield None if is_sorted(time_ms) else stable_order(time_ms)
        return
    left = sort_order([Column.ints(time_ms), Column.ints(pins)])
    while len(left):
        rising = pins[left] == np.maximum.accumulate(pins[left])
        yield left[rising]
        left = left[~rising]
