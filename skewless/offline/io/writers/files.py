"""Writes tables as Parquet, CSV, JSON Lines or TFRecord."""

import json
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from skewless.errors import InputError, SkewlessWarning, suggest
from skewless.files import Place, write_file, write_text
from skewless.offline.io.writers.json_text import cell_text, json_objects
from skewless.offline.io.writers.request_layout import by_request
from skewless.offline.io.writers.sample_metadata import is_of_samples
from skewless.offline.io.writers.tfrecord import parsing_spec, records
from skewless.pipelines.columns import from_arrow
from skewless.pipelines.intake.values import is_text, matches, plain

_BATCH_ROWS = 65_536
_BATCH_BYTES = 4 << 20
_RECORDS_AT_ONCE = 4096
_SAMPLES_PER_ROW_GROUP = 16_384  # Row groups are what the training feed shuffles and shards.
_SAMPLES_NESTED_AT_ONCE = 1 << 20
_BYTES_NESTED_AT_ONCE = 64 << 20
BY_REQUEST = "by-request.parquet"
FOR_TABLE = "table.parquet"
FILE_IN_FOLDER = "skewless.parquet"
_FORMULA = r"(?s)=.+|[@+-].*[(|!].*"


def output_format(path: Place | Path | str, format: str | None) -> str:
    """Returns `format` if it is given, else the format that the path's suffix names, else Parquet."""
    suffix = Path(Place.of(path).path).suffix.lower().removeprefix(".")
    format = format or (suffix if suffix in _WRITERS else "parquet")
    if format not in _WRITERS:
        raise InputError(f"unknown format {format!r}{suggest(format, _WRITERS)}")
    return format


def write_table(table: pa.Table, path: Place | Path | str, format: str | None = None) -> None:
    write_tables(table.schema, [table], path, format)


def write_tables(
    schema: pa.Schema,
    tables: Iterable[pa.Table],
    path: Place | Path | str,
    format: str | None = None,
    *,
    with_spec: bool = True,
) -> None:
    """Publishes the tables as one file, with only one of them in memory at a time.

    A TFRecord file has no schema, so its parsing spec is written beside it unless `with_spec` is false.
    """
    place, format = Place.of(path), output_format(path, format)
    if format in ("parquet", BY_REQUEST) and place.is_folder() and place.entries().keys() <= {FILE_IN_FOLDER}:
        place /= FILE_IN_FOLDER
    spec = parsing_spec(schema) if format == "tfrecord" else None
    write_file(place, lambda file: _WRITERS[format](schema, tables, file))
    if spec is not None and with_spec and place.info().is_file:
        write_text(json.dumps(spec, indent=2) + "\n", place.beside(".spec.json"))


def _write_parquet(schema: pa.Schema, tables: Iterable[pa.Table], file: BinaryIO, **options: str) -> None:
    with pq.ParquetWriter(file, schema, write_page_checksum=True, **options) as writer:
        for table in tables:
            writer.write_table(table, _SAMPLES_PER_ROW_GROUP if is_of_samples(schema) else None)


def _write_by_request(schema: pa.Schema, tables: Iterable[pa.Table], file: BinaryIO) -> None:
    with pq.ParquetWriter(file, by_request(schema.empty_table()).schema, write_page_checksum=True) as writer:
        for table in tables:
            rows = _rows_within(table, _SAMPLES_NESTED_AT_ONCE, _BYTES_NESTED_AT_ONCE)
            for start in range(0, len(table), rows):
                samples = table.slice(start, rows).replace_schema_metadata(schema.metadata)
                requests = by_request(samples)
                writer.write_table(requests, max(_SAMPLES_PER_ROW_GROUP * len(requests) // len(samples), 1))


def _write_tfrecord(schema: pa.Schema, tables: Iterable[pa.Table], file: BinaryIO) -> None:
    for batch in _batches(tables, _RECORDS_AT_ONCE):
        file.write(records(batch).data)


def _write_csv(schema: pa.Schema, tables: Iterable[pa.Table], file: BinaryIO) -> None:
    names = schema.names
    # Arrow quotes all text, so numbers are left to it: it writes the shortest digits that read back exactly.
    unquoted = [pa.types.is_integer(type) or type in (pa.float64(), pa.bool_()) for type in schema.types]
    types = [type if bare else pa.large_string() for type, bare in zip(schema.types, unquoted, strict=True)]
    with arrow_csv.CSVWriter(file, pa.schema(zip(names, types, strict=True))) as writer:
        for batch in _batches(map(_warning_of_formulas, tables)):
            cells = [c if bare else cell_text(c) for c, bare in zip(batch.columns, unquoted, strict=True)]
            writer.write_batch(pa.RecordBatch.from_arrays(cells, names=names))


def _batches(tables: Iterable[pa.Table], rows: int = _BATCH_ROWS) -> Iterator[pa.RecordBatch]:
    return chain.from_iterable(table.to_batches(_rows_within(table, rows, _BATCH_BYTES)) for table in tables)


def _rows_within(table: pa.Table, most_rows: int, most_bytes: int) -> int:
    """Returns how many rows to convert at a time, so that wide rows do not make large copies."""
    return min(max(most_bytes * len(table) // max(table.nbytes, 1), 1), most_rows)


def _warning_of_formulas(table: pa.Table) -> pa.Table:
    """Warns of text that looks like a formula. Escaping it would change a value that a model trains on."""
    for name, column in zip(table.schema.names, table.columns, strict=True):
        if is_text(column) and len(column) and matches(plain(column), _FORMULA).any():
            message = f"column {name!r} holds text that a spreadsheet may run as a formula; import it as text"
            warnings.warn(message, SkewlessWarning, stacklevel=2)
    return table


def _write_json_lines(schema: pa.Schema, tables: Iterable[pa.Table], file: BinaryIO) -> None:
    for batch in _batches(tables):
        lines = json_objects(batch.schema.names, batch.columns, batch.num_rows, end="\n")
        file.write(from_arrow(lines).values.data)


_WRITERS: dict[str, Callable[[pa.Schema, Iterable[pa.Table], BinaryIO], None]] = {
    "parquet": _write_parquet,
    "csv": _write_csv,
    "jsonl": _write_json_lines,
    "tfrecord": _write_tfrecord,
    BY_REQUEST: _write_by_request,
    # Iceberg's reader for Spark fails on booleans in pages of version 2.
    FOR_TABLE: partial(_write_parquet, data_page_version="1.0"),
}
