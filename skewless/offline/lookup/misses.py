"""Finds out why a join matched nothing, from both of its sides wherever their rows are.

Each side is cut down to the ends of each key's times, and the sides meet by key. Each partition then sends
the driver the few rows that could decide the message. So the message does not depend on the partitions.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from skewless.offline.engines import (
    Emitted,
    Partitioned,
    TaskInput,
    concat_rows,
    has_no_null,
    hash_partitions,
    scatter,
    take_rows,
)
from skewless.pipelines.columns import (
    INT64_MAX,
    NO_INTS,
    Column,
    first_rows,
    group_codes,
    key_columns,
    match_codes,
    pack,
    sort_order,
)
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.joins import why_nothing_matched
from skewless.pipelines.specs import SourceRows

_SOURCE, _OTHER = "source", "other"


class JoinSide(NamedTuple):
    """The keys of one side of a join, with the time of each and when it arrived."""

    keys: list[Column]
    time_ms: Ints
    arrival_ms: Ints

    @staticmethod
    def at(keys: Sequence[Column], time_ms: Ints) -> "JoinSide":
        return JoinSide(list(keys), time_ms, time_ms)

    @staticmethod
    def of(key: Sequence[str], rows: SourceRows) -> "JoinSide":
        return JoinSide(key_columns(key, rows.columns, len(rows)), rows.time_ms, rows.arrival_ms)


def why_no_match(
    source: str,
    rows: Sequence[Partitioned[JoinSide]],
    other: Partitioned[JoinSide],
    *,
    is_table: bool = False,
) -> str:
    """Returns the likely cause that none of the `rows` of `source` matched a row of the `other` side."""
    partitions = max(side.partitions for side in (*rows, other))
    sides = [*((_SOURCE, side) for side in rows), (_OTHER, other)]
    sent = [side.run(partial(_send, tag, partitions), partitions) for tag, side in sides]
    empty = sent[-1].notes(JoinSide)[0]
    telling = Partitioned(other.engine, sent, partial(_telling_rows, empty)).collect()
    theirs, ours = (_by_key(concat_rows(side)) for side in zip(*telling, strict=True))
    return why_nothing_matched(
        source, theirs.keys, theirs.time_ms, ours.keys, ours.time_ms, theirs.arrival_ms, is_table=is_table
    )


def _send(tag: str, partitions: int, _: int, side: JoinSide) -> Emitted:
    """Sends two rows for each key: one with its earliest times, and one with its latest."""
    codes, count = group_codes([pack(side.keys)])

    def ends(time_ms: Ints) -> Ints:
        first, last = np.full(count, INT64_MAX), np.full(count, -INT64_MAX)
        np.minimum.at(first, codes, time_ms)
        np.maximum.at(last, codes, time_ms)
        return np.concatenate([first, last])

    keys = take_rows(side.keys, np.tile(first_rows(codes, count), 2))
    yield take_rows(side, NO_INTS)
    yield from scatter(
        JoinSide(keys, ends(side.time_ms), ends(side.arrival_ms)), hash_partitions(keys, partitions), tag
    )


def _telling_rows(empty: JoinSide, inputs: TaskInput) -> tuple[JoinSide, JoinSide]:
    theirs, ours = inputs.rows(_SOURCE, empty), inputs.rows(_OTHER, empty)
    is_shared = match_codes(ours.keys, theirs.keys)[1] >= 0
    theirs = take_rows(theirs, _extremes(theirs, is_shared))
    codes = match_codes(theirs.keys, ours.keys)[1]
    _, counterparts = np.unique(codes, return_index=True)
    return theirs, take_rows(ours, np.union1d(_extremes(ours, np.ones(len(codes), np.bool_)), counterparts))


def _extremes(side: JoinSide, among: Bools) -> Ints:
    """Returns the row with the least key, and of the rows `among`, those with the first and last times."""
    order, rows = sort_order(side.keys), np.flatnonzero(among)
    picks = [order[:1], order[has_no_null(side.keys)[order]][:1]]
    for time_ms in (side.time_ms[rows], side.arrival_ms[rows]) if len(rows) else ():
        picks.append(rows[[time_ms.argmin(), time_ms.argmax()]])
    return np.concatenate(picks)


def _by_key(side: JoinSide) -> JoinSide:
    return take_rows(side, sort_order(side.keys))
