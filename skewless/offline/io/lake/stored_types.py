"""Converts rows to the types that both Delta and Iceberg have, and gives a day's rows their `date`."""

import datetime

import pyarrow as pa

from skewless.errors import InputError
from skewless.offline.io.lake.columns import child_fields, with_children

DATE = "date"
"""The column by which a table of daily output is partitioned."""

_KEPT = (
    pa.bool_(),
    pa.int32(),
    pa.int64(),
    pa.float32(),
    pa.float64(),
    pa.string(),
    pa.binary(),
    pa.date32(),
)
_WIDENED = {
    **dict.fromkeys((pa.int8(), pa.int16(), pa.uint8(), pa.uint16()), pa.int32()),
    **dict.fromkeys((pa.null(), pa.large_string(), pa.string_view()), pa.string()),
    **dict.fromkeys((pa.large_binary(), pa.binary_view()), pa.binary()),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
}


def storable(rows: pa.Table, date: datetime.date | None) -> pa.Table:
    """Returns the rows as a table's file holds them. Raises InputError if a value would change."""
    columns = {}
    for name, values in zip(rows.schema.names, rows.columns, strict=True):
        try:
            columns[name] = values.cast(_storable_type(values.type))
        except pa.ArrowException as error:
            raise InputError(f"a Delta or Iceberg table cannot hold column {name!r}: {error}") from None
    if date is not None:
        columns[DATE] = pa.repeat(pa.scalar(date), len(rows))
    return pa.table(columns, metadata=rows.schema.metadata)


def _storable_type(type: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(type):
        return _storable_type(type.value_type)
    if isinstance(type, pa.BaseExtensionType):
        return _storable_type(type.storage_type)
    if pa.types.is_timestamp(type):
        return pa.timestamp("us", type.tz and "UTC")
    if pa.types.is_fixed_size_binary(type):
        return pa.binary()
    if children := child_fields(type):
        return with_children(type, [pa.field(child.name, _storable_type(child.type)) for child in children])
    if type in _KEPT or pa.types.is_decimal128(type):
        return type
    if type not in _WIDENED:
        raise pa.ArrowTypeError(f"it has no type for {type}")
    return _WIDENED[type]
