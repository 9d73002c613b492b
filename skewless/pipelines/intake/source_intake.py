"""Types a source's batches and judges them together. Counts bad rows, and refuses data it would misread."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from skewless.errors import InputError
from skewless.pipelines.intake.batch import RawBatch, batch_of, loose_name
from skewless.pipelines.intake.missing_fields import (
    Keys,
    absence_message,
    flag_paths,
    lacking_from_deletes,
    misspellings,
    optional_paths,
)
from skewless.pipelines.intake.paths import paths_read, raw_paths, roots_of
from skewless.pipelines.intake.row_typing import BAD_ROWS_SHOWN, bad_rows, read_rows
from skewless.pipelines.intake.ties import misordered_ids, refuse_older_winners
from skewless.pipelines.intake.time_units import (
    check_units,
    has_real_times,
    refuse_files_in_another_unit,
    source_times,
    time_ranges,
    wrong_unit_faults,
)
from skewless.pipelines.intake.values import (
    DECLARE_DECIMAL,
    BadRow,
    DecimalExamples,
    IdSpellings,
    check_id_spellings,
    faulty,
    id_spellings,
    refuse_mixed_marks,
)
from skewless.pipelines.specs import Source, SourceRows, names_in

_DECLARE_INTEGERS = "declare the column as int64, or read it with `expr` if its spelling matters"


@dataclass(frozen=True)
class AcceptedRows:
    """A source's good rows, and the bad ones that `max_bad_rows` allowed to be left out."""

    rows: SourceRows
    bad: tuple[BadRow, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class TypedBatch:
    """One batch's good rows, with all that is needed to judge it together with the other batches.

    `wanted` counts the rows that `where` kept, bad ones included. `absent` has the paths that no row has,
    each with the names found in its place, and `found` has the other paths. `sparse` are the absent paths
    that name a pair or a map's entry, which a live batch may lack. `names` are the batch's columns.
    `only_deletes` means that it has rows, and that each deletes its key. `marks` are examples of its decimal
    marks, and `unit_suspects` are rows whose time may be in the wrong unit. `id_spellings` says how it writes
    numbers in its columns of text, and `warnings` concern it alone.
    """

    rows: SourceRows
    wanted: int
    bad_count: int
    bad: Iterable[BadRow]
    absent: dict[str, set[str]]
    found: set[str]
    sparse: set[str]
    origin: str
    has_header: bool
    names: Sequence[str]
    only_deletes: bool
    marks: list[DecimalExamples]
    unit_suspects: list[BadRow]
    id_spellings: list[IdSpellings]
    warnings: Sequence[str]


def source_rows(
    leaf: Source, data: object, *, max_bad_rows: float = 0.0, decimal: str | None = None, keys: Keys = ()
) -> AcceptedRows:
    """Types and judges one live batch, given as a table, a list of dicts or a dict of lists."""
    return combine_live(
        leaf, [type_batch(leaf, replace(batch_of(data), decimal=decimal))], max_bad_rows, keys
    )


def combine_live(leaf: Source, parts: list[TypedBatch], max_bad_rows: float, keys: Keys = ()) -> AcceptedRows:
    """Judges a live batch that was typed in parts. Like a file, it is refused if it lacks a column."""
    if not (absent := _absent_from_all(parts)):
        return _intake(leaf, parts, max_bad_rows, [], is_live=True)
    misspelt = misspellings(leaf, absent)
    needed = {path for part in parts for path in _needed(leaf, part, keys)}
    needed -= flag_paths(leaf).union(*(part.sparse for part in parts)) - misspelt.keys()
    if leaf.where and not any(part.wanted for part in parts):
        # Rows of another kind need only the fields that turned them away.
        needed &= {path for name in names_in(leaf.where) for path in raw_paths(leaf, name)}
    _refuse_absent(leaf, {path: absent[path] for path in absent if path in needed}, parts[0].origin)
    warnings = [
        f"no row has {path!r}, so it is null; is {name!r} a misspelling?" for path, name in misspelt.items()
    ]
    return _intake(leaf, parts, max_bad_rows, warnings, is_live=True)


def whole_source(
    leaf: Source, batches: Iterable[RawBatch], max_bad_rows: float, keys: Keys = ()
) -> AcceptedRows:
    """Types and judges all of a source's history."""
    return combine_history(leaf, [type_batch(leaf, batch) for batch in batches], max_bad_rows, keys)


def combine_history(
    leaf: Source, parts: list[TypedBatch], max_bad_rows: float, keys: Keys = ()
) -> AcceptedRows:
    """Judges a source's whole history. A column that some files lack is null there, unless renamed."""
    absent, optional = _absent_from_all(parts), optional_paths(leaf)
    needed = [_needed(leaf, part, keys) if part.absent else set() for part in parts]
    if lacking := {path: absent[path] for path in absent if any(path in paths for paths in needed)}:
        others = " or the other files" if len({part.origin for part in parts}) > 1 else ""
        _refuse_absent(leaf, lacking, parts[0].origin + others)
    if any(needed):
        _refuse_renamed(leaf, parts, needed)
    warnings: dict[str, str] = {}
    for part, paths in zip(parts, needed, strict=True):
        for path in part.absent:
            if path in paths | optional and (part.has_header or path in absent):
                warnings.setdefault(path, f"{part.origin} has no column {path!r}, so it is null there")
    of_parts = dict.fromkeys(warning for part in parts for warning in part.warnings)
    return _intake(leaf, parts, max_bad_rows, [*warnings.values(), *of_parts], is_live=False)


def type_batch(leaf: Source, batch: RawBatch, keys: Keys = ()) -> TypedBatch:
    """Types one batch and takes out its bad rows. Whether there are too many is judged later.

    `keys` are those under which the order of the rows matters. Ties under them are checked.
    """
    reading = read_rows(leaf, batch)
    faults, suspects = list(reading.faults), []
    for fault in wrong_unit_faults(leaf, reading):
        if has_real_times(leaf, reading.rows_without(faulty(reading.faults, batch.length)), fault.column):
            faults.append(fault)
        else:
            suspects.append(BadRow(batch.locate(int(fault.rows[0])), fault.column, fault.explain(0)))
    is_bad = faulty(faults, batch.length)
    bad_count = int(is_bad.sum()) + len(batch.unreadable)
    found = {path for seen in reading.selections for path in seen.found}
    rows = reading.rows_without(is_bad)
    refuse_older_winners(leaf, reading, is_bad, keys)
    read = {name: rows.columns[name] for name, column in leaf.columns.items() if column.expr is None}
    return TypedBatch(
        rows,
        reading.wanted + len(batch.unreadable),
        bad_count,
        bad_rows(leaf, batch, faults) if bad_count else (),
        {
            path: names
            for seen in reading.selections
            for path, names in seen.absent.items()
            if path not in found
        },
        found,
        {path for seen in reading.selections for path in seen.sparse},
        batch.origin,
        batch.has_header,
        batch.names,
        bool(leaf.deleted and len(reading.rows) and reading.rows.are_deleted.all()),
        [marks for seen in reading.selections for marks in seen.marks],
        suspects,
        [] if batch.of_messages else list(id_spellings(read, batch.origin)),
        [*batch.warnings, *misordered_ids(leaf, rows, keys)],
    )


def _absent_from_all(parts: list[TypedBatch]) -> dict[str, set[str]]:
    """Returns the paths that no part has, each with the names found in its place."""
    found = {path for part in parts for path in part.found}
    absent: dict[str, set[str]] = defaultdict(set)
    for part in parts:
        for path, names in part.absent.items():
            if path not in found:
                absent[path] |= names
    return dict(absent)


def _needed(leaf: Source, part: TypedBatch, keys: Keys) -> set[str]:
    """Returns the paths that the part lacks and should have."""
    lacking = part.absent.keys() - optional_paths(leaf)
    return lacking_from_deletes(leaf, lacking, keys) if part.only_deletes else lacking


def _refuse_renamed(leaf: Source, parts: list[TypedBatch], needed: list[set[str]]) -> None:
    """Raises if a file lacks a column, and has an unread one that the files with that column do not."""
    read = {loose_name(root) for path in paths_read(leaf) for root in roots_of(path)}
    files_with: dict[str, set[str]] = defaultdict(set)
    names_beside: dict[str, set[str]] = defaultdict(set)
    for part in parts:
        names = set(map(loose_name, part.names))
        for path in part.found:
            files_with[path].add(part.origin)
            names_beside[path] |= names
    for part, paths in zip(parts, needed, strict=True):
        for path in sorted(paths):
            if part.origin in files_with[path]:
                continue
            if part.absent[path] <= set(part.names):
                known = names_beside[path] | read
                new = {name for name in part.names if loose_name(name) not in known}
            else:  # Of a nested field's neighbours, only a likeness can tell.
                new = set(misspellings(leaf, {path: part.absent[path]}).values())
            if new:
                _refuse_absent(leaf, {path: new}, part.origin)


def _refuse_absent(leaf: Source, absent: dict[str, set[str]], origin: str) -> None:
    if absent:
        lines = (absence_message(leaf, path, names, origin) for path, names in absent.items())
        raise InputError("\n".join(f"source {leaf.name!r}: {line}" for line in lines))


def _intake(
    leaf: Source, parts: list[TypedBatch], max_bad_rows: float, warnings: list[str], *, is_live: bool
) -> AcceptedRows:
    bad_count, wanted = sum(part.bad_count for part in parts), sum(part.wanted for part in parts)
    bad = (row for part in parts for row in part.bad)
    if bad_count and bad_count / wanted > max_bad_rows:
        remedy = f"more than `max_bad_rows: {max_bad_rows:g}` allows"
        if not max_bad_rows:
            remedy = "mend the data or its definition, or set `max_bad_rows` to leave a share of rows out"
        summary = f"source {leaf.name!r} has {bad_count:,} bad of {wanted:,} rows: {remedy}"
        raise InputError("\n".join([*map(str, islice(bad, BAD_ROWS_SHOWN)), summary]))
    refuse_mixed_marks((marks for part in parts for marks in part.marks), DECLARE_DECIMAL)
    rows = SourceRows.concat(leaf, [part.rows for part in parts])
    suspects = [row for part in parts for row in part.unit_suspects]
    warnings = [*warnings, *check_units(leaf, rows, suspects, is_live=is_live)]
    if not is_live:
        ranges = (time_ranges(source_times(leaf, part.rows), part.origin) for part in parts)
        refuse_files_in_another_unit(chain.from_iterable(ranges))
        warnings += check_id_spellings(
            (one for part in parts for one in part.id_spellings), _DECLARE_INTEGERS
        )
    return AcceptedRows(rows, tuple(bad), tuple(f"source {leaf.name!r}: {warning}" for warning in warnings))
