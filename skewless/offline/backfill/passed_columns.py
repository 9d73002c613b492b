"""Finds one schema for batches whose pass-through columns differ in type, without bringing them together."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from skewless.errors import InputError
from skewless.pipelines.intake import label_count, with_room_for
from skewless.pipelines.intake.values import EXACT_IN_FLOAT, mixed_texts


class ColumnProfile(NamedTuple):
    """What the shared type must allow for in one batch's column. `labels` counts its dictionary's entries."""

    type: pa.DataType
    labels: int
    has_huge_ints: bool


def profiles_of(table: pa.Table) -> dict[str, ColumnProfile]:
    return {
        name: ColumnProfile(column.type, label_count(column), _has_huge_ints(column))
        for name, column in zip(table.schema.names, table.columns, strict=True)
    }


def shared_schema(batches: Sequence[Mapping[str, ColumnProfile]]) -> pa.Schema:
    names = dict.fromkeys(name for profiles in batches for name in profiles)
    return pa.schema(
        (name, _shared_type(name, [profiles[name] for profiles in batches if name in profiles]))
        for name in names
    )


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    if table.schema == schema:
        return table
    found = dict(zip(table.schema.names, table.columns, strict=True))
    columns = [_as_field(found.get(field.name, pa.nulls(len(table))), field) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def _has_huge_ints(column: pa.ChunkedArray) -> bool:
    ends = pc.min_max(column).as_py().values() if pa.types.is_integer(column.type) else ()
    return any(abs(end or 0) > EXACT_IN_FLOAT for end in ends)


def _shared_type(name: str, profiles: Sequence[ColumnProfile]) -> pa.DataType:
    """Plain values that share no type become text."""
    with _naming(name):
        try:
            schemas = [pa.schema([(name, profile.type)]) for profile in profiles]
            type = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except pa.ArrowException:
            if all(profile.type.num_fields or pa.types.is_null(profile.type) for profile in profiles):
                raise
            return pa.string()
    if pa.types.is_floating(type) and any(profile.has_huge_ints for profile in profiles):
        return pa.string()
    return with_room_for(type, sum(profile.labels for profile in profiles))


def _as_field(column: pa.Array | pa.ChunkedArray, field: pa.Field) -> pa.Array | pa.ChunkedArray:
    if field.type == pa.string() and column.type not in (pa.string(), pa.null()):
        return mixed_texts(column.to_pylist())
    tables = [pa.schema([field]).empty_table(), pa.Table.from_arrays([column], names=[field.name])]
    with _naming(field.name):
        return pa.concat_tables(tables, promote_options="permissive").column(0)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise InputError(f"the rows disagree on the type of column {name!r}: {error}") from None
