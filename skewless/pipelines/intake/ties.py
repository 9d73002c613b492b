"""Finds rows of one key and time whose tie is broken against the order that the file shows.

Times are kept in milliseconds, so two versions of a table's row that are less apart tie, and their content
decides. And the ids of events are ordered by their bytes if they are text, with 10 before 9.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from skewless.errors import InputError
from skewless.pipelines.columns import (
    STRING,
    Column,
    as_version,
    from_arrow,
    group_codes,
    sort_order,
    to_arrow,
)
from skewless.pipelines.intake.dedupe import row_contents
from skewless.pipelines.intake.missing_fields import Keys
from skewless.pipelines.intake.paths import raw_paths
from skewless.pipelines.intake.row_typing import UncheckedRows
from skewless.pipelines.intake.values import Raw, ValueFormat, convert, take
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Source, SourceRows


def misordered_ids(leaf: Source, rows: SourceRows, keys: Keys) -> list[str]:
    """Returns a warning if events that tie under one of the `keys` have ids such as 9 and 10, as text."""
    for name in leaf.id if leaf.kind == "events" and keys else ():
        ids = rows.columns[name]
        if (
            ids.type != STRING
            or not len(ids.values)
            or not ord("0") <= ids.values.min() <= ids.values.max() <= ord("9")
        ):
            continue
        for key in keys if np.ptp(ids.lengths[ids.valid]) else ():
            tied, runs = _ties(rows, key, ids.valid)
            rivals = ids.take(tied)
            if (sort_order([runs, rivals]) != sort_order([runs, as_version(rivals)])).any():
                return [
                    f"events of one key and time are ordered by {name!r}, which is text, so 10 comes "
                    "before 9; if it counts up, declare it as int64"
                ]
    return []


def refuse_older_winners(leaf: Source, reading: UncheckedRows, is_bad: Bools, keys: Keys) -> None:
    """Raises InputError if an older row of a table would beat a newer one, under one of its `keys`."""
    rows = reading.rows
    declared = leaf.time and leaf.columns.get(leaf.time.column)
    if (
        leaf.kind != "table"
        or not keys
        or leaf.time is None
        or leaf.snapshots
        or (declared and declared.expr)
    ):
        return
    (path,) = raw_paths(leaf, leaf.time.column)
    for key in keys:
        tied, runs = _ties(rows, (*key, *leaf.id), ~is_bad[reading.origins])
        if not len(tied):
            continue
        rivals = rows.take(tied)
        content = [
            *(rivals.columns[name] for name in sorted(rivals.columns)),
            Column.bools(rivals.are_deleted),
        ]
        fine = _within_the_millisecond(take(reading.selections[-1].raw(path), tied))
        by_content, by_time = sort_order([runs, *content]), sort_order([runs, fine, *content])
        is_last = np.diff(runs.values[by_content], append=-1) != 0
        versions = group_codes([row_contents(rivals)])[0]
        for place in np.flatnonzero(is_last & (versions[by_content] != versions[by_time]))[:1].tolist():
            raise InputError(
                f"{rivals.locate(int(by_time[place]))}: this row of table {leaf.name!r} is newer than "
                f"{rivals.locate(int(by_content[place]))} by less than a millisecond, and times are kept in "
                "milliseconds; name a column that orders the versions as `id`, or keep the time's digits "
                f"with `id: version` and the column `version: {{type: string, from: {path}}}`"
            )


def _ties(rows: SourceRows, names: Sequence[str], among: Bools) -> tuple[Ints, Column]:
    """Returns the rows that equal another in their times and named columns, and a number for each set."""
    times = map(Column.ints, (rows.time_ms, rows.arrival_ms))
    codes = np.where(among, group_codes([*(rows.columns[name] for name in names), *times])[0], -1)
    tied = np.flatnonzero((codes >= 0) & (np.bincount(codes + 1)[codes + 1] > 1))
    return tied, Column.ints(codes[tied])


def _within_the_millisecond(written: Raw) -> Column:
    """Returns what orders times of one millisecond: a number itself, or else the digits of its fraction."""
    text = to_arrow(convert(written, STRING, ValueFormat())[0])
    text = pc.replace_substring_regex(text, r"^.*:\d\d[.,]\d{3}(\d*[1-9]).*$|^.*[^\d.].*$", r"0.\1")
    return as_version(from_arrow(text))
