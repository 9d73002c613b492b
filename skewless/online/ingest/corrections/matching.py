"""Matches archived rows with the equal rows of a source's files.

Most rows were loaded from these very files, and lie in the same order on both sides. So blocks of rows are
first compared in place, and only those that differ are joined by hash.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from skewless.pipelines.columns import NO_INTS, Column, match_codes, matching_rows, stable_order
from skewless.pipelines.formats.archive import archived_names, as_declared
from skewless.pipelines.intake import row_contents
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Source, SourceRows

_BLOCK_ROWS = 8192


class EqualRows:
    """Holds some rows of the files. `is_new` marks those that no archived row has matched yet.

    Events are matched one to one. Copies of a table's row all match it, since they change no lookup.
    """

    def __init__(self, leaf: Source, stored_columns: Collection[str], rows: SourceRows) -> None:
        self._leaf, self._stored_columns, self._rows = leaf, stored_columns, rows
        self.is_new = np.ones(len(rows), np.bool_)

    def take_equal(self, archived: SourceRows) -> Bools:
        """Marks the archived rows that match.

        Rows that lack a column which a group stores do not match, and so are replaced. That is unless they
        would lose a column of another plan by it.
        """
        named = archived_names(self._leaf)
        needed = self._stored_columns if archived.columns.keys() <= set(named.values()) else ()
        names = [name for name in named if named[name] in archived.columns or name in needed]
        old, new = _with_only(as_declared(self._leaf, [archived]), names), _with_only(self._rows, names)
        is_matched, old_left, new_left = np.zeros(len(old), np.bool_), [NO_INTS], [NO_INTS]
        for old_rows, new_rows in self._blocks(old.time_ms):
            if self._leaf.kind == "events":
                new_rows = new_rows[self.is_new[new_rows]]
            if len(old_rows) == len(new_rows) and _are_equal(old.take(old_rows), new.take(new_rows)):
                is_matched[old_rows], self.is_new[new_rows] = True, False
            elif len(new_rows):
                old_left.append(old_rows)
                new_left.append(new_rows)
        if len(old_rows := np.concatenate(old_left)):
            new_rows = np.concatenate(new_left)
            is_matched[old_rows], taken = self._join(old.take(old_rows), new.take(new_rows))
            self.is_new[new_rows[taken]] = False
        return is_matched

    def has_time(self, time_ms: Ints) -> Bools:
        """Marks the times at which the files have a row. With no time, they speak for every row."""
        ordered_ms = self._by_time[1]
        is_found = ordered_ms.searchsorted(time_ms, "right") > ordered_ms.searchsorted(time_ms)
        return is_found | self._leaf.is_timeless

    @cached_property
    def _by_time(self) -> tuple[Ints, Ints]:
        order = stable_order(self._rows.time_ms)
        return order, self._rows.time_ms[order]

    def _blocks(self, time_ms: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Cuts archived rows into ranges of time. Yields the rows of each, and the files' rows there."""
        order, (file_order, file_ms) = stable_order(time_ms), self._by_time
        ordered_ms = time_ms[order]
        cuts = np.unique(np.append(ordered_ms.searchsorted(ordered_ms[::_BLOCK_ROWS]), len(order)))
        starts = file_ms.searchsorted(ordered_ms[cuts[:-1]])
        stops = file_ms.searchsorted(ordered_ms[cuts[1:] - 1], "right")
        for (first, end), start, stop in zip(pairwise(cuts), starts, stops, strict=True):
            yield order[first:end], file_order[start:stop]

    def _join(self, old: SourceRows, new: SourceRows) -> tuple[Bools, Ints]:
        """Returns a mask of the old rows that match, and the new rows that they match."""
        if self._leaf.kind == "events":
            matches = matching_rows([row_contents(old)], [row_contents(new)])
            return matches >= 0, matches[matches >= 0]
        codes, found, _ = match_codes([row_contents(new)], [row_contents(old)])
        return found >= 0, np.flatnonzero(np.isin(codes, found))


def _with_only(rows: SourceRows, names: Sequence[str]) -> SourceRows:
    return replace(rows, columns={name: rows.columns[name] for name in names}, commit=None, retracted=None)


def _are_equal(old: SourceRows, new: SourceRows) -> bool:
    marks = ((rows.time_ms, rows.arrival_ms, rows.are_deleted) for rows in (old, new))
    return all(map(np.array_equal, *marks)) and all(map(_is_same, old.columns.values(), new.columns.values()))


def _is_same(old: Column, new: Column) -> bool:
    if not np.array_equal(old.valid, new.valid):
        return False
    if old.type.is_fixed:
        return not ((old.words != new.words) & old.valid).any()
    is_same = np.array_equal(old.offsets, new.offsets) and np.array_equal(old.values, new.values)
    return is_same and all(map(_is_same, old.children, new.children))
