"""Converts raw values to a column of a declared type."""

from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skewless.pipelines.columns import (
    BOOL,
    FLOAT64,
    INT64,
    NO_INTS,
    STRING,
    TIMESTAMP,
    Column,
    DataType,
    from_arrow,
    group_codes,
    owner_rows,
    sort_order,
    to_arrow,
)
from skewless.pipelines.intake.values.bad_values import Converted, Fault, faults_at, faulty, renumber_faults
from skewless.pipelines.intake.values.binary import text_or_hex
from skewless.pipelines.intake.values.durations import is_duration, to_milliseconds
from skewless.pipelines.intake.values.nesting import entries_in, lists_in
from skewless.pipelines.intake.values.numbers import (
    decimal_text,
    digits_of,
    exact_below,
    lost_digits,
    refused,
    to_bools,
    to_floats,
    to_ints,
    whole_numbers,
)
from skewless.pipelines.intake.values.objects import by_kind
from skewless.pipelines.intake.values.raw import Raw, as_objects, is_text, take, text_array, text_column
from skewless.pipelines.intake.values.times import YEAR_10000_MS, to_times
from skewless.pipelines.specs import TimeColumn

_MILLISECONDS = TimeColumn("", unit="ms")
_LAST_ASCII = 127


@dataclass(frozen=True)
class ValueFormat:
    """How a column's numbers and times are written. Times from `end_ms` on are bad values."""

    decimal: str | None = None
    time: TimeColumn = _MILLISECONDS
    end_ms: int = YEAR_10000_MS


def convert(values: Raw, type: DataType, written: ValueFormat) -> Converted:
    """Returns the column, which is null wherever a value was bad, and the faults that say why."""
    if not isinstance(values, list) and values.null_count == len(values):
        return Column.nulls(type, len(values)), []
    if type.kind == "list":
        return _lists(values, type, written)
    if type.kind == "map":
        return _maps(values, type, written)
    if isinstance(values, list):
        return _objects(values, type, written)
    if pa.types.is_large_binary(values.type):
        return (
            (from_arrow(text_or_hex(values)), [])
            if type == STRING
            else _objects(as_objects(values), type, written)
        )
    try:
        return _scalars(values, type, written)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # Text that is not UTF-8, or a type with no cast.
        return _objects(_damaged_texts(values), type, written) if is_text(values) else refused(values, type)


def _damaged_texts(text: pa.Array) -> list[Any]:
    """Decodes text so that what is not UTF-8 is refused, and not taken for a binary id."""
    return [
        value.decode(errors="surrogateescape") if type(value) is bytes else value
        for value in as_objects(text)
    ]


def _scalars(array: pa.Array, type: DataType, written: ValueFormat) -> Converted:
    if is_duration(array):
        return _durations(*to_milliseconds(array, type), array, type)
    if type == INT64:
        return to_ints(array, written.decimal)
    if type == FLOAT64:
        return to_floats(array, written.decimal)
    if type == BOOL:
        return to_bools(array)
    return _strings(array) if type == STRING else to_times(array, written.time, written.end_ms)


def _durations(length_ms: Column, faults: list[Fault], given: Raw, type: DataType) -> Converted:
    """A length of time is a number of milliseconds. Only a float keeps a fraction of one."""
    if type in (BOOL, TIMESTAMP):
        return refused(given, type)
    if type == FLOAT64:
        return length_ms, faults
    column, more = _scalars(pc.floor(to_arrow(length_ms)), type, ValueFormat())
    return column, faults + more


def _strings(array: pa.Array) -> Converted:
    if is_text(array):
        if (column := from_arrow(array)).values.max(initial=0) > _LAST_ASCII:
            array.validate(full=True)  # Arrow's Parquet reader takes any bytes for text.
        return column, []
    if array.type.num_fields:
        return refused(array, STRING)
    if pa.types.is_decimal(array.type):
        return from_arrow(decimal_text(array)), []
    if not pa.types.is_floating(array.type):
        return from_arrow(array.cast(pa.string())), []
    # pandas turns ids into floats when one is missing: 7.0 must still be the key "7".
    floats = to_floats(array, ".")[0]
    rounded = floats.valid & (np.abs(floats.values) >= exact_below(array))
    whole = to_arrow(whole_numbers(floats, array)[0]).cast(pa.string())
    text = pc.coalesce(whole, to_arrow(floats.null_unless(~rounded)).cast(pa.string()))
    return from_arrow(text), faults_at(rounded, array, f"{lost_digits(array)}; write it as text")


def _objects(values: list[Any], type: DataType, written: ValueFormat) -> Converted:
    parts, faults = [Column.nulls(type, 0)], []
    places, filled = np.full(len(values), -1), 0
    for rows, part in by_kind(values):
        if not isinstance(part, list):
            column, found = _scalars(part, type, written)
        elif isinstance(part[0], Decimal):
            column, found = _scalars(
                text_array(list(map(digits_of, part))), type, replace(written, decimal=".")
            )
        elif isinstance(part[0], timedelta):
            length_ms = np.array([value / timedelta(milliseconds=1) for value in part])
            column, found = _durations(Column.floats(length_ms), [], part, type)
        elif isinstance(part[0], bytes) and type == STRING:
            column, found = text_column([value.hex() for value in part]), []
        else:
            faults.append(Fault(rows, part, f"cannot be read as {type}"))
            continue
        if len(rows) == len(values) and not faults and column.valid.all():
            return column, []
        parts.append(column)
        faults += renumber_faults(found, rows)
        places[rows] = np.arange(filled, filled + len(rows))
        filled += len(rows)
    return Column.concat(parts).take(places), faults


def _lists(values: Raw, type: DataType, written: ValueFormat) -> Converted:
    lists = lists_in(values)
    elements, faults = convert(lists.elements, type.element, written)
    faults = lists.faults + (renumber_faults(faults, owner_rows(lists.offsets)) if faults else [])
    return Column.lists(lists.offsets, elements, lists.valid).null_unless(
        ~faulty(faults, len(values))
    ), faults


def _maps(values: Raw, type: DataType, written: ValueFormat) -> Converted:
    entries, raw_items = entries_in(values)
    owners = owner_rows(entries.offsets)
    keys, key_faults = convert(entries.elements, type.children[0], written)
    items, item_faults = convert(raw_items, type.element, written)
    order = sort_order([Column.ints(owners), keys])
    codes = group_codes([Column.ints(owners), keys])[0][order]
    repeats = order[1:][(codes[1:] == codes[:-1]) & (codes[1:] >= 0)]
    key_faults += faults_at(~keys.valid, entries.elements, "cannot be a map's key")
    if len(repeats):
        key_faults.append(Fault(repeats, take(entries.elements, repeats), "is a key twice in one map"))
    faults = entries.faults + renumber_faults(key_faults + item_faults, owners)
    column = Column(type, entries.valid, NO_INTS, entries.offsets, (keys.take(order), items.take(order)))
    return column.null_unless(~faulty(faults, len(values))), faults
