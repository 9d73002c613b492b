"""Joins batches into one table whose columns keep the types that they came in."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from skewless.errors import InputError
from skewless.pipelines.intake.batch import RawBatch
from skewless.pipelines.intake.values import array_of


def refuse_unreadable(batches: Sequence[RawBatch]) -> None:
    """Raises InputError if a batch has a broken line, or two columns of one name."""
    for batch in batches:
        if batch.unreadable:
            raise InputError(str(batch.unreadable[0]))
        if len(batch.columns) < len(batch.names):
            twice = next(name for name in batch.names if batch.names.count(name) > 1)
            raise InputError(f"{batch.origin}: two columns are called {twice!r}; rename one")


def joined_table(
    parts: Sequence[Mapping[str, pa.Array | pa.ChunkedArray]], batches: Sequence[RawBatch]
) -> pa.Table:
    """Concatenates the batches' columns. A column is null in the batches that lack it."""
    names = list(dict.fromkeys(name for part in parts for name in part))
    columns = [
        _joined([part.get(name, pa.nulls(batch.length)) for part, batch in zip(parts, batches, strict=True)])
        for name in names
    ]
    return pa.Table.from_arrays(columns, names=names)


def label_count(column: pa.ChunkedArray) -> int:
    """Counts the entries in the dictionaries of all of the column's chunks."""
    return sum(len(chunk.dictionary) for chunk in column.chunks) if pa.types.is_dictionary(column.type) else 0


def with_room_for(type: pa.DataType, labels: int) -> pa.DataType:
    """Widens a dictionary's index to hold this many labels. pandas picks the narrowest for each file."""
    if pa.types.is_dictionary(type) and labels >= 1 << (type.index_type.bit_width - 1):
        return pa.dictionary(pa.int32(), type.value_type, type.ordered)
    return type


def _joined(pieces: list[pa.Array | pa.ChunkedArray]) -> pa.Array | pa.ChunkedArray:
    if len(pieces) == 1:
        return pieces[0]
    try:
        tables = [pa.Table.from_arrays([piece], names=["values"]) for piece in pieces]
        column = pa.concat_tables(tables, promote_options="permissive").column(0)
        return column.cast(with_room_for(column.type, label_count(column)))
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
        return array_of([value for piece in pieces for value in piece.to_pylist()])
