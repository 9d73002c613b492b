"""Which part each row goes to, what it costs there, and the tables that rows travel in."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from skewless.offline.engines.interface import Piece
from skewless.pipelines.columns import (
    Column,
    DataType,
    from_arrow,
    from_table,
    group_rows,
    hash_text,
    pack,
    to_arrow,
    to_table,
)
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import SourceRows

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_TYPICAL_ELEMENTS = 10
_TYPICAL_TEXT_BYTES = 16
_COPIES = 4
_INDEX_BYTES = 64
_VIEWED = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}


def work_bytes(types: Iterable[DataType]) -> int:
    """A guess at the memory that a task needs for each row of these columns, with its copies and indexes."""
    return work_for_width(sum(map(_width, types)))


def work_for_width(row_bytes: float) -> int:
    """As `work_bytes`, for rows whose size was measured."""
    return _INDEX_BYTES + int(_COPIES * row_bytes)


def _width(type: DataType) -> int:
    elements = _TYPICAL_ELEMENTS * sum(map(_width, type.children))
    return 9 + (_TYPICAL_TEXT_BYTES if type.is_text else elements)


def is_whole(keys: Sequence[Column]) -> Bools:
    return np.logical_and.reduce([key.valid for key in keys])


def hashed_parts(keys: Sequence[Column], parts: int) -> Ints:
    """Equal keys share a part. A null equals a null."""
    if len(keys) == 1 and keys[0].type.is_fixed:
        words = keys[0].words * keys[0].valid
    else:
        words = hash_text(keys[0] if len(keys) == 1 and keys[0].type.is_text else pack(keys))
    top = (words.view(np.uint64) * _GOLDEN_RATIO) >> np.uint64(32)
    return (top.view(np.int64) * parts) >> 32


def key_parts(keys: Sequence[Column], parts: int) -> Ints:
    """Equal keys share a part. Keys with a null meet nothing, so they are dealt out evenly."""
    destinations = hashed_parts(keys, parts)
    loose = np.flatnonzero(~is_whole(keys))
    destinations[loose] = loose % parts
    return destinations


def taken(table: pa.Table, rows: Ints) -> pa.Table:
    indices, schema = to_arrow(Column.ints(rows)), table.schema
    takeable = pa.schema(map(_without_views, schema))
    if takeable == schema:
        return table.take(indices)
    return table.cast(takeable).take(indices).cast(schema)


def _without_views(field: pa.Field) -> pa.Field:
    """Polars writes text as views, from which Arrow cannot take rows."""
    type = field.type
    if type.id in _VIEWED:
        return field.with_type(_VIEWED[type.id])
    if pa.types.is_struct(type):
        return field.with_type(pa.struct(map(_without_views, type)))
    if pa.types.is_list(type) or pa.types.is_large_list(type):
        list_of = pa.list_ if pa.types.is_list(type) else pa.large_list
        return field.with_type(list_of(_without_views(type.value_field)))
    return field


def split(table: pa.Table, codes: Ints) -> Iterator[tuple[int, pa.Table]]:
    """The rows of each code that occurs, in their order. Those of -1 are left out."""
    order, offsets = group_rows(codes, int(codes.max(initial=0)) + 1)
    present = np.flatnonzero(np.diff(offsets)).tolist()
    grouped = table if len(present) == 1 and len(order) == len(codes) else taken(table, order)
    for code in present:
        yield code, grouped.slice(offsets[code], offsets[code + 1] - offsets[code])


def scatter(table: pa.Table, destinations: Ints, tag: str) -> Iterator[Piece]:
    return (Piece(part, tag, rows) for part, rows in split(table, destinations))


def ints_of(table: pa.Table, name: str) -> Ints:
    return from_arrow(table[name]).values


def carrier(columns: Mapping[str, Column], **own: Ints | Column | None) -> pa.Table:
    """Users' columns, named with a dot in front, beside the job's `own`, less those that are None."""
    present = {name: values for name, values in own.items() if values is not None}
    return to_table(
        {
            name: values if isinstance(values, Column) else Column.ints(values)
            for name, values in present.items()
        }
        | {f".{name}": column for name, column in columns.items()}
    )


def carried(table: pa.Table) -> dict[str, Column]:
    """The users' columns of a `carrier`."""
    return {name[1:]: from_arrow(table[name]) for name in table.schema.names if name.startswith(".")}


def rows_table(rows: SourceRows, names: Iterable[str] | None = None, **own: Column) -> pa.Table:
    """A column that would say nothing is left out."""
    return carrier(
        {name: rows.columns[name] for name in (rows.columns if names is None else names)},
        time=rows.time_ms,
        arrival=None if np.array_equal(rows.arrival_ms, rows.time_ms) else rows.arrival_ms,
        deleted=None if rows.deleted is None else Column.bools(rows.deleted),
        commit=rows.commit,
        **own,
    )


def table_rows(table: pa.Table) -> SourceRows:
    """The inverse of `rows_table`, for one table or several end to end."""
    own = from_table(table.select([name for name in table.schema.names if not name.startswith(".")]))
    time_ms, arrival = own["time"].values, own.get("arrival")
    return SourceRows(
        carried(table),
        time_ms,
        time_ms if arrival is None else np.where(arrival.valid, arrival.values, time_ms),
        own["deleted"].is_true if "deleted" in own else None,
        own["commit"].values if "commit" in own else None,
        lambda row: "a row of its input",
    )
