"""A group's features for many requests, each as of its own time, from all of the source's rows."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from skewless.pipelines.column import Column
from skewless.pipelines.grouping import group_rows, match_codes
from skewless.pipelines.kernel import Ints
from skewless.pipelines.ordering import is_sorted, sort_order, stable_order
from skewless.pipelines.source_rows import SourceRows
from skewless.pipelines.specs import Group
from skewless.pipelines.stored import Reading, stored_group
from skewless.pipelines.stored.keys import arrange, key_columns
from skewless.pipelines.windows.timeline import Queries


def read_as_of(
    group: Group,
    names: Sequence[str],
    rows: SourceRows,
    keys: Sequence[Column],
    time_ms: Ints,
    pins: Ints | None = None,
) -> Reading:
    """With `pins`, a request sees only the rows of commits up to its own."""
    engine = stored_group(group)
    engine.check(rows)
    codes, row_codes, count = match_codes(keys, key_columns(group.key, rows.columns, len(rows)))
    # Null keys get one more code, which no row has.
    codes, count = np.where(codes < 0, count, codes), count + 1
    arranged = arrange(rows, row_codes, count)
    orders, readings = [], []
    for chain in _chains(time_ms, pins):
        order, key_offsets = group_rows(codes, count, chain)
        queries = Queries(key_offsets, time_ms[order], None if pins is None else pins[order])
        orders.append(order)
        readings.append(engine.read_rows(arranged, queries, names))
    places = np.empty(len(time_ms), np.int64)
    places[np.concatenate(orders)] = np.arange(len(time_ms))
    return Reading(
        {name: Column.concat([part.features.pop(name) for part in readings]).take(places) for name in names},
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
