"""Refuses a table in which the older of two rows would win, as they are under a millisecond apart.

Times are kept in milliseconds, so two such versions of a row tie, and their content breaks the tie. An `id`
that reads the time as text keeps all of its digits.
"""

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
from skewless.pipelines.jit import Bools
from skewless.pipelines.specs import Source


def refuse_older_winners(leaf: Source, reading: UncheckedRows, is_bad: Bools, keys: Keys) -> None:
    """Raises InputError if that happens among the batch's good rows, under one of the table's `keys`."""
    rows = reading.rows
    declared = leaf.time and leaf.columns.get(leaf.time.column)
    if not keys or leaf.time is None or leaf.snapshots or (declared and declared.expr):
        return
    (path,) = raw_paths(leaf, leaf.time.column)
    for key in keys:
        times = map(Column.ints, (rows.time_ms, rows.arrival_ms))
        codes, count = group_codes([*(rows.columns[name] for name in (*key, *leaf.id)), *times])
        if count == np.count_nonzero(codes >= 0):
            continue
        codes = np.where(is_bad[reading.origins], -1, codes)
        tied = np.flatnonzero((codes >= 0) & (np.bincount(codes + 1)[codes + 1] > 1))
        runs, rivals = Column.ints(codes[tied]), rows.take(tied)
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


def _within_the_millisecond(written: Raw) -> Column:
    """Returns what orders times of one millisecond: a number itself, or else the digits of its fraction."""
    text = to_arrow(convert(written, STRING, ValueFormat())[0])
    text = pc.replace_substring_regex(text, r"^.*:\d\d[.,]\d{3}(\d*[1-9]).*$|^.*[^\d.].*$", r"0.\1")
    return as_version(from_arrow(text))
