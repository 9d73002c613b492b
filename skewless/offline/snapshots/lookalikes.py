"""Refuses a `table` whose rows seem to be full snapshots from which keys vanish.

Read as a table, such a key would keep its last row for ever. What tells the two apart is that a snapshot
repeats most keys of the one before it, mostly with the same values, and a change log does not.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from skewless.errors import InputError
from skewless.feature_defs.plan import Plan
from skewless.offline.engines import (
    Emitted,
    Partitioned,
    RowSample,
    has_no_null,
    key_partitions,
    scatter,
)
from skewless.offline.snapshots.exports import clock_of
from skewless.pipelines.aggregation.windows import by_key_and_time
from skewless.pipelines.columns import NO_INTS, Column, group_codes, hash_text, pack, sort_order, to_arrow
from skewless.pipelines.intake.values import iso_time
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Source, SourceRows

_TAG = "versions"
_MOST_TIMES = 20_000
_LEAST_APART_MS = 60_000
_MOST, _NEARLY_ALL = 0.5, 0.9
_ENOUGH_KEYS = 10
"""With fewer keys at a time, a change log may well have nearly all of them again at the next."""
_STEADY, _ENOUGH_AGAIN = 0.75, 8
"""Fewer keys need to be there again if none that has vanished comes back, as they do in a change log."""


class _Versions(NamedTuple):
    """Rows as their key, the number of their time, and a hash of their values."""

    key: list[Column]
    number: Ints
    content: Ints


class _RecurringRows(NamedTuple):
    """Counts, at each time but the last, the rows and those whose key is there at the next, and unchanged.

    `rivals` have the key and time of another row. The key of `returning` rows skips a time.
    `vanished` names a key that is not there, and that time.
    """

    rows: Ints
    again: Ints
    unchanged: Ints
    rivals: Ints
    returning: Ints
    vanished: list[tuple[int, str]]


def refuse_lookalike(
    plan: Plan, leaf: Source, rows: Partitioned[SourceRows], samples: Sequence[RowSample]
) -> None:
    """Raises `InputError` if the table's rows look like snapshots under a key that the plan reads it by."""
    if leaf.is_timeless or leaf.deleted or plan.locations[leaf.name].is_changelog:
        return
    readers = (
        group for group in plan.groups.values() if leaf.name in {one.name for one in group.source.leaves}
    )
    keys = sorted({group.key for group in readers if group.key})
    sampled_ms = np.concatenate([NO_INTS, *(sample.time_ms for sample in samples)])
    if not keys or not _may_be_snapshots(np.unique(sampled_ms), 0.9 * len(sampled_ms)):
        return
    time_ms = np.unique(np.concatenate(rows.map(_distinct_times).collect()))
    if not _may_be_snapshots(time_ms, _MOST_TIMES):
        return
    for key in keys:
        sent = rows.shuffle(partial(_send, leaf, key, time_ms, rows.partitions), rows.partitions)
        counts = (
            Partitioned(rows.engine, [sent], lambda inputs: inputs.rows(_TAG))
            .map(partial(_count_repeats, key, len(time_ms) - 1))
            .collect()
        )
        by_time = np.sum([own[:-1] for own in counts], 0)
        vanished = min((one for own in counts for one in own.vanished), default=None)
        if vanished and _repeats_like_snapshots(by_time, vanished[0]):
            total, again = by_time[:2].sum(1)
            raise InputError(
                f"source {leaf.name!r} is a `table`, but looks like full snapshots: {again / total:.0%} of "
                f"its keys at one time are there again at the next. {vanished[1]} is gone at "
                f"{iso_time(time_ms[vanished[0]])}, and as a table it would keep its last row. Write "
                "`kind: snapshots` if such a key has no row, or `kind: changelog` if it keeps its row"
            )


def _repeats_like_snapshots(by_time: Ints, first_vanished: int) -> bool:
    """Takes the counts of `_RecurringRows`, and the number of the first time at which a key is gone."""
    total, again, unchanged, rivals, returning = by_time.sum(1).tolist()
    rows_at, again_at = by_time[:2]
    # A change log may have a few full loads, which hold most of its rows but few of its times.
    if rivals > (1 - _NEARLY_ALL) * total or np.mean(again_at >= _MOST * rows_at) < _MOST:
        return False
    per_time, could_return = total / len(rows_at), first_vanished < len(rows_at)
    return bool(
        (per_time >= 2 and again >= _MOST * total and unchanged >= _MOST * again)
        or (per_time >= _ENOUGH_KEYS and again >= _NEARLY_ALL * total)
        or (per_time >= 2 and again >= max(_STEADY * total, _ENOUGH_AGAIN) and could_return and not returning)
    )


def _may_be_snapshots(time_ms: Ints, most: float) -> bool:
    return 1 < len(time_ms) <= most and bool(np.median(np.diff(time_ms)) >= _LEAST_APART_MS)


def _distinct_times(rows: SourceRows) -> Ints:
    return np.unique(rows.time_ms)[: _MOST_TIMES + 1]


def _send(
    leaf: Source, key: Sequence[str], time_ms: Ints, partitions: int, _: int, rows: SourceRows
) -> Emitted:
    columns = [rows.columns[name] for name in key]
    values = (rows.columns[name] for name in sorted(leaf.columns.keys() - clock_of(leaf).columns.keys()))
    versions = _Versions(columns, time_ms.searchsorted(rows.time_ms), hash_text(pack([*columns, *values])))
    return scatter(versions, np.where(has_no_null(columns), key_partitions(columns, partitions), -1), _TAG)


def _count_repeats(key: Sequence[str], last: int, versions: _Versions | None) -> _RecurringRows:
    if versions is None:
        none = np.zeros(last, np.int64)
        return _RecurringRows(none, none, none, none, none, [])
    codes, count = group_codes(versions.key)
    order, _ = by_key_and_time(codes, count, versions.number)
    number, content = versions.number[order], versions.content[order]
    step = np.append(np.where(np.diff(codes[order]) == 0, np.diff(number), -1), -1)
    again, gone = step == 1, np.flatnonzero((number < last) & (step != 0) & (step != 1))
    vanished = []
    if len(gone):
        earliest = order[gone[number[gone] == number[gone].min()]]
        row = earliest[sort_order([column.take(earliest) for column in versions.key])[:1]]
        values = (to_arrow(column.take(row))[0].as_py() for column in versions.key)
        named = ", ".join(f"{name}={value!r}" for name, value in zip(key, values, strict=True))
        vanished = [(int(versions.number[row[0]]) + 1, named)]
    unchanged = again & (content == np.roll(content, -1))
    masks = number < last, again, unchanged, step == 0, step > 1
    rows, repeated, same, rivals, returning = (
        np.bincount(number[mask], minlength=last)[:last] for mask in masks
    )
    return _RecurringRows(rows, repeated, same, rivals, returning, vanished)
