"""Reads Arrow IPC, ORC and Avro files from start to end, a batch at a time."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import pyarrow as pa

from skewless.errors import InputError
from skewless.offline.io.listing import DataFile
from skewless.offline.io.readers.columnar import WHOLE_BATCH_ROWS, TypedFile, seekable
from skewless.offline.io.readers.logical_types import logical_types
from skewless.offline.io.readers.options import ReadOptions, wanted_columns
from skewless.pipelines.intake import RawBatch, range_index

_PIECE_ROWS = 8192
_PROBED_BYTES = 1 << 20


class _Opened(NamedTuple):
    """A file's columns, and its rows in small pieces. `rows` is their count, if the file states it."""

    schema: pa.Schema
    pieces: Iterator[pa.RecordBatch]
    rows: int | None = None


def read_streamed(
    file: DataFile, format: str, options: ReadOptions, batch_rows: int = WHOLE_BATCH_ROWS
) -> Iterator[RawBatch]:
    """Yields at least one batch, so that a file with no rows still shows its columns."""
    with _opened(file, format, options.wanted) as (_, (schema, pieces, _)):
        index = range_index(schema, _count_rows(file, format)) if range_index(schema) else {}
        columns = TypedFile(file.label, schema.names, logical_types(schema), index)
        waiting: list[pa.RecordBatch] = []
        start = count = 0
        for rows in (one.slice(at, batch_rows) for one in pieces for at in range(0, len(one), batch_rows)):
            if count + len(rows) > batch_rows:
                yield columns.batch(pa.Table.from_batches(waiting), start, start + count)
                start, waiting, count = start + count, [], 0
            waiting.append(rows)
            count += len(rows)
        last = pa.Table.from_batches(waiting, None if waiting else schema)
        yield columns.batch(last, start, start + count)


def streamed_sizes(file: DataFile, format: str, wanted: Collection[str] | None) -> list[tuple[int, float]]:
    """Returns counts of rows, each with their mean size in memory, that add up to about the whole file.

    An Arrow file is measured whole. The others are slower to decode, so their start is scaled up.
    """
    sizes: list[tuple[int, float]] = []
    with _opened(file, format, wanted) as (source, (_, pieces, stated_rows)):
        seen = position = 0
        for piece in filter(len, pieces):
            if format == "avro" and _PROBED_BYTES <= position < source.tell():
                return [(rows * source.size() // position, width) for rows, width in sizes]
            sizes.append((len(piece), piece.nbytes / len(piece)))
            if stated_rows is None:
                position = source.tell()
            elif (seen := seen + piece.nbytes) >= _PROBED_BYTES:
                return [(stated_rows, max(width for _, width in sizes))]
    return sizes


def _count_rows(file: DataFile, format: str) -> int:
    with _opened(file, format, ()) as (_, opened):
        return sum(map(len, opened.pieces))


@contextmanager
def _opened(
    file: DataFile, format: str, wanted: Collection[str] | None
) -> Iterator[tuple[pa.NativeFile, _Opened]]:
    with seekable(file) as source:
        yield source, STREAMED_FORMATS[format](source, wanted, file.label)


def _open_arrow(source: pa.NativeFile, wanted: Collection[str] | None, label: str) -> _Opened:
    is_stream = source.read(6) != b"ARROW1"
    source.seek(0)
    reader = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(source)
    batches = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
    return _Opened(reader.schema, map(_validated, batches))


def _validated(batch: pa.RecordBatch) -> pa.RecordBatch:
    batch.validate(full=True)  # Compiled code trusts the offsets, so damaged ones would crash it.
    return batch


def _open_orc(source: pa.NativeFile, wanted: Collection[str] | None, label: str) -> _Opened:
    """Only Arrow's datasets read ORC in pieces smaller than a stripe, which may unpack to gigabytes."""
    from pyarrow import dataset, orc

    footer = orc.ORCFile(source)
    pieces = (
        dataset.OrcFileFormat()
        .make_fragment(source)
        .to_batches(
            columns=_some_columns(footer.schema, wanted),
            batch_size=_PIECE_ROWS,
            batch_readahead=0,
            fragment_readahead=0,
            use_threads=False,
        )
    )
    return _Opened(footer.schema, map(_validated, pieces), footer.nrows)


def _open_avro(source: pa.NativeFile, wanted: Collection[str] | None, label: str) -> _Opened:
    """Takes batches from the decoder itself, since Polars' frames have no unions, UUIDs or wide decimals."""
    try:
        import fastavro
        from polars_avro._avro_rs import AvroError, AvroSource, AvroSpecError
    except ImportError:
        raise InputError(
            f"{label} is an Avro file; in Skewless's folder, run: pip install '.[avro]'"
        ) from None

    def rewound() -> nullcontext[pa.NativeFile]:
        source.seek(0)
        return nullcontext(source)

    @contextmanager
    def decoding() -> Iterator[None]:
        try:
            yield
        except (AvroError, AvroSpecError) as error:
            raise InputError(f"cannot read {label}: {error}") from None

    def pieces() -> Iterator[pa.RecordBatch]:
        with decoding():
            batches = avro.batch_iter(_PIECE_ROWS, _some_columns(schema, wanted))
            try:
                yield from map(pa.record_batch, batches)
            finally:
                del batches  # It calls Python as it is freed, which crashes while an exception unwinds.

    with decoding():
        avro = AvroSource([rewound], strict=False, utf8_view=False)
        schema = pa.record_batch(avro.schema()).schema
    # The decoder stops in silence at a block that is cut short. Every whole block ends with the same marker.
    source.seek(0)
    marker = fastavro.schemaless_reader(source, fastavro.read.HEADER_SCHEMA, None)["sync"]
    if source.read_at(len(marker), source.size() - len(marker)) != marker:
        raise InputError(
            f"cannot read {label}: it ends inside a block, so it is cut short or still being written"
        )
    return _Opened(schema, pieces())


def _some_columns(schema: pa.Schema, wanted: Collection[str] | None) -> list[str] | None:
    """Returns the columns to read. If none is wanted, the first is read so that the rows are counted."""
    columns = wanted_columns(schema.names, wanted)
    return columns if columns is None else columns or schema.names[:1]


STREAMED_FORMATS: dict[str, Callable[[pa.NativeFile, Collection[str] | None, str], _Opened]] = {
    "arrow": _open_arrow,
    "orc": _open_orc,
    "avro": _open_avro,
}
