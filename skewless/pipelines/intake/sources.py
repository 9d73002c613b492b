"""A source's raw rows to typed ones: filter, explode, type, time, and account for every bad row."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from skewless.errors import InputError, suggest
from skewless.pipelines.datatypes import TIMESTAMP
from skewless.pipelines.expressions import Call, Expr, conjuncts, names_in
from skewless.pipelines.intake.batch import Batch, batch_of
from skewless.pipelines.intake.faults import BadRow, Fault, faulty
from skewless.pipelines.intake.misspelling import misspellings
from skewless.pipelines.intake.raw import as_objects
from skewless.pipelines.intake.selection import (
    INDEX,
    Selection,
    batch_faults,
    exploded_paths,
    paths_behind,
    roots_of,
    within,
)
from skewless.pipelines.intake.times import warn_of_1970
from skewless.pipelines.kernel import Ints
from skewless.pipelines.source_rows import ALWAYS, SourceRows
from skewless.pipelines.specs import Source, TimeColumn

BAD_ROWS_SHOWN = 5


@dataclass(frozen=True)
class Intake:
    """The good rows, and the bad ones that `max_bad_rows` let pass."""

    rows: SourceRows
    bad: tuple[BadRow, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Part:
    """What one batch gave. `wanted` counts its rows that `where` did not turn away, bad ones included."""

    rows: SourceRows
    wanted: int
    bad_count: int
    bad: Iterable[BadRow]
    absent: dict[str, set[str]]
    found: set[str]
    origin: str
    has_header: bool


def source_rows(
    leaf: Source, data: object, *, max_bad_rows: float = 0.0, decimal: str | None = None
) -> Intake:
    return live_intake(leaf, replace(batch_of(data), decimal=decimal), max_bad_rows)


def live_intake(leaf: Source, batch: Batch, max_bad_rows: float) -> Intake:
    """A live batch may be too small to hold every field, so only a table's missing column is an error."""
    part = read_part(leaf, batch)
    if batch.has_header:
        lacking = {
            path: names for path, names in part.absent.items() if not any(map(batch.find, roots_of(path)))
        }
        if lacking and batch.length and not part.wanted:
            # Rows of another kind need only the columns that turned them away.
            asked = {path for name in names_in(leaf.where) for path in paths_behind(leaf, name)}
            lacking = {path: lacking[path] for path in lacking if path in asked}
        if lacking:
            optional = _optional_paths(leaf)
            _refuse_absent(
                leaf, {path: lacking[path] for path in lacking if path not in optional}, batch.origin
            )
    is_sparse = part.absent and not batch.has_header
    return _intake(
        leaf, [part], max_bad_rows, misspellings(part.absent, paths_read(leaf)) if is_sparse else []
    )


def whole_source(leaf: Source, batches: Iterable[Batch], max_bad_rows: float) -> Intake:
    return joined_parts(leaf, [read_part(leaf, batch) for batch in batches], max_bad_rows)


def joined_parts(leaf: Source, parts: list[Part], max_bad_rows: float) -> Intake:
    """All of a source's history. What some batches lack is null there; what all lack is an error."""
    found, optional = {path for part in parts for path in part.found}, _optional_paths(leaf)
    absent: dict[str, set[str]] = {}
    warnings = {}
    for part in parts:
        for path, names in part.absent.items():
            if path not in found and path not in optional:
                absent.setdefault(path, set()).update(names)
            elif (part.has_header or path not in found) and path not in warnings:
                warnings[path] = f"{part.origin} has no column {path!r}, so it is null there"
    if absent:
        others = " or the other files" if len({part.origin for part in parts}) > 1 else ""
        _refuse_absent(leaf, absent, parts[0].origin + others)
    return _intake(leaf, parts, max_bad_rows, list(warnings.values()))


def paths_read(leaf: Source) -> list[str]:
    """Every path that the source looks for in a raw row, so that a reader can skip the rest."""
    times = [spec.column for spec in (leaf.time, leaf.arrival) if spec]
    names = [*times, *leaf.columns, *names_in(leaf.where, leaf.deleted)]
    paths = [path for name in names for path in paths_behind(leaf, name)]
    lists = [parent for parent in exploded_paths(leaf) if not any(within(path, [parent]) for path in paths)]
    return [path for path in dict.fromkeys(paths + lists) if not (leaf.explode and path == INDEX)]


def read_part(leaf: Source, batch: Batch) -> Part:
    conditions = conjuncts(leaf.where)
    per_element = [condition for condition in conditions if _looks_at_elements(leaf, condition)]
    visited: list[Selection] = []
    whole_rows = _filtered(Selection(leaf, batch), [c for c in conditions if c not in per_element], visited)
    selection = _filtered(whole_rows.exploded(), per_element, visited) if leaf.explode else whole_rows
    rows = _typed(leaf, selection, batch)
    faults = (batch_faults(whole_rows) if leaf.explode else []) + batch_faults(selection)
    bad_count = len(batch.unreadable)
    if faults:
        is_bad = faulty(faults, batch.length)
        bad_count += int(is_bad.sum())
        rows = rows.take(np.flatnonzero(~is_bad[selection.rows]))
    visited += [whole_rows, selection]
    absent = {path: names for seen in visited for path, names in seen.absent.items()}
    found = {path for seen in visited for path in seen.found}
    return Part(
        rows,
        whole_rows.length + len(batch.unreadable),
        bad_count,
        _bad_rows(leaf, batch, faults) if bad_count else (),
        {path: names for path, names in absent.items() if path not in found},
        found,
        batch.origin,
        batch.has_header,
    )


def _looks_at_elements(leaf: Source, condition: Expr) -> bool:
    lists = [*exploded_paths(leaf), INDEX] if leaf.explode else []
    return any(within(path, lists) for name in names_in(condition) for path in paths_behind(leaf, name))


def _filtered(selection: Selection, conditions: list[Expr], visited: list[Selection]) -> Selection:
    """A row that a bad value leaves undecided stays: it is bad unless another condition turns it away."""
    for condition in conditions:
        result = selection.evaluate(condition)
        undecided = faulty(selection.faults, selection.length)
        if isinstance(condition, Call) and condition.operator == "or":
            undecided &= ~result.valid
        visited.append(selection)
        selection = selection.narrowed(result.is_true | undecided)
    return selection


def _typed(leaf: Source, selection: Selection, batch: Batch) -> SourceRows:
    """Rows that have a fault are still among these, and hold no meaningful time."""
    columns = {name: selection.column(name) for name in leaf.columns}
    for name in names_in(leaf.where):
        selection.column(name)
    time_ms = selection.times(leaf.time) if leaf.time else np.full(selection.length, ALWAYS)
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


def _bad_rows(leaf: Source, batch: Batch, faults: list[Fault]) -> Iterator[BadRow]:
    """Each bad row once, with the first fault found in it. Lazy, since an error shows only a few."""
    yield from batch.unreadable
    if not faults:
        return
    rows, firsts = np.unique(np.concatenate([fault.rows for fault in faults]), return_index=True)
    starts = np.cumsum([0, *(len(fault.rows) for fault in faults)])
    names = {name for path in paths_read(leaf) for root in roots_of(path) if (name := batch.find(root))}
    for chunk in np.split(np.arange(len(rows)), range(BAD_ROWS_SHOWN, len(rows), 65_536)):
        cells = {name: _shown(batch, name, rows[chunk]) for name in batch.names if name in names}
        for place, (row, first) in enumerate(zip(rows[chunk].tolist(), firsts[chunk].tolist(), strict=True)):
            index = int(np.searchsorted(starts, first, "right")) - 1
            cause = faults[index].explain(first - int(starts[index]))
            record = {name: values[place] for name, values in cells.items()}
            yield BadRow(batch.locate(row), faults[index].column, cause, record)


def _shown(batch: Batch, name: str, rows: Ints) -> list[object]:
    values = batch.values(name, rows)
    try:
        return as_objects(values)
    except (OverflowError, ValueError, KeyError):  # A timestamp beyond Python's calendar or zones.
        return list(map(repr, values))


def _optional_paths(leaf: Source) -> set[str]:
    return {
        path for name, column in leaf.columns.items() if column.optional for path in paths_behind(leaf, name)
    }


def _refuse_absent(leaf: Source, absent: dict[str, set[str]], origin: str) -> None:
    lines = [
        f"source {leaf.name!r}: no column {path!r} in {origin}{suggest(path, names)}"
        for path, names in absent.items()
    ]
    if lines:
        raise InputError("\n".join(lines))


def _intake(leaf: Source, parts: list[Part], max_bad_rows: float, warnings: list[str]) -> Intake:
    bad_count, wanted = sum(part.bad_count for part in parts), sum(part.wanted for part in parts)
    bad = (row for part in parts for row in part.bad)
    if bad_count and bad_count / wanted > max_bad_rows:
        remedy = f"more than `max_bad_rows: {max_bad_rows:g}` allows"
        if not max_bad_rows:
            remedy = "mend the data or its definition, or set `max_bad_rows` to leave a share of rows out"
        summary = f"source {leaf.name!r} has {bad_count:,} bad of {wanted:,} rows: {remedy}"
        raise InputError("\n".join([*map(str, islice(bad, BAD_ROWS_SHOWN)), summary]))
    rows = SourceRows.concat(leaf, [part.rows for part in parts])
    warnings = [f"source {leaf.name!r}: {warning}" for warning in (*warnings, *_unit_warnings(leaf, rows))]
    return Intake(rows, tuple(bad), tuple(warnings))


def _unit_warnings(leaf: Source, rows: SourceRows) -> list[str]:
    times = {
        name: (rows.columns[name].values[rows.columns[name].valid], column.time or TimeColumn(name))
        for name, column in leaf.columns.items()
        if column.type == TIMESTAMP
    }
    for time_ms, spec in ((rows.time_ms, leaf.time), (rows.arrival_ms, leaf.arrival)):
        if spec:
            times[spec.column] = time_ms, spec
    return [warning for time_ms, spec in times.values() if (warning := warn_of_1970(time_ms, spec))]
