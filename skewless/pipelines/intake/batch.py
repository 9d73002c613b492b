"""Wraps raw rows from a file, a message or a Python object in one type, `RawBatch`."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from skewless.errors import InputError
from skewless.pipelines.columns import Column, to_arrow
from skewless.pipelines.intake.values import BadRow, Raw, brief, is_text, plain, shown_objects, take, writable
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import by_position

Fetch = Callable[[Ints | None], Raw | pa.ChunkedArray]
"""Gives a column's values at some rows, or at all. It spares the work for rows and columns not asked for."""


@dataclass(frozen=True)
class RawBatch:
    """Rows whose values are as they came, before any type is applied.

    `names` lists every column, and `columns` holds those that were read. `unreadable` are the lines that gave
    no row. `origin` names the batch in messages, and `locate` names one row. `locate` outlives the batch, so
    it must not keep the data alive. `decimal` is the source's declared decimal mark. A batch `of_messages` is
    judged one message at a time, and never as a whole. `warnings` are what its reader has to tell the user.

    `has_header` is false where each row names its own fields, as in JSON. Then `records` returns some rows as
    they came. `surely_has` is an optional, quicker test for a path: it is true only for rows that have the
    path, even as null, but it may miss some of them.
    """

    length: int
    names: Sequence[str]
    columns: Mapping[str, Raw | pa.ChunkedArray | Fetch]
    origin: str = "the rows"
    locate: Callable[[int], str] = by_position
    unreadable: Sequence[BadRow] = ()
    has_header: bool = True
    decimal: str | None = None
    of_messages: bool = False
    records: Callable[[Ints], list[Any]] | None = None
    surely_has: Callable[[str, Ints], Bools] | None = None
    warnings: Sequence[str] = ()

    def find(self, wanted: str) -> str | None:
        """Returns the batch's own spelling of a column's name, or None if it has no such column."""
        if not self.has_header:
            return wanted if wanted in self.columns else None
        return find_name(wanted, self.names, self.origin)

    def values(self, name: str, rows: Ints | None = None) -> Raw:
        column = self.columns[name]
        if callable(column):
            return plain(column(rows))
        return plain(column) if rows is None else take(plain(column), rows)

    def records_at(self, rows: Ints) -> list[Mapping[str, Any]]:
        """Returns the rows as Python objects, with all of their fields."""
        if self.records is not None:
            return self.records(rows)
        cells = {name: shown_objects(self.values(name, rows)) for name in self.columns if len(rows)}
        return [{name: values[row] for name, values in cells.items()} for row in range(len(rows))]

    def as_given(self, name: str) -> pa.Array | pa.ChunkedArray:
        """Returns a column in the type that it came in, to pass it through to the output."""
        column = self.columns[name]
        return writable(column(None) if callable(column) else column)


def loose_name(name: str) -> str:
    """Returns the name without its letter case, spacing and invisible characters."""
    return "".join(filter(str.isprintable, re.sub(r"[\s_\-]+", "", name))).casefold()


def find_name(wanted: str, names: Collection[str], origin: str) -> str | None:
    """Returns the name if it is there, or else the one that differs only in letter case and spacing."""
    found = [name for name in names if name == wanted]
    if not found:
        loose = loose_name(wanted)
        found = [name for name in names if loose_name(name) == loose]
    if len(found) > 1:
        raise InputError(f"{origin}: more than one column could be {wanted!r}: {', '.join(map(repr, found))}")
    return found[0] if found else None


def table_batch(table: pa.Table | pa.RecordBatch) -> RawBatch:
    names = table.schema.names
    return RawBatch(table.num_rows, names, dict(zip(names, table.columns, strict=True)))


def range_index(schema: pa.Schema, rows: int | None = None) -> dict[str, range]:
    """Returns a named index of evenly spaced values, which pandas keeps in the metadata and not as a column.

    As pandas does, it ignores one that is not `rows` long, since the table was then cut or joined.
    """
    indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    ranges = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in indexes
        if isinstance(index, dict) and index.get("name") is not None
    }
    return {
        name: one for name, one in ranges.items() if name not in schema.names and rows in (None, len(one))
    }


def with_index(batch: RawBatch, index: Mapping[str, range]) -> RawBatch:
    added = {
        name: to_arrow(Column.ints(np.arange(one.start, one.stop, one.step))) for name, one in index.items()
    }
    return (
        replace(batch, names=[*batch.names, *added], columns={**batch.columns, **added}) if added else batch
    )


def streamed_table(data: Any) -> pa.Table:
    """Reads an Arrow C stream. Empty batches are dropped, as Arrow would read past their buffers."""
    reader = pa.RecordBatchReader.from_stream(data)
    return pa.Table.from_batches([batch for batch in reader if batch.num_rows], reader.schema)


def batch_of(data: Any) -> RawBatch:
    """Wraps an Arrow, pandas or Polars table, a list of dicts or a dict of lists."""
    library = type(data).__module__.partition(".")[0]
    if isinstance(data, pa.Table | pa.RecordBatch):
        return with_index(table_batch(data), range_index(data.schema, data.num_rows))
    if library == "pandas" and hasattr(data, "columns"):
        return _frame_batch(data)
    if library == "polars" and type(data).__name__ == "DataFrame":
        return table_batch(data.to_arrow())
    if isinstance(data, Mapping):
        return _columns_batch(data)
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"):
        return table_batch(streamed_table(data))
    if isinstance(data, Iterable) and not isinstance(data, str | bytes):
        return records_batch(list(data))
    raise InputError(f"rows must be a table, a list of dicts or a dict of lists, not {type(data).__name__}")


def records_batch(records: list[Any], locate: Callable[[int], str] = by_position) -> RawBatch:
    """Wraps a list of dicts. An item that is not a dict becomes an unreadable row."""
    unreadable = []
    if not set(map(type, records)) <= {dict}:
        cause = "is not an object with named fields"
        kept = [row for row, record in enumerate(records) if isinstance(record, Mapping)]
        strays = sorted(set(range(len(records))) - set(kept))
        unreadable = [BadRow(locate(row), None, f"{brief(records[row])} {cause}") for row in strays]
        records, locate = [records[row] for row in kept], partial(_locate_among, locate, kept)
    names = [name for name in dict.fromkeys(chain.from_iterable(records)) if isinstance(name, str)]
    columns = {name: partial(_record_values, records, name) for name in names}
    batch = RawBatch(len(records), names, columns, locate=locate, unreadable=unreadable, has_header=False)
    return replace(batch, records=partial(take, records))


def raw_values(values: Any, name: str) -> Raw | pa.ChunkedArray:
    """Takes one column from a list, a NumPy or Arrow array, or a pandas or Polars series."""
    library = type(values).__module__.partition(".")[0]
    if isinstance(values, list | pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, np.ndarray) and values.ndim:
        return _numpy_values(values)
    if library == "pandas" and hasattr(values, "dtype"):
        return _series_values(values)
    if library == "polars" and hasattr(values, "dtype"):
        return values.to_arrow()
    if isinstance(values, Sequence) and not isinstance(values, str | bytes):
        return list(values)
    if getattr(values, "ndim", 0) and hasattr(values, "__array__"):
        return _numpy_values(np.asarray(values))
    raise InputError(
        f"column {name!r} must be a list or an array with a value for each row, not {brief(values)}"
    )


def _locate_among(locate: Callable[[int], str], rows: list[int], row: int) -> str:
    return locate(rows[row])


def _record_values(records: list[Any], name: str, rows: Ints | None) -> Raw:
    return [record.get(name) for record in (records if rows is None else take(records, rows))]


def _columns_batch(data: Mapping[Any, Any]) -> RawBatch:
    columns = {str(name): raw_values(values, str(name)) for name, values in data.items()}
    lengths = {len(values): name for name, values in columns.items()}
    if len(lengths) > 1:
        found = ", ".join(f"{name!r} has {length}" for length, name in lengths.items())
        raise InputError(f"columns must be equally long, but {found}")
    return RawBatch(next(iter(lengths), 0), list(columns), columns)


def _frame_batch(frame: Any) -> RawBatch:
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)

    def fetch(place: int, rows: Ints | None) -> Raw | pa.ChunkedArray:
        return _series_values(frame.iloc[slice(None) if rows is None else rows, place])

    names = list(map(str, frame.columns))
    return RawBatch(len(frame), names, {name: partial(fetch, place) for place, name in enumerate(names)})


def _series_values(series: Any) -> Raw | pa.ChunkedArray:
    try:
        array = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeEncodeError):
        array = None
    # From objects Arrow may round integers, and lend one row's fields or zone to the others.
    if array is not None and (series.dtype != object or is_text(array)):
        return array
    return [None if missing else value for value, missing in zip(series, series.isna(), strict=True)]


def _numpy_values(values: Any) -> Raw:
    if type(values) is np.ndarray and values.ndim == 1:
        if values.dtype.kind == "f":
            floats = to_arrow(Column.floats(values.astype(np.float64)))
            return floats.cast(pa.float32()) if values.dtype == np.float32 else floats
        if values.dtype.kind == "m":
            length_us = values.astype("timedelta64[us]").view(np.int64)
            return to_arrow(Column.ints(length_us, ~np.isnat(values))).cast(pa.duration("us"))
        if values.dtype.kind == "i":
            return to_arrow(Column.ints(values.astype(np.int64)))
        if values.dtype.kind == "M":
            time_ms = values.astype("datetime64[ms]").view(np.int64)
            return to_arrow(Column.ints(time_ms, ~np.isnat(values))).cast(pa.timestamp("ms"))
    return values.tolist()
