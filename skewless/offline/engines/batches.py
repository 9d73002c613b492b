"""Takes, slices, joins and encodes the batches of rows that tasks send each other.

A batch is a `Column`, a NumPy array, an Arrow table or `SourceRows`, or a dict, list or named tuple of
batches that all have the same length. A part of one may be None.
"""

import copyreg
import io
import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from skewless.pipelines.columns import Column, all_true, to_arrow
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import SourceRows

Rows = TypeVar("Rows")

_VIEWED = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}


def take_rows(batch: Rows, rows: Ints) -> Rows:
    return _zipped([batch], lambda one: _take_table(one[0], rows) if _is_table(one) else one[0].take(rows))


def slice_rows(batch: Rows, start: int, stop: int) -> Rows:
    """Returns the rows from `start` to `stop` without copying them."""
    return _zipped(
        [batch], lambda one: one[0].slice(start, stop) if isinstance(one[0], Column) else one[0][start:stop]
    )


def concat_rows(batches: Sequence[Rows]) -> Rows:
    """Joins one or more batches of the same structure end to end. A single batch is returned as it is."""
    return batches[0] if len(batches) == 1 else _zipped(batches, _concat_arrays)


def _zipped(batches: Sequence[Any], function: Callable[[Sequence[Any]], Any]) -> Any:
    """Returns a batch of the same structure, with `function` applied to the arrays at each place in it."""
    first = batches[0]
    if first is None:
        return None
    if isinstance(first, SourceRows):
        return _zipped_source_rows(batches, function)
    if isinstance(first, Mapping):
        return {name: _zipped([batch[name] for batch in batches], function) for name in first}
    if isinstance(first, list | tuple):
        fields = [_zipped(same, function) for same in zip(*batches, strict=True)]
        return fields if isinstance(first, list) else type(first)(*fields)
    return function(batches)


def _zipped_source_rows(batches: Sequence[SourceRows], function: Callable[..., Any]) -> SourceRows:
    batches = [rows for rows in batches if len(rows)] or batches[:1]
    time_ms = function([rows.time_ms for rows in batches])
    is_on_time = all(np.array_equal(rows.arrival_ms, rows.time_ms) for rows in batches)
    has_deletes = any(rows.deleted is not None for rows in batches)
    has_retractions = any(rows.retracted is not None for rows in batches)
    return SourceRows(
        _zipped([rows.columns for rows in batches], function),
        time_ms,
        time_ms if is_on_time else function([rows.arrival_ms for rows in batches]),
        function([rows.are_deleted for rows in batches]) if has_deletes else None,
        _zipped([rows.commit for rows in batches], function),
        _unknown_place,
        function([rows.retracted_by for rows in batches]) if has_retractions else None,
    )


def _unknown_place(row: int) -> str:
    return "a row of its input"


def _is_table(arrays: Sequence[Any]) -> bool:
    return isinstance(arrays[0], pa.Table)


def _concat_arrays(arrays: Sequence[Any]) -> Any:
    if _is_table(arrays):
        return pa.concat_tables(arrays, promote_options="permissive")
    return Column.concat(arrays) if isinstance(arrays[0], Column) else np.concatenate(arrays)


def _take_table(table: pa.Table, rows: Ints) -> pa.Table:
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


def encode(value: object) -> bytes:
    """Pickles a value for a shuffle. Only the job that wrote these bytes reads them, with `decode`."""
    pickler = pickle.Pickler(stream := io.BytesIO(), protocol=5)
    pickler.dispatch_table = copyreg.dispatch_table | _REDUCERS
    pickler.dump(value)
    return stream.getvalue()


def decode(blob: bytes) -> Any:
    return pickle.loads(blob)


def encode_table(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def decode_table(blob: bytes) -> pa.Table:
    return pa.ipc.open_stream(blob).read_all()


def _reduce_column(column: Column) -> tuple[Any, ...]:
    valid = len(column) if column.valid.all() else column.valid
    return _restore_column, (column.type, valid, column.values, column.offsets, column.children)


def _restore_column(type: Any, valid: Any, *arrays: Any) -> Column:
    return Column(type, all_true(valid) if isinstance(valid, int) else valid, *arrays)


def _reduce_source_rows(rows: SourceRows) -> tuple[Any, ...]:
    arrival_ms = rows.time_ms if np.array_equal(rows.arrival_ms, rows.time_ms) else rows.arrival_ms
    marks = rows.deleted, rows.commit, _unknown_place, rows.retracted
    return SourceRows, (rows.columns, rows.time_ms, arrival_ms, *marks)


_REDUCERS: dict[type, Callable[[Any], Any]] = {
    Column: _reduce_column,
    SourceRows: _reduce_source_rows,
    # Arrow would pickle the whole of the buffers that a slice looks into.
    pa.Table: lambda table: (decode_table, (pickle.PickleBuffer(encode_table(table)),)),
}
