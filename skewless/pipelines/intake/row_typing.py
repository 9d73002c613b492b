"""Filters, explodes and types one batch as its source declares. The caller decides what to do with faults."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from skewless.pipelines.intake.batch import RawBatch
from skewless.pipelines.intake.paths import INDEX, exploded_paths, paths_read, raw_paths, roots_of, within
from skewless.pipelines.intake.selection import Selection, batch_faults
from skewless.pipelines.intake.values import BadRow, Fault, faulty, shown_objects
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import (
    TIMELESS_MS,
    Call,
    Expr,
    Source,
    SourceRows,
    conjuncts,
    names_in,
)

BAD_ROWS_SHOWN = 5


@dataclass(frozen=True)
class UncheckedRows:
    """A batch's typed rows, with the bad ones still among them.

    `faults` refer to positions in the raw batch. `wanted` counts the batch's rows that `where` kept.
    `selections` has one entry for each step of the filtering, and the last of them gave the `rows`.
    """

    rows: SourceRows
    faults: list[Fault]
    wanted: int
    selections: list[Selection]

    @property
    def origins(self) -> Ints:
        """For each typed row, the row of the batch that it came from."""
        return self.selections[-1].rows

    def rows_without(self, is_left_out: Bools) -> SourceRows:
        """Returns the typed rows, less those that came from these rows of the batch."""
        return self.rows.take(np.flatnonzero(~is_left_out[self.origins])) if is_left_out.any() else self.rows


def read_rows(leaf: Source, batch: RawBatch) -> UncheckedRows:
    """Applies `where` to whole rows, explodes them, applies `where` to the elements, and types the rest."""
    conditions = conjuncts(leaf.where)
    per_element = [condition for condition in conditions if _looks_at_elements(leaf, condition)]
    visited: list[Selection] = []
    whole_rows = _filtered(Selection(leaf, batch), [c for c in conditions if c not in per_element], visited)
    selection = _filtered(whole_rows.exploded(), per_element, visited) if leaf.explode else whole_rows
    rows = _typed(leaf, selection, batch)
    last = [whole_rows, selection] if leaf.explode else [selection]
    faults = [fault for one in last for fault in batch_faults(one)]
    return UncheckedRows(rows, faults, whole_rows.length, visited + last)


def bad_rows(leaf: Source, batch: RawBatch, faults: list[Fault]) -> Iterator[BadRow]:
    """Yields each bad row once, with its first fault. It is lazy, since an error shows only a few."""
    yield from batch.unreadable
    if not faults:
        return
    rows, firsts = np.unique(np.concatenate([fault.rows for fault in faults]), return_index=True)
    starts = np.cumsum([0, *(len(fault.rows) for fault in faults)])
    names = {name for path in paths_read(leaf) for root in roots_of(path) if (name := batch.find(root))}
    for chunk in np.split(np.arange(len(rows)), range(BAD_ROWS_SHOWN, len(rows), 65_536)):
        cells = {
            name: shown_objects(batch.values(name, rows[chunk])) for name in batch.names if name in names
        }
        for place, (row, first) in enumerate(zip(rows[chunk].tolist(), firsts[chunk].tolist(), strict=True)):
            index = int(np.searchsorted(starts, first, "right")) - 1
            cause = faults[index].explain(first - int(starts[index]))
            record = {name: values[place] for name, values in cells.items()}
            yield BadRow(batch.locate(row), faults[index].column, cause, record)


def _looks_at_elements(leaf: Source, condition: Expr) -> bool:
    lists = [*exploded_paths(leaf), INDEX] if leaf.explode else []
    return any(within(path, lists) for name in names_in(condition) for path in raw_paths(leaf, name))


def _filtered(selection: Selection, conditions: list[Expr], visited: list[Selection]) -> Selection:
    """Keeps the rows that meet each condition, and those that a bad value leaves undecided."""
    for condition in conditions:
        result = selection.evaluate(condition)
        undecided = faulty(selection.faults, selection.length)
        if isinstance(condition, Call) and condition.operator == "or":
            undecided &= ~result.valid
        visited.append(selection)
        selection = selection.narrowed(result.is_true | undecided)
    return selection


def _typed(leaf: Source, selection: Selection, batch: RawBatch) -> SourceRows:
    """Types the columns and the times. A row that has a fault stays, with a time that means nothing."""
    columns = {name: selection.column(name) for name in leaf.columns}
    for name in names_in(leaf.where):
        selection.column(name)
    time_ms = selection.times(leaf.time) if leaf.time else np.full(selection.length, TIMELESS_MS)
    if leaf.arrival:
        arrival_ms = selection.times(leaf.arrival)
    else:
        arrival_ms = time_ms + leaf.delay_ms if leaf.time and leaf.delay_ms else time_ms
    deleted = None if leaf.deleted is None else selection.evaluate(leaf.deleted).is_true
    return SourceRows(columns, time_ms, arrival_ms, deleted, locate=_locator(batch.locate, selection))


def _locator(locate: Callable[[int], str], selection: Selection) -> Callable[[int], str]:
    if selection.is_whole_batch:
        return locate
    rows = selection.rows
    return lambda row: locate(int(rows[row]))
