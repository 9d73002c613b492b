"""Matches the columns of a lake table to those of its data files, which may have been written long before.

A file keeps the names and types that it was written with. Since then, a column may have been renamed,
widened, added, or dropped and added again. So it is found by its field id or its physical name, at any depth.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import pyarrow as pa

FIELD_ID = b"PARQUET:field_id"


class StoredAs(NamedTuple):
    """How data files know a column: by `field_id` if they have ids, and else by one of `names`.

    `default` is its value in the files that were written before it was added.
    """

    field_id: int | None
    names: tuple[str, ...] | None
    default: object = None


class TableColumn(NamedTuple):
    """A column, or a part of one: a struct's field, a list's element, or a map's key or value."""

    name: str
    type: pa.DataType
    stored_as: StoredAs
    children: tuple[TableColumn, ...]

    @staticmethod
    def of(field: pa.Field, stored_as: Callable[[pa.Field], StoredAs]) -> TableColumn:
        """Describes a field of a table's schema. Its type becomes the one that plain Parquet is read as."""
        children = tuple(TableColumn.of(child, stored_as) for child in child_fields(field.type))
        type = with_children(field.type, [pa.field(child.name, child.type) for child in children])
        plain = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}
        return TableColumn(
            field.name, type if children else plain.get(type, type), stored_as(field), children
        )

    def place_among(self, stored: Sequence[pa.Field]) -> int | None:
        """Returns which of a file's fields holds this column, or None if the file is older than it."""
        ids = [field_id_of(field) for field in stored]
        if self.stored_as.field_id is not None and any(id is not None for id in ids):
            return ids.index(self.stored_as.field_id) if self.stored_as.field_id in ids else None
        if self.stored_as.names is None:
            raise pa.ArrowInvalid("its columns have no field ids, and its table has no name mapping")
        for spelling in (str, str.casefold):
            names = set(map(spelling, self.stored_as.names))
            for place, field in enumerate(stored):
                if spelling(field.name) in names:
                    return place
        return None

    def filled(self, rows: int, value: pa.Scalar | None = None) -> pa.Array:
        """Returns the column of a file that lacks it: a partition's `value`, the default, or nulls."""
        if value is None and self.stored_as.default is not None:
            value = pa.scalar(self.stored_as.default, self.type)
        return pa.nulls(rows, self.type) if value is None else pa.repeat(value, rows).cast(self.type)

    def conformed(self, stored: pa.Array) -> pa.Array:
        """Returns a file's values with the names and types that the table has now."""
        if pa.types.is_struct(self.type):
            places = [child.place_among(list(stored.type)) for child in self.children]
            fields = [
                child.filled(len(stored)) if place is None else child.conformed(stored.field(place))
                for child, place in zip(self.children, places, strict=True)
            ]
            return pa.StructArray.from_arrays(fields, fields=list(self.type), mask=stored.is_null())
        if not any(child.children for child in self.children):
            return stored.cast(self.type)
        if pa.types.is_map(self.type):
            key, value = (child.conformed(stored.values.field(n)) for n, child in enumerate(self.children))
            type, values = self.type, pa.StructArray.from_arrays([key, value], fields=child_fields(self.type))
        else:
            values = self.children[0].conformed(stored.values)
            type = (pa.large_list if pa.types.is_large_list(stored.type) else pa.list_)(values.type)
        lists = pa.Array.from_buffers(type, len(stored), stored.buffers()[:2], -1, stored.offset, [values])
        return lists.cast(self.type)


def field_id_of(field: pa.Field) -> int | None:
    written = (field.metadata or {}).get(FIELD_ID)
    return None if written is None else int(written)


def child_fields(type: pa.DataType) -> list[pa.Field]:
    """Returns the fields of a struct, the element of a list, or the key and value of a map."""
    if pa.types.is_map(type):
        return [type.key_field, type.item_field]
    return [type.field(place) for place in range(type.num_fields)]


def with_children(type: pa.DataType, children: Sequence[pa.Field]) -> pa.DataType:
    """Returns a struct, map or list like `type` that holds other fields. Any other type stays as it is."""
    if pa.types.is_struct(type):
        return pa.struct(children)
    if pa.types.is_map(type):
        return pa.map_(children[0].type, children[1].type)
    return pa.list_(pa.field("element", children[0].type)) if children else type
