"""Turns runs of rows into a table's upserts and tombstones.

A row is upserted at the first snapshot of its run, and deleted at the snapshot after its last. A tombstone
holds the whole row, so it serves every key that the source is read by. `TableGroup` lets an upsert beat a
tombstone of the same time, which makes an update of the two.

A row is upserted again at each snapshot of its run in two cases. If a group has a `ttl`, the row's time has
to say how old it is. If it shares a key with another row, that one's tombstone must not hide it.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from skewless.offline.engines import (
    Emitted,
    Engine,
    Partitioned,
    Shuffle,
    TaskInput,
    concat_rows,
    new_tag,
    scatter,
)
from skewless.offline.snapshots.runs import RUNS, RowCodec, RowRuns
from skewless.pipelines.aggregation.windows import by_key_and_time
from skewless.pipelines.columns import Column, group_codes, group_rows, offsets_of, owner_rows
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Source, SourceRows


class _PackedChanges(NamedTuple):
    packed: Column
    time_ms: Ints
    deleted: Bools


def changes_of(
    engine: Engine, leaf: Source, collected: Shuffle, time_ms: Ints, arrival_ms: Ints
) -> Partitioned[SourceRows]:
    """Returns the changes of the runs that `RunCollector`s sent, given the times of their snapshots."""
    codec = RowCodec(leaf)
    runs = Partitioned(engine, [collected], lambda inputs: _received(inputs).merged())
    return _with_shared(codec, runs).map(partial(_changes, codec, time_ms, arrival_ms, 0))


def rows_in_force(
    leaf: Source, changes: Partitioned[SourceRows], time_ms: int, partitions: int
) -> Partitioned[Column]:
    """Returns the packed rows that the changes up to `time_ms` leave, partitioned by the first key."""
    codec, tag = RowCodec(leaf), new_tag()

    def send(_: int, rows: SourceRows) -> Emitted:
        packed = codec.pack(rows, chosen := np.flatnonzero(rows.stands & (rows.time_ms <= time_ms)))
        own = _PackedChanges(packed, rows.time_ms[chosen], rows.are_deleted[chosen])
        return scatter(own, codec.partitions(0, packed, partitions), tag)

    def left(inputs: TaskInput) -> Column:
        own: _PackedChanges | None = inputs.rows(tag)
        if own is None:
            return RowRuns.empty().packed
        order, offsets = by_key_and_time(*group_codes([own.packed]), own.time_ms)
        latest = order[offsets[1:] - 1]
        return own.packed.take(latest[~own.deleted[latest]])

    return Partitioned(changes.engine, [changes.shuffle(send, partitions)], left)


def changes_between(
    leaf: Source, before: Partitioned[Column], after: Partitioned[Column], time_ms: int, arrival_ms: int
) -> Partitioned[SourceRows]:
    """Returns the changes that lead from one result of `rows_in_force` to another, at the given time."""
    codec = RowCodec(leaf)

    def runs_of(*both: Column) -> RowRuns:
        return concat_rows([RowRuns.of(rows, np.full(len(rows), n)) for n, rows in enumerate(both)]).merged()

    runs = _with_shared(codec, Partitioned.together([before, after], runs_of))
    return runs.map(partial(_changes, codec, np.full(2, time_ms), np.full(2, arrival_ms), 1))


def _received(inputs: TaskInput) -> RowRuns:
    runs: RowRuns = inputs.rows(RUNS, RowRuns.empty())
    return runs


def _with_shared(codec: RowCodec, runs: Partitioned[RowRuns]) -> Partitioned[RowRuns]:
    """Marks the runs that share a key. They come partitioned by the first key, then by each other."""
    partitions = runs.partitions

    def send(number: int, _: int, own: RowRuns) -> Emitted:
        return scatter(own, codec.partitions(number, own.packed, partitions), RUNS)

    def mark(number: int, own: RowRuns) -> RowRuns:
        return own.with_shared(codec.key(number, own.packed))

    for number in () if codec.expires else range(len(codec.keys)):
        if number:
            runs = Partitioned(runs.engine, [runs.shuffle(partial(send, number), partitions)], _received)
        runs = runs.map(partial(mark, number))
    return runs


def _changes(codec: RowCodec, time_ms: Ints, arrival_ms: Ints, since: int, runs: RowRuns) -> SourceRows:
    """Returns the changes at the snapshots from number `since` on, in order of time."""
    offsets = offsets_of(np.where(runs.is_shared | codec.expires, runs.last - runs.first + 1, 1))
    upserted, ended = owner_rows(offsets), np.flatnonzero(runs.last + 1 < len(time_ms))
    upserted_at = runs.first[upserted] + np.arange(len(upserted)) - offsets[upserted]
    numbers = np.concatenate([runs.last[ended] + 1, upserted_at])
    order, _ = group_rows(np.where(numbers >= since, numbers, -1), len(time_ms))
    columns = codec.unpack(runs.packed.take(np.concatenate([ended, upserted])[order]))
    return SourceRows(columns, time_ms[numbers[order]], arrival_ms[numbers[order]], order < len(ended))
