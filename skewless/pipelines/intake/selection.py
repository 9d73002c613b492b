"""Types the columns of some of a batch's rows, each when it is first asked for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa

from skewless.pipelines.columns import STRING, TIMESTAMP, Column, DataType, offsets_of, owner_rows, to_arrow
from skewless.pipelines.execution import evaluate
from skewless.pipelines.intake.batch import RawBatch
from skewless.pipelines.intake.paths import (
    INDEX,
    exploded_paths,
    is_computed_list,
    raw_paths,
    roots_of,
    within,
)
from skewless.pipelines.intake.values import (
    YEAR_2200_MS,
    DecimalExamples,
    Fault,
    Raw,
    ValueFormat,
    as_objects,
    convert,
    decimal_examples,
    faults_at,
    faulty,
    field,
    field_names,
    holds_nothing,
    holds_pairs,
    lists_in,
    present,
    renumber_faults,
    take,
)
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Expr, Source, SourceColumn, TimeColumn, names_in

_GUESSED = "; this field's type was guessed from its use, so declare it under `columns` if it is another"


class Selection:
    """Some rows of a batch, with their typed columns and what was found while typing them.

    `rows` are positions in the batch, or None for all. After `explode` they repeat, once for each element.

    `faults` refer to positions in the selection. `absent` gathers the paths that no row has, with the names
    found in their place, and `found` gathers the other paths. `sparse` are the absent paths that name a pair
    or a map's entry. For messages, `nulls` has the batch's rows in which each path gave no value.
    """

    def __init__(
        self,
        leaf: Source,
        batch: RawBatch,
        rows: Ints | None = None,
        elements: Mapping[str, Raw] | None = None,
    ) -> None:
        self._leaf, self._batch, self._rows, self._elements = leaf, batch, rows, elements or {}
        self._columns: dict[str, Column] = {}
        self.length = batch.length if rows is None else len(rows)
        self.faults: list[Fault] = []
        self.absent: dict[str, set[str]] = {}
        self.found: set[str] = set()
        self.sparse: set[str] = set()
        self.nulls: dict[str, Ints] = {}
        self.marks: list[DecimalExamples] = []

    @property
    def rows(self) -> Ints:
        return np.arange(self.length) if self._rows is None else self._rows

    @property
    def is_whole_batch(self) -> bool:
        return self._rows is None

    def narrowed(self, keep: Bools) -> Selection:
        if keep.all():
            return Selection(self._leaf, self._batch, self._rows, self._elements)
        kept = np.flatnonzero(keep)
        elements = {path: take(values, kept) for path, values in self._elements.items()}
        return Selection(self._leaf, self._batch, self.rows[kept], elements)

    def exploded(self) -> Selection:
        """Makes a row of each position in the lists. Lists of unequal length are a fault."""
        paths = exploded_paths(self._leaf)
        raws = [self._list(path) for path in paths]
        lists = list(map(lists_in, raws))
        lengths = np.diff(lists[0].offsets)
        even = np.ones(self.length, np.bool_)
        for path, found in zip(paths, lists, strict=True):
            self._add_faults(path, found.faults)
        for path, raw, found in zip(paths[1:], raws[1:], lists[1:], strict=True):
            if (uneven := np.diff(found.offsets) != lengths).any():
                self._add_faults(path, faults_at(uneven, raw, f"is not as long as {paths[0]!r}"))
                even &= ~uneven
        offsets = offsets_of(lengths * even)
        owners = owner_rows(offsets)
        index = np.arange(len(owners)) - offsets[owners]
        elements = {
            path: found.elements if even.all() else take(found.elements, found.offsets[owners] + index)
            for path, found in zip(paths, lists, strict=True)
        }
        elements[INDEX] = to_arrow(Column.ints(index))
        return Selection(self._leaf, self._batch, self.rows[owners], elements)

    def evaluate(self, expr: Expr) -> Column:
        inputs = {name: self.column(name) for name in names_in(expr)}
        return evaluate(expr, inputs, self.length)

    def column(self, name: str) -> Column:
        """Returns a declared column, or a raw field that an expression uses."""
        if name not in self._columns:
            declared = self._leaf.columns.get(name)
            self._columns[name] = self._field(name) if declared is None else self._declared(name, declared)
        return self._columns[name]

    def times(self, spec: TimeColumn) -> Ints:
        """Returns event or arrival times. A row that has none gets a fault."""
        declared = self._leaf.columns.get(spec.column)
        if declared is not None:
            values = to_arrow(self.column(spec.column))
        else:
            values = self.raw(raw_paths(self._leaf, spec.column)[0])
        column = self._convert(spec.column, values, TIMESTAMP, ValueFormat(time=spec, end_ms=YEAR_2200_MS))
        self._add_faults(
            spec.column, faults_at(~column.valid, values, "is not a time, and every row needs one")
        )
        return column.values

    def _list(self, path: str) -> Raw:
        expr = self._leaf.columns[path].expr if is_computed_list(self._leaf, path) else None
        return self.raw(path) if expr is None else to_arrow(self.evaluate(expr))

    def _declared(self, name: str, declared: SourceColumn) -> Column:
        written = self._format_of(name, declared.time)
        if declared.expr is None or is_computed_list(self._leaf, name):
            path = declared.path or name
            return self._convert(path, self.raw(path), declared.type, written)
        column = self.evaluate(declared.expr)
        if column.type == declared.type:
            return column
        return self._convert(name, to_arrow(column), declared.type, written)

    def _field(self, name: str) -> Column:
        raw = self._leaf.fields[name]
        type = STRING if raw.presence_only else raw.type
        values = self.raw(raw.path)
        column, faults = convert(values, type, self._format_of(name, None))
        self._note_marks(raw.path, values, type)
        if raw.presence_only:
            is_present = column.valid | faulty(faults, self.length)
            return Column.bools(is_present, is_present)
        self._add_faults(raw.path, [replace(fault, advice=_GUESSED) for fault in faults])
        return column

    def _format_of(self, name: str, own: TimeColumn | None) -> ValueFormat:
        """Says how a column is written. A number is in milliseconds by default, except in the row's time."""
        spec = own or TimeColumn(name)
        if any(time and time.column == name for time in (self._leaf.time, self._leaf.arrival)):
            return ValueFormat(self._batch.decimal, spec, YEAR_2200_MS)
        return ValueFormat(self._batch.decimal, replace(spec, unit=spec.unit or "ms"))

    def _convert(self, label: str, values: Raw, type: DataType, written: ValueFormat) -> Column:
        column, faults = convert(values, type, written)
        self._add_faults(label, faults)
        self._note_marks(label, values, type)
        return column

    def _note_marks(self, label: str, values: Raw, type: DataType) -> None:
        if self._batch.decimal is None and not self._batch.of_messages:
            self.marks += decimal_examples(values, type, self._batch.origin, label)

    def _add_faults(self, label: str, faults: list[Fault]) -> None:
        self.faults += [replace(fault, column=label) for fault in faults]

    def raw(self, path: str) -> Raw:
        """Returns the values at a dotted path, as they came."""
        found = [self._inside(root, values, path) for root, values in self._roots(path)]
        if not found and (self.length or (self._batch.has_header and self._batch.names)):
            self.absent[path] = set(self._batch.names)
        values = _first_given(found) if found else pa.nulls(self.length)
        if self._batch.of_messages and not (has_value := present(values)).all():
            self.nulls[path] = self.rows[~has_value]
        return values

    def _inside(self, root: str, values: Raw, path: str) -> Raw:
        """Follows the rest of the path from the values at its `root`."""
        for name in path[len(root) :].split(".")[1:]:
            parent = values
            values, faults = field(parent, name)
            self._add_faults(root, faults)
            if not present(values).any() and name not in (names := field_names(parent)):
                if not holds_nothing(parent):
                    self.absent[path] = {f"{root}.{known}" for known in names}
                    self.sparse.update([path] if holds_pairs(parent) else [])
                return values
            root = f"{root}.{name}"
        self.found.add(path)
        return values

    def _roots(self, path: str) -> list[tuple[str, Raw]]:
        """Finds the exploded list or the columns that the path may start in, longest name first.

        With a header only the first is needed. Rows that name their own fields may each nest a path
        differently.
        """
        if (root := within(path, self._elements)) is not None:
            return [(root, self._elements[root])]
        names = ((root, name) for root in roots_of(path) if (name := self._batch.find(root)) is not None)
        chosen = islice(names, 1 if self._batch.has_header else None)
        return [(root, self._batch.values(name, self._rows)) for root, name in chosen]


def _first_given(choices: list[Raw]) -> Raw:
    """Returns, for each row, the first of its values that is not null."""
    if len(choices) == 1:
        return choices[0]
    rows = zip(*map(as_objects, choices), strict=True)
    return [next((value for value in row if value is not None), None) for row in rows]


def batch_faults(selection: Selection) -> list[Fault]:
    """Returns the selection's faults, with positions in the batch."""
    return renumber_faults(selection.faults, selection.rows) if selection.faults else []
